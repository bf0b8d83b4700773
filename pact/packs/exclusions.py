"""Files that do not travel: secrets, our own outputs, caches, databases, logs, bytecode and reports."""

import re

from pathspec import GitIgnoreSpec

from pact.loader.expansion import IGNORE_FILE
from pact.portable import identity

PLACEHOLDER = ".keep"
"""Stands for an empty folder, which a zip of files could not hold."""

_NEVER = {
    "a dot file or folder": GitIgnoreSpec.from_lines([".*", f"!/{IGNORE_FILE}"]),
    "bytecode": GitIgnoreSpec.from_lines(["__pycache__/", "*.py[co]"]),
    "an output of PACT": GitIgnoreSpec.from_lines(["/pact.lock", "/measurements/"]),
}
_BY_NAME = {
    "a secret": (
        *("*.env", "*.key", "*.pem", "*.p12", "*.pfx", "*.jks", "*.keystore", "*.kdbx", "*.tfstate", "*.tfvars"),
        *("id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "client_secret*.json", "service[-_]account*.json"),
        *(
            f"{stem}.{kind}"
            for stem in ("secret", "secrets", "credentials")
            for kind in ("json", "y*ml", "toml", "txt")
        ),
    ),
    "an output of PACT": ("run.jsonl", "canonical.json", "*.loss.json", "*.sig.json"),
    "a cache": ("node_modules", "venv", "*.egg-info", "*.cache", "*~", "~$*", "thumbs.db", "desktop.ini"),
    "a database": ("*.db", "*.db-*", "*.sqlite*", "*.duckdb*"),
    "a log": ("*.log", "*.log.[0-9]*"),
    "a generated report": ("report.html", "report.json", "report.xml", "junit*.xml", "htmlcov"),
}
_NAMES = {why: GitIgnoreSpec.from_lines(patterns) for why, patterns in _BY_NAME.items()}
_STARTS = {
    "a secret": re.compile(rb"\s*-----BEGIN [A-Z0-9 ]*PRIVATE KEY"),
    "a database": re.compile(rb"SQLite format 3\0|.{8}DUCK\x40", re.DOTALL),
    "a generated report": re.compile(rb'\s*\{\s*"schema":\s*"pact\.'),
    "a pack": re.compile(rb'PK\x03\x04.{26}manifest\.json\{\s*"schema": "pact\.pack/', re.DOTALL),
}


def why_never_packed(path: str) -> str | None:
    """Why no pack may hold a path: it could plant a hook in `.git/`, a run in `.pact/`, or unreadable code."""
    name = identity(path)
    name = name.removesuffix(PLACEHOLDER) + "keep" if name.endswith(f"/{PLACEHOLDER}") else name
    return next((why for why, patterns in _NEVER.items() if patterns.match_file(name)), None)


def why_left_out(path: str, start: bytes = b"") -> str | None:
    """Why a file that the workspace does not need stays behind. A needed suite may well be called `secrets.yaml`."""
    named = (why for why, patterns in _NAMES.items() if patterns.match_file(identity(path)))
    shaped = (why for why, pattern in _STARTS.items() if pattern.match(start))
    return next(named, None) or why_never_packed(path) or next(shaped, None)
