"""A module's export that is an agent of Vercel's AI SDK, or the options for `generateText`. Node reads it.

Besides what `translation` maps for every framework, it maps `stepCountIs`, `activeTools`, `needsApproval`. TypeScript
needs `tsx` in the user's project, or a Node that reads it.
"""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from weakref import WeakKeyDictionary

from pact.errors import Place, refusal, suggestion
from pact.exchange.importer import Named
from pact.exchange.loss import pointer
from pact.exchange.source import Part
from pact.secrets.keys import without_keys
from pact_adapters.importers.live.importer import OF_OPENAI, ObjectImporter
from pact_adapters.importers.live.object_tree import Opaque, Verbatim
from pact_adapters.importers.live.translation import AgentTranslation, ObjectTranslation
from pact_adapters.importers.live.user_code import JAVASCRIPT, CodeOrigin, FoundObject, existing_file

_READER = Path(__file__).with_name("vercel_reader.mjs")
_CALLER = Path(__file__).with_name("vercel_caller.mjs")
_VARIABLE = re.compile(rb"""process\.env(?:\.|\[["'])(\w+)""")
_SETTINGS = {
    "top_p": "topP",
    "max_tokens": "maxOutputTokens",
    "stop": "stopSequences",
    "frequency_penalty": "frequencyPenalty",
    "presence_penalty": "presencePenalty",
}
_found: WeakKeyDictionary[Named, FoundObject] = WeakKeyDictionary()


class VercelImporter(ObjectImporter):
    """The format `vercel-ai`: has Node describe a module's export, and reads that."""

    reasons = OF_OPENAI | {
        "stopWhen": "the agent goes on until it answers, up to `max_steps`",
        "prepareStep": "every step has the same model, instructions and tools",
        "prepareCall": "every call has the same model, instructions and tools",
        "prompt": "the input comes from `pact run` or a suite's cases",
        "toolApproval": "no call waits, unless you give the tool `approval: true`",
        "toolChoice": OF_OPENAI["tool_choice"],
    }
    restrictions = ("toolApproval", "prepareStep", "prepareCall", "wrapper")

    def holds(self, named: Named) -> bool:
        return named.module.endswith(JAVASCRIPT) and self.find(named).value is not None

    def find(self, named: Named) -> FoundObject:
        if named not in _found:
            _found[named] = _read(named)
        return _found[named]

    def describe(self, value: Any) -> dict[str, Any]:
        # An empty list allows no tool, so it must not be dropped as unset.
        active = value.get("activeTools", value.get("experimental_activeTools"))
        return dict(value) | ({} if active is None else {"activeTools": Verbatim(active)})

    def fill(self, root: Part, into: ObjectTranslation) -> None:
        agent = into.agent(root)
        agent.text("instructions", [root["instructions"], root["system"]])
        agent.model(root["model"], root["model"]["supportsStructuredOutputs"].value is True)
        agent.settings(root, **_SETTINGS)
        for _, options in root["providerOptions"].items() if root["providerOptions"].is_a(dict) else ():
            agent.setting("reasoning_effort", options["reasoningEffort"])
        agent.output(root["output"])
        model = agent.document.get("model")
        if model and "capabilities" in into.draft.workspace["models"]["catalog"][model]:
            root["model"]["supportsStructuredOutputs"].take(f"/models/catalog/{model}/capabilities")
        for condition in root["stopWhen"]:
            agent.turns(condition["stepCountIs"])
        active = root["activeTools"].take(f"{agent.at}/tools") if root["activeTools"].is_a(list) else None
        for name, tool in root["tools"].items():
            if active is not None and name not in active:
                tool.lose("it is not in `activeTools`")
                continue
            agent.tool(name, tool, "needsApproval")
            if tool["function"].is_a(dict) and name in agent.document.get("tools", ()):
                tool["function"].take(agent.at + pointer(("tools", name, "command")))
                agent.document["tools"][name]["command"] = _command(agent, name)


def _command(agent: AgentTranslation, tool: str) -> dict[str, Any]:
    """The `command` of a tool: each call starts Node on a copy of the module."""
    copy, files = agent.whole.copy, agent.whole.draft.files
    module, caller = copy.add(copy.origin.files[0]), f"{copy.folder}/pact_tools.mjs"
    if caller not in files:
        files[caller] = _CALLER.read_bytes()
        for manifest in filter(Path.is_file, (copy.origin.base / name for name in ("package.json", "tsconfig.json"))):
            copy.add(manifest)
        where = f"install them in {copy.folder}/, or in a folder above it"
        agent.whole.draft.note(f"the tools need your npm packages: {where}")
    read = {name.decode() for each in files.values() if isinstance(each, bytes) for name in _VARIABLE.findall(each)}
    return {"run": ["node", caller, module, copy.name, tool], "env": sorted(read & os.environ.keys())}


def _read(named: Named) -> FoundObject:
    file = existing_file(named)
    if not (node := shutil.which("node")):
        raise refusal(named.module, "`node` is not on the PATH", "not-installed", "install Node.js 20 or later")
    base = next((folder for folder in file.parents if (folder / "package.json").is_file()), None)
    base = base or (folder if file.is_relative_to(folder := named.folder.resolve()) else file.parent)
    with TemporaryDirectory() as scratch:
        result = Path(scratch, "described.json")
        ended = subprocess.run([node, _READER, file, named.name, result], cwd=base, stdout=2, check=False)
        said = json.loads(result.read_bytes(), object_hook=_revived) if result.exists() else {}
    if "exports" in said:
        fix = suggestion(named.name, said["exports"]) if said["exports"] else "export the agent"
        raise refusal(named.module, f"it exports no `{named.name}`", "unknown-object", fix)
    if "agent" not in said:
        cause = without_keys(said.get("error") or f"Node ended with status {ended.returncode}")[:400]
        place = Place(os.path.relpath(said.get("file") or file, named.folder), said.get("line"))
        fix = f"see that `node {named.module}` runs, with its packages installed"
        fix += "; TypeScript may need `tsx`" if file.suffix.endswith("ts") else ""
        raise refusal(place, cause, "code-failed", fix)
    return FoundObject(said["agent"], CodeOrigin(base, file.relative_to(base).as_posix(), (base,), (file,)))


def _revived(entries: dict[str, Any]) -> Any:
    if entries.keys() == {"$lost"}:
        return Opaque(entries["$lost"])
    return Verbatim(json.loads(entries["$verbatim"])) if entries.keys() == {"$verbatim"} else entries
