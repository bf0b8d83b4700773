"""The code that a template may use: the run's own, and what calls a program's tools.

This module is never imported. What a program uses of it is copied into that program, with all that this needs.
"""

# ruff: noqa: F401
import asyncio
import importlib.util
import inspect
import json
import os
import sys
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from subprocess import PIPE
from typing import Any
from urllib.parse import unquote, urlsplit

import httpx
from mcp import Client, MCPError
from pydantic import validate_call
from pydantic_core import to_jsonable_python

from pact.evals.matching import includes
from pact.harness.opaque_parts import parts_of, with_parts, without_opaque_fields
from pact.harness.prompted_tools import in_response_tags, with_call_tags
from pact.harness.reasoning import answer_in
from pact.harness.replies import (
    arguments_in,
    as_choice,
    conform,
    correction,
    encoded_once,
    ids_in,
    own_id,
    stop_index,
    texts_in,
)
from pact.harness.respelling import (
    restore_tool_names,
    with_blank_reasoning,
    with_plain_tool_names,
    with_short_call_ids,
    without_reasoning_back,
    without_signatures_back,
    without_system_role,
)
from pact.harness.thread import result_text
from pact.harness.tool_results import (
    NO_CANNED_RESULT,
    NOT_APPROVED,
    CallRefused,
    call_fault,
    command_failure,
    http_request_parts,
    is_mcp_refusal,
    is_refusal_status,
    mcp_text,
    plain_environment,
    shortened,
)
from pact.harness.written_calls import read_written_calls, split_calls
from pact.ir.functions import as_text
from pact.secrets import held_secrets, secret_in, without_secrets
from pact_adapters.reference import as_functions

FOLDER = Path(os.environ.get("AGENT_FOLDER", ".")).resolve()
SERVERS: dict[str, Client] = {}


def message(role: str, text: str) -> dict[str, Any]:
    return {"role": role, "content": text}


def required_secret(name: str) -> str:
    if not (value := secret_in(name)):
        raise RuntimeError(f"a tool needs the environment variable {name}, which is not set")
    return value


def tool_environment(names: Sequence[str]) -> dict[str, str]:
    """A command's environment, with no key but those that it names."""
    return plain_environment(()) | {name: required_secret(name) for name in names}


@cache
def tool_module(name: str) -> Any:
    sys.path.append(str(FOLDER))
    if not name.endswith(".py"):
        return importlib.import_module(name)
    spec: Any = importlib.util.spec_from_file_location(f"tools_{len(sys.modules)}", FOLDER / name)
    sys.modules[spec.name] = loaded = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(loaded)
    return loaded


async def call_function(source: str, name: str, arguments: dict[str, Any], typed: bool = True) -> str:
    found = getattr(tool_module(source), name)
    try:
        result = await asyncio.to_thread(partial(validate_call(found) if typed else found, **arguments))
        result = await result if inspect.isawaitable(result) else result
    except Exception as error:
        if isinstance(error, OSError | ImportError | httpx.TransportError) and not isinstance(error, FileNotFoundError):
            raise
        raise CallRefused(f"{type(error).__name__}: {error}") from None
    return as_text(to_jsonable_python(result, fallback=str))


async def call_http(method: str, url: str, arguments: dict[str, Any], key: str = "", header: str | None = None) -> str:
    address = urlsplit(url)
    path, sent = http_request_parts(method, url, unquote(address.path), arguments)
    if key:
        sent["headers"] = {header or "Authorization": ("" if header else "Bearer ") + required_secret(key)}
    async with httpx.AsyncClient(timeout=None, trust_env=False) as session:
        response = await session.request(method, address._replace(path=path).geturl(), **sent)
    if is_refusal_status(response.status_code):
        raise CallRefused(f"HTTP {response.status_code}: {response.text}")
    return response.raise_for_status().text


async def call_command(words: list[str], arguments: dict[str, Any], env: Sequence[str] = ()) -> str:
    pipes: dict[str, Any] = {"stdin": PIPE, "stdout": PIPE, "stderr": PIPE}
    process = await asyncio.create_subprocess_exec(*words, cwd=FOLDER, env=tool_environment(env), **pipes)
    given = json.dumps(arguments, ensure_ascii=False, separators=(",", ":")).encode()
    try:
        out, errors = (stream.decode(errors="replace").strip() for stream in await process.communicate(given))
    finally:
        if process.returncode is None:
            process.kill()
        code = await process.wait()
    if code < 0:
        raise RuntimeError(f"{words[0]} was killed by signal {-code}")
    if code:
        raise CallRefused(command_failure(code, out, errors))
    return out


async def call_mcp(server: str, name: str, arguments: dict[str, Any]) -> str:
    try:
        result = await SERVERS[server].call_tool(name, arguments)
    except MCPError as error:
        if is_mcp_refusal(error):
            raise CallRefused(str(error)) from None
        raise
    if result.is_error:
        raise CallRefused(mcp_text(result))
    return mcp_text(result)


async def call_canned(entries: list[tuple[dict[str, Any], str, bool]], arguments: dict[str, Any]) -> str:
    """Stands in for a tool that has no code, with the first entry whose arguments the call has."""
    for wanted, result, failed in entries:
        if includes(wanted, arguments):
            if failed:
                raise CallRefused(result)
            return result
    raise CallRefused(NO_CANNED_RESULT)


def approved(name: str, arguments: dict[str, Any]) -> bool:
    """Asks whether a call may run. Only a person at the terminal can say yes."""
    if not sys.stdin.isatty():
        return False
    print(f"Allow {name}({json.dumps(arguments)})? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
