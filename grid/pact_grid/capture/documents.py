"""The YAML files of a captured workspace."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import orjson
from pydantic import ValidationError

from pact.evals.steps_check import STEPS_AGREE
from pact.ir.agent import BASE, Agent
from pact.ir.policy import Redact
from pact.ir.settings import Settings
from pact.ir.strategy_builder import StrategyBuilder, profile_of, variant_of
from pact.ir.workspace import Workspace
from pact.loader.yaml_text import as_yaml
from pact.steps.baseline import baseline_digest
from pact.steps.matching import pieces_of
from pact_catalog.hosted import table_price
from pact_grid.authoring.redaction import Redactor
from pact_grid.capture.grouping import GroupedCalls, Step
from pact_grid.capture.log import Run, Server
from pact_grid.capture.rows import APP, input_template
from pact_grid.workspaces import STORE

MIN_SCORE = 0.9
"""A large model seldom agrees with itself every time, and 29 test cases can prove this much."""
_STDIN = f"{STORE}/captured-stdin.txt"
"""Only keys are taken out of it, so it lies with the log."""
_MAKERS = {"openai": "https://api.openai.com/v1", "anthropic": "https://api.anthropic.com/v1"}

Document = dict[str, Any]


def files_for(calls: GroupedCalls, policy: Redact, run: Run | None, dest: Path) -> dict[str, str]:
    """Each file's text by its path, less the cases. `run` is the one that the app repeats."""
    steps = calls.steps
    models = {name: _model(name, server, calls.capabilities[name]) for name, server in calls.servers.items()}
    main = max(models, key=lambda name: sum(step.models[name] for step in steps.values()))
    head: Document = {"name": dest.resolve().name or "captured"}
    head |= {"models": {"judge": main}} if any(step.checks.is_judged for step in steps.values()) else {}
    head |= {"policies": {"redact": policy.data()}} if policy.data() else {}
    documents = {"workspace.yaml": head, "models/catalog.yaml": models}
    for name, step in steps.items():
        documents[f"agents/{name}/agent.yaml"] = agent = _agent(name, step)
        documents[f"agents/{name}/step.yaml"] = step.template.data() | _baseline(agent, step)
        columns = {"columns": {"input": template}} if (template := input_template(step)) else {}
        documents[f"evals/{name}/suite.yaml"] = {"min_score": MIN_SCORE, "checks": step.checks.checks} | columns
    files = {}
    if run:
        keys = {server.key_variable for server in calls.servers.values() if server.key_variable}
        app: Document = {"command": run.command, "folder": os.path.relpath(run.folder, dest.resolve())}
        app |= {"env": env} if (env := sorted({*run.env, *keys})) else {}
        app |= {"batch": True} if run.input is None else {}
        if run.stdin:
            app["stdin"], files[_STDIN] = _STDIN, run.stdin
        app["steps"] = {name: name for name in steps}
        documents[f"agents/{APP}/agent.yaml"] = {"model": main, "app": app, "contract": {"evals": [APP]}}
        documents[f"evals/{APP}/suite.yaml"] = {"min_score": MIN_SCORE, "checks": [STEPS_AGREE]}
    return files | {path: as_yaml(document) for path, document in documents.items()}


def differences(step: Step) -> Iterator[str]:
    """How the requests of its agent differ from those that the program sent."""
    yield from sorted(step.changes)
    if others := step.calls - max(step.settings.values()):
        yield f"{others:,} of its calls had other settings than the usual ones, which its agent has"
    if refused := [name for name, value in _settings(step).items() if not _is_valid(name, value)]:
        yield f"it sends no `{refused[0]}`, since the program's is none that an agent may have"


def _model(name: str, server: Server, capabilities: set[str]) -> Document:
    maker = "anthropic" if server.route == "messages" else "openai"
    entry: Document = {"provider": f"{maker}/{name}"}
    if server.base not in ("", _MAKERS[maker]):
        entry = {"endpoint": server.base}
        names = [f"azure/{server.deployed}"] if server.deployed else []
        if price := next(filter(None, map(table_price, [*names, f"{maker}/{name}", name])), None):
            entry["cost"] = {"input": price.input, "output": price.output}
    entry |= {"api_key_env": server.key_variable} if server.key_variable else {}
    return entry | ({"capabilities": dict.fromkeys(sorted(capabilities), True)} if capabilities else {})


def _fields(step: Step) -> Document:
    """Those of its usual request, besides the messages."""
    return dict(Redactor(Redact(kinds=("key",)))(orjson.loads(step.settings.most_common(1)[0][0])))


def _settings(step: Step) -> Document:
    fields = {name: value for name, value in _fields(step).items() if name != "tools"}
    if "max_completion_tokens" in fields:
        fields["max_tokens"] = fields.pop("max_completion_tokens")
    further = {name: fields.pop(name) for name in [*fields] if name not in Settings.model_fields}
    return {"temperature": None} | fields | ({"extra_body": further} if further else {})


def _is_valid(setting: str, value: Any) -> bool:
    try:
        Settings.model_validate({setting: value})
    except ValidationError:
        return False
    return True


def _agent(name: str, step: Step) -> Document:
    system, variables = step.template.system, [*pieces_of(step.template.system)[1]]
    agent: Document = {"model": step.models.most_common(1)[0][0]}
    agent |= {"instructions": system} if system else {}
    agent |= {"variables": variables} if "{" in system else {}
    if examples := step.template.examples:
        agent["examples"] = [{"input": asked, "output": answered} for asked, answered in examples]
    if functions := [tool["function"] for tool in _fields(step).get("tools", ())]:
        # The program runs the tools, so the agent only says which to call.
        agent |= {"loop": "direct", "tools": {each["name"]: _described(each) for each in functions}}
    agent["settings"] = {setting: value for setting, value in _settings(step).items() if _is_valid(setting, value)}
    return agent | {"contract": {"evals": [name]}}


def _described(function: Mapping[str, Any]) -> Document:
    given = {name: function[name] for name in ("parameters", "strict") if function.get(name)}
    return {"description": function.get("description") or ""} | given


def _baseline(agent: Document, step: Step) -> Document:
    """Its tools in the program's order, and the digest of its strategy."""
    order = {"tools": [*agent["tools"]]} if "tools" in agent else {}
    try:
        written = Agent.model_validate(agent | {"step": step.template.data() | order})
    except ValidationError:
        return order  # The loader will say where the fault is.
    workspace = Workspace(agents={"": written})
    built = StrategyBuilder(workspace, "", variant_of(workspace, "", BASE), profile_of(workspace))
    return order | {"baseline": baseline_digest(built.strategy, built.toolsets[""].offered)}
