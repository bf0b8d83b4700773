"""An agent's `variables`: the `{{ name }}` in its instructions that each case fills in."""

import re
from collections.abc import Collection, Mapping

_PLACEHOLDER = re.compile(r"\{\{([^{}\n]*)\}\}")


def placeholders_in(text: str) -> list[str]:
    """What stands between each `{{` and its `}}`, once each."""
    return list(dict.fromkeys(name.strip() for name in _PLACEHOLDER.findall(text)))


def filled(text: str, values: Mapping[str, str]) -> str:
    """The text with the placeholders of `values` replaced, in one pass: braces in a value stay as they are."""
    return _PLACEHOLDER.sub(lambda found: values.get(found[1].strip(), found[0]), text)


def with_placeholders_of(original: str, rewritten: str, names: Collection[str]) -> str:
    """A rewritten text, and after it each line of the original that has one of `names` which it has lost."""
    lost = set(names).difference(placeholders_in(rewritten))
    lines = [line for line in original.splitlines() if not lost.isdisjoint(placeholders_in(line))]
    return "\n\n".join([rewritten, "\n".join(lines)]).strip() if lines else rewritten
