"""Writes a program's code: the agent's plan as data, and then the code that runs a plan."""

from dataclasses import asdict
from importlib.resources import files
from typing import Any

from pact.exchange.exporter import Runnable
from pact.plugins import load_plugin
from pact_adapters.exporters.python.carried_code import carried_code
from pact_adapters.exporters.python.frameworks import Framework
from pact_adapters.exporters.python.literals import constant, literal, verbatim

_PROGRAM = """\
# Where its models are served.
{servers}

# The agent as a run plans it: `strategies` has its instructions, examples, settings and loop.
{plan}

# What the user may send.
{io}

# For a step of a captured program, the template of that program's message.
{form}

# From here on is the code that ran the agent in its evals, copied from PACT (Apache-2.0).
CODE = {{
{code}
}}

{importer}

carried = CarriedPackage({package}, CODE)
agent = carried.load({runtime}).StandaloneAgent(PLAN, SERVERS, IO, FORM, carried.load({module}).{adapter})
answer, chat, close = agent.answer, agent.chat, agent.close

if __name__ == "__main__":
    agent.main(sys.argv[1:])
"""


def write_program(run: Runnable, framework: Framework, name: str, io: dict[str, Any], form: str | None) -> str:
    adapter = load_plugin("adapters", name)
    bridges = (f"pact_adapters.{each}" for each in framework.bridges)
    code = carried_code(run.runtime, adapter.__module__, *bridges)
    shown = "url", "name", "api_key_env", "suffix"
    servers = {key: {field: asdict(server)[field] for field in shown} for key, server in run.servers.items()}
    return _PROGRAM.format(
        servers=constant("SERVERS", servers),
        plan=constant("PLAN", {**run.plan, "cells": [cell | {"adapter": name} for cell in run.plan["cells"]]}),
        io=constant("IO", io),
        form=constant("FORM", form),
        code="\n".join(f"{literal(path)}: {verbatim(text)}," for path, text in code.files.items()),
        importer=(files(__package__) / "importer.py").read_text("utf-8").partition("\n\n")[2],
        package=literal(code.package),
        runtime=literal(run.runtime),
        module=literal(adapter.__module__),
        adapter=adapter.__name__,
    )
