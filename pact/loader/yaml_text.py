"""Values as YAML that the loader reads back unchanged."""

import re
from typing import Any

import yaml

from pact.ir.scalars import scalar

# libyaml is several times as fast as PyYAML's own emitter, but it escapes emoji and all else above U+FFFF, and fails
# at a lone surrogate. So it is given each as two private-use characters, and likewise those characters themselves.
_DISGUISED = re.compile("[\ud800-\ue7ff\U00010000-\U0010ffff]")
_DISGUISE = re.compile("[\ue000-\ue7ff]{2}")
_FIRST, _COUNT = 0xE000, 0x800
_NEEDS_ESCAPE = re.compile("[\x85\u2028\u2029\ud800-\udfff]")


def _disguise(match: re.Match[str]) -> str:
    return "".join(chr(_FIRST + part) for part in divmod(ord(match[0]), _COUNT))


def _reveal(match: re.Match[str]) -> str:
    high, low = (ord(part) - _FIRST for part in match[0])
    character = chr(high * _COUNT + low)
    return f"\\u{ord(character):04X}" if _NEEDS_ESCAPE.match(character) else character


class _Dumper(yaml.CSafeDumper):
    """A YAML dumper that writes no aliases."""

    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    """Quotes text by YAML 1.2, which the loader reads and in which `1e3` is a number. PyYAML would use 1.1."""
    style = '"' if _NEEDS_ESCAPE.search(text) else "|" if "\n" in text else None if scalar(text) is text else "'"
    return dumper.represent_scalar("tag:yaml.org,2002:str", _DISGUISED.sub(_disguise, text), style)


class AsTyped(str):
    """A scalar to write with no quotes. Only its field knows whether `007` is text or a number."""


def _represent_as_typed(dumper: _Dumper, text: AsTyped) -> yaml.ScalarNode:
    tag = dumper.resolve(yaml.ScalarNode, text, (True, False))  # type: ignore[no-untyped-call]
    return dumper.represent_scalar(tag, _DISGUISED.sub(_disguise, str(text)))


_Dumper.add_representer(str, _represent_text)
_Dumper.add_representer(AsTyped, _represent_as_typed)


def as_yaml(value: Any) -> str:
    """It has no mark of a document's end, so more keys or items can follow it."""
    text = yaml.dump(value, Dumper=_Dumper, allow_unicode=True, sort_keys=False, width=120)
    return _DISGUISE.sub(_reveal, text.removesuffix("...\n") if text.endswith("\n...\n") else text)
