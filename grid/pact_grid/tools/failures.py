"""Tells a tool that is broken from one that says no to what the model asked of it."""

import dis
import json
import os
import re
import sqlite3
from pathlib import Path
from typing import Any

from pact.harness.tool_results import is_refusal_status
from pact.ir.functions import as_text

_BUGS = (ImportError, NameError, AttributeError, TypeError, SyntaxError, NotImplementedError, RecursionError)
_OUTAGES = (OSError, EOFError, MemoryError, SystemExit, UnicodeDecodeError)
_OF_A_LIBRARY = re.compile(r"\w*(Connection|Timeout|Transport|Authentication|Credentials|RateLimit)\w*")
_OF_A_DATABASE = {"DatabaseError", "InterfaceError"}
_OF_THE_DATA = {"IntegrityError", "DataError"}
_SQL = re.compile(r"\s*(selec|with|insert|update|delete|create|drop|alter|pragma)\w*\s", re.IGNORECASE)
_CRASH = re.compile(
    r'^Traceback \(most recent call last\)|^ +File ".+", line \d+|^\s+at .+:\d+(:\d+)?\)?$|^panic: |panicked at '
    r"|^\S+\.rb:\d+:in |can't open file|No module named|command not found|unbound variable|parameter not set"
    r"|unable to open database|Connection refused|^\S*sh: .*: (not found|Syntax error.*)$",
    re.MULTILINE,
)
_NO_FILE = re.compile(r".*(No such file|ENOENT|[Cc]annot open).*")


def is_broken(error: BaseException, arguments: dict[str, Any]) -> bool:
    """Whether a Python function's exception is the fault of its own code, data or surroundings."""
    values, kinds = _values(arguments), {kind.__name__ for kind in type(error).__mro__}
    file, raised = _origin(error)
    if status := _status(error):
        return not is_refusal_status(status)
    if isinstance(error, FileNotFoundError | IsADirectoryError | NotADirectoryError):
        return not (_chose(values, str(error.filename)) if error.filename else _names(values, str(error)))
    if (error.filename if isinstance(error, SyntaxError) else file) in ("<string>", "<unknown>"):
        return False  # It evaluates what the model wrote.
    if isinstance(error, json.JSONDecodeError):
        return error.doc not in values
    if isinstance(error, KeyError):
        key = str(error.args[0]).casefold() if error.args else ""
        from_the_call = _names(values, key) or any(key in value.casefold() for value in values)
        return file in ("<frozen os>", os.__file__) or not (raised or from_the_call)
    quotes_a_value = type(error) is ValueError and not raised and "'" in str(error)
    if (quotes_a_value or type(error) is RuntimeError) and not _names(values, str(error)):
        return True
    if kinds & _OF_A_DATABASE:
        in_the_query = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) == sqlite3.SQLITE_ERROR
        return not (kinds & _OF_THE_DATA or (in_the_query and any(map(_SQL.match, values))))
    if isinstance(error, _BUGS + _OUTAGES) or any(map(_OF_A_LIBRARY.fullmatch, kinds)):
        return True
    cause = None if isinstance(error, ValueError | LookupError) else error.__cause__
    return cause is not None and is_broken(cause, arguments)


def is_refusal(error: BaseException, arguments: dict[str, Any]) -> bool:
    """Whether an environment's method surely said no. It has nothing outside it to fail, so any other slip is a bug."""
    if not _origin(error)[1]:
        return isinstance(error, KeyError | ValueError) and not is_broken(error, arguments)
    return (isinstance(error, PermissionError) and error.errno is None) or not is_broken(error, arguments)


def shows_a_crash(text: str, arguments: dict[str, Any]) -> bool:
    """Whether what a program or a server said of a failed call is a stack trace, or the lack of a file of its own."""
    no_file = _NO_FILE.search(text)
    return bool(_CRASH.search(text) or (no_file and not _names(_values(arguments), no_file[0])))


def _values(value: Any) -> list[str]:
    if isinstance(value, dict | list):
        return [text for each in (value.values() if isinstance(value, dict) else value) for text in _values(each)]
    return [as_text(value)]


def _names(values: list[str], text: str) -> bool:
    """Whether one of the call's values stands in `text`, apart from the letters around it."""
    words = (re.escape(value.strip()) for value in values if value.strip())
    return any(re.search(rf"(?<![^\W_]){word}(?![^\W_])", text, re.IGNORECASE) for word in words)


def _chose(values: list[str], path: str) -> bool:
    """Whether the call chose the first part of `path` that is missing."""
    missing = next((each for each in reversed(Path(path).parents) if not os.path.exists(each)), Path(path))  # noqa: PTH110
    return _names(values, missing.name) or any(missing.name in Path(value).parts for value in values)


def _origin(error: BaseException) -> tuple[str, bool]:
    """The file in which it arose, and whether that was by a `raise` statement."""
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    if last is None:
        return "", False
    code = last.tb_frame.f_code
    return code.co_filename, dis.opname[code.co_code[last.tb_lasti]] == "RAISE_VARARGS"


def _status(error: BaseException) -> int | None:
    """The HTTP status in an exception of `requests`, `httpx`, `aiohttp` or `urllib`."""
    holders = (getattr(error, "response", None), error)
    found = (getattr(holder, name, None) for holder in holders for name in ("status_code", "status"))
    return next((status for status in found if isinstance(status, int) and 300 <= status < 600), None)
