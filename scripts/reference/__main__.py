"""Writes the pages: `python -m scripts.reference FOLDER`."""

import sys
from pathlib import Path

from scripts.reference import PAGES, generated

for name in PAGES:
    Path(sys.argv[1], f"{name}.md").write_text(generated(name), "utf-8")
