"""Exports agents as Python programs, and runs those in this process."""

import ast
import asyncio
import shlex
from types import SimpleNamespace

import mcp.client.stdio  # noqa: F401 - it keeps the stderr of its first import, which must be a real file

from pact_adapters.exporters.python.frameworks import FRAMEWORKS
from pact_grid.exchange.exporting import ExportChoice, export_agent
from pact_grid.workspaces import open_workspace

ADAPTERS = [*FRAMEWORKS, *(f"{name}:native" for name in FRAMEWORKS if name not in ("reference", "goose"))]


def exported(root, adapter=None, allow_loss=False, **choice):
    loaded = open_workspace(root, gradable=False)
    return export_agent(loaded, "python", ExportChoice(adapter=adapter, **choice), allow_loss)


def imported(text):
    exec(compile(text, "program", "exec"), program := {"__name__": "program"})
    return SimpleNamespace(**program)


def answers_of(text, *turns, **options):
    """What a program answers in one conversation."""

    async def converse(chat):
        return [await chat.answer(turn) for turn in turns]

    return asyncio.run(converse(imported(text).chat(**options)))


def answered(text, question, **options):
    return asyncio.run(imported(text).answer(question, **options))


def drained(server):
    requests, server.requests = server.requests, []
    return requests


def commands_in(program):
    lines = ast.get_docstring(ast.parse(program), clean=False).replace("\\\n", "").splitlines()
    return [shlex.split(line) for line in lines if line.startswith("    ")]
