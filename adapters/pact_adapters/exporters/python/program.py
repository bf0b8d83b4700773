"""Writes a program's code from the templates."""

import ast
import re
import sys
from collections import defaultdict
from functools import cache, partial
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from pact.exchange.exporter import Runnable
from pact.harness.adaptations import ADAPTATIONS
from pact.harness.compiled_strategy import CompiledStrategy
from pact.harness.events import Turn
from pact.harness.respelling import with_plain_tool_names
from pact.ir.families import Quirk
from pact.ir.json_schema import choices_of
from pact.ir.strategy import Strategy
from pact.loader import LoadedWorkspace
from pact_adapters.exporters.python.frameworks import FRAMEWORKS
from pact_adapters.exporters.python.literals import WIDTH, Code, constant, literal
from pact_adapters.exporters.python.runners import tool_fields
from pact_adapters.exporters.python.source_copy import shared_code_for
from pact_adapters.reference import chat_request

_IMPORT = re.compile(r"^(?:from (\S+) )?import (.+)\n", re.MULTILINE)


class _Request(NamedTuple):
    """The system message and settings of a request, as they reach the server."""

    system: str | None
    settings: dict[str, Any]


def write_program(strategy: Strategy, run: Runnable, framework: str, native: bool, loaded: LoadedWorkspace) -> str:
    """Writes the code for `strategy`, which must have nothing that a program cannot do."""
    compiled = CompiledStrategy(strategy)
    tools, output = compiled.offer, strategy.output
    by_prompt, stops = bool(tools) and "tools" in run.emulated, strategy.settings.stop if "stop" in run.emulated else ()
    repeats = strategy.budget.repeats or 0
    calls = bool(tools) and not by_prompt
    respellings = [ADAPTATIONS[quirk].respell for quirk in wire_quirks(run) if quirk is not Quirk.CALLS_IN_TEXT]
    render = partial(
        _templates().get_template("program.jinja").render,
        framework=framework,
        native=native,
        server=run.server,
        first=_request(compiled, run, tools, output if compiled.first_answers and not tools else None),
        correcting=_request(compiled, run, (), output),
        examples=[(example.input, example.output) for example in strategy.examples],
        stops=list(filter(None, stops or ())),
        output=output,
        choices=choices_of(output or {}),
        retries=strategy.output_retries,
        tools=list(tools),
        by_prompt=by_prompt,
        calls=calls,
        calls_in_text=Quirk.CALLS_IN_TEXT in run.quirks,
        wire=FRAMEWORKS[framework].takes_http_client,
        respellings=[respell.__name__ for respell in respellings],
        renaming=with_plain_tool_names.__name__,
        max_steps=strategy.max_steps,
        # To a run, a framework's own loop is one step, which cannot repeat.
        repeats=repeats if repeats > 1 and not native else None,
        characters=loaded.profile.default("tool_result_characters"),
        **tool_fields(strategy, run, loaded.root),
    )
    body = render(shared_code=shared_code_for(render(shared_code="")))
    return _with_imports_first(body, FRAMEWORKS[framework].quiet)


def wire_quirks(run: Runnable) -> list[Quirk]:
    """The server's quirks that no setting meets, in the order that a run adapts to them."""
    return [quirk for quirk, each in ADAPTATIONS.items() if quirk in run.quirks and not each.of_settings]


def _request(
    compiled: CompiledStrategy, run: Runnable, tools: tuple[dict[str, Any], ...], output: dict[str, Any] | None
) -> _Request:
    """What the run's own code makes of a turn, so that the program cannot drift from it."""
    messages = (*compiled.opening(compiled.strategy.output, ""), {"role": "user", "content": ""})
    sent = run.lower(chat_request(Turn(messages, compiled.settings, tools, output)))
    first = sent["messages"][0]
    settings = {name: value for name, value in sent.items() if name not in ("messages", "tools")}
    settings |= {"stop": list(settings["stop"])} if "stop" in settings else {}
    return _Request(first["content"] if first["role"] == "system" else None, settings)


@cache
def _templates() -> Environment:
    """Whatever a template prints is written as a literal, unless it is `code`."""
    templates = Environment(
        loader=PackageLoader("pact_adapters.exporters.python"),
        undefined=StrictUndefined,
        finalize=literal,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.globals |= {"code": Code, "constant": constant, "literal": literal}
    return templates


def _with_imports_first(body: str, quiet: dict[str, str]) -> str:
    """Moves the imports that are used to the top. No literal spans lines, so a line that starts like one is one."""
    code = re.sub(r"\n{4,}", "\n\n\n", _IMPORT.sub("", body)).strip()
    used = {node.id for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Name)}
    wanted: dict[tuple[bool, str], set[str]] = defaultdict(set)
    for module, names in _IMPORT.findall(body):
        for name in names.split(", "):
            if name.partition(".")[0] in used:
                wanted[bool(module), module or name].add(name)
    groups: dict[bool, list[str]] = {True: [], False: []}
    for (has_names, module), found in sorted(wanted.items()):
        line = f"from {module} import {', '.join(sorted(found))}" if has_names else f"import {module}"
        if len(line) > WIDTH:
            line = "\n".join([f"from {module} import (", *(f"    {name}," for name in sorted(found)), ")"])
        groups[module.partition(".")[0] in sys.stdlib_module_names].append(line)
    switches = [f"os.environ[{literal(name)}] = {literal(value)}" for name, value in quiet.items()]
    if switches:
        switches.insert(0, "# Nothing is to be called but the model and the tools.")
    blocks = ["\n".join(lines) for lines in (groups[True], switches, groups[False]) if lines]
    return "\n\n".join([*blocks, code]) + "\n"
