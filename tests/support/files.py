"""Writes a test's files. It imports little, since every stand-in engine starts with it."""

import csv
import io
from pathlib import Path

ROOT = Path(__file__).parents[2]
EXAMPLES = [folder for folder in sorted((ROOT / "examples").iterdir()) if any(folder.rglob("*.yaml"))]
"""Those that are workspaces."""


def write(root, files):
    """Text and bytes are written as they are; a list of rows named `.csv` as CSV; anything else as YAML."""
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, list) and name.endswith(".csv"):
            rows, content = content, io.StringIO()
            writer = csv.DictWriter(content, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)
            content = content.getvalue()
        elif not isinstance(content, str | bytes):
            import yaml

            # The quick one would write escapes and long lines otherwise, and refuses half a character.
            is_plain = (shown := repr(content)).isascii() and "\\" not in shown
            dumper = yaml.CSafeDumper if is_plain else yaml.SafeDumper
            content = yaml.dump(content, Dumper=dumper, allow_unicode=True, sort_keys=False)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return root
