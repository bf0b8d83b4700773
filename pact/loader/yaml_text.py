"""Values as YAML that the loader reads back unchanged."""

from typing import Any

import yaml

from pact.ir.scalars import scalar


class _Dumper(yaml.SafeDumper):
    """A YAML dumper that writes no aliases."""

    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    """Quotes text by YAML 1.2, which the loader reads and in which `1e3` is a number. PyYAML would use 1.1."""
    style = "|" if "\n" in text else None if scalar(text) is text else "'"
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, '"' if set(text) & set("\x85\u2028\u2029") else style)


class AsTyped(str):
    """A scalar to write with no quotes. Only its field knows whether `007` is text or a number."""


def _represent_as_typed(dumper: _Dumper, text: AsTyped) -> yaml.ScalarNode:
    return dumper.represent_scalar(dumper.resolve(yaml.ScalarNode, text, (True, False)), str(text))  # type: ignore[no-untyped-call]


_Dumper.add_representer(str, _represent_text)
_Dumper.add_representer(AsTyped, _represent_as_typed)


def as_yaml(value: Any) -> str:
    """It has no mark of a document's end, so more keys or items can follow it."""
    # libyaml's emitter is faster, but it would escape every emoji.
    text = yaml.dump(value, Dumper=_Dumper, allow_unicode=True, sort_keys=False, width=120)
    return text.removesuffix("...\n") if text.endswith("\n...\n") else text
