"""Generates the pages of `docs/reference/` from the code. Each page has a module of its name, with a `page()`."""

from importlib import import_module

PAGES = ("commands", "python", "fields", "metrics")
_NOTICE = "<!-- `make reference` writes this page from the code, with scripts/reference/{}.py. -->\n"


def generated(name: str) -> str:
    """The text of `docs/reference/NAME.md`."""
    text: str = import_module(f"{__name__}.{name}").page()
    return f"{_NOTICE.format(name)}{text.rstrip()}\n"
