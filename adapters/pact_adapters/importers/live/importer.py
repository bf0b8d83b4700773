"""The steps that the importers of objects share."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from typing import Any, ClassVar

from pact.errors import Place
from pact.exchange.importer import Draft, Named, portable_name
from pact.exchange.source import Part
from pact.loader.nodes import node_of
from pact_adapters.importers.live.code_copy import CodeCopy
from pact_adapters.importers.live.object_tree import OpaqueSecret, is_a, plain
from pact_adapters.importers.live.translation import ObjectTranslation, account_for_the_rest
from pact_adapters.importers.live.user_code import JAVASCRIPT, FoundObject, find, users_code

_FREE_CHOICE = "in PACT the model always chooses whether to call tools, and how many"
OF_OPENAI = {
    **dict.fromkeys(("tool_choice", "parallel_tool_calls"), _FREE_CHOICE),
    "responses_api": "PACT calls the chat completions API instead",
    "strict": "PACT checks a call's arguments itself, and does not ask the server to enforce their schema",
}
"""The `reasons` for the options of OpenAI's API, which most frameworks pass on."""


class ObjectImporter(ABC):
    """An importer that describes a framework's object as a tree, and then fills in agents from that tree."""

    classes: ClassVar[tuple[str, ...]] = ()
    """Those that it imports, as `package.Name`."""
    reasons: ClassVar[Mapping[str, str]] = {}
    """How the agent differs without an attribute, by its name."""
    restrictions: ClassVar[Collection[str]] = ()
    """The attributes that limit what an agent may do or say."""

    @abstractmethod
    def describe(self, value: Any) -> dict[str, Any]:
        """All in which the object differs from one that its framework makes by default."""

    @abstractmethod
    def fill(self, root: Part, into: ObjectTranslation) -> None:
        """Takes from the description what means the same in PACT."""

    def holds(self, named: Named) -> bool:
        return not named.module.endswith(JAVASCRIPT) and is_a(self.find(named).value, *self.classes)

    def find(self, named: Named) -> FoundObject:
        return find(named)

    def described(self, named: Named) -> Any:
        value = self.find(named).value
        with users_code(named):
            return plain(self.describe(value))

    def translate(self, named: Named, draft: Draft) -> None:
        tree = node_of(self.described(named), Place(f"{named.module}:{named.name}"))
        root = draft.read(tree)
        draft.folders += [self.find(named).origin.base]
        keys = [each.value.text.removeprefix("Bearer ") for each in tree.walk() if isinstance(each.value, OpaqueSecret)]
        # Headers and environments are withheld whole, though most of their values are no keys.
        copy = CodeCopy(draft, self.find(named).origin, named.name, [key for key in keys if _could_be_a_key(key)])
        into = ObjectTranslation(draft, copy, renamed=draft.name != portable_name(named.name))
        self.fill(root, into)
        copy.finish()
        account_for_the_rest(root, self.reasons, self.restrictions)
        draft.notes.insert(0, f"try it with `pact run {into.main} INPUT`")


def _could_be_a_key(text: str) -> bool:
    return not any(map(str.isspace, text)) and ("/" not in text or (len(text) >= 32 and "." not in text))
