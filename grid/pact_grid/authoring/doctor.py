"""`pact doctor`: what this machine has, and the command that adds what it lacks."""

import os
import platform
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from pact import __version__
from pact.errors import PactError, refusal, suggestion
from pact.evals.check import check_class
from pact.harness.adapter import NotInstalled
from pact.ir.agent import Variant
from pact.ir.host import BIND_IT
from pact.ir.model import Model
from pact.ir.quantities import show_size
from pact.ir.tool import Tool
from pact.loader import LoadedWorkspace
from pact.plugins import load_plugin, plugin_names
from pact.secrets import secret_in
from pact_catalog import built_in_models
from pact_grid.authoring.diagnosis import Diagnosis
from pact_grid.authoring.engines import engine_status
from pact_grid.authoring.model_probes import try_model
from pact_grid.coordinator.progress import Progress
from pact_grid.engines.lora import describe_lora
from pact_grid.engines.weights import WeightsError, download_command, is_folder, size_on_disk
from pact_grid.isolation.privacy import disable_telemetry, scrub
from pact_grid.plan.bindings import wanted_models
from pact_grid.plan.survey import ModelQuery, survey_node
from pact_grid.protocol.text import counted
from pact_grid.workspaces import open_workspace
from pact_hardware.host import probe_host


def diagnose(
    path: Path,
    store: Path | None = None,
    try_models: bool | Sequence[str] = False,
    progress: Progress | None = None,
) -> list[Diagnosis]:
    """Checks this machine, and the workspace around `path` if there is one. No variable's value is in the result.

    It uses no network, but to send a few small requests to `try_models`. True stands for all that the workspace uses.
    """
    disable_telemetry()
    loaded, workspace = _workspace(path, store)
    used = _models_used(loaded) if loaded else []
    catalog = loaded.catalog if loaded else built_in_models()
    tried = used if try_models is True else list(dict.fromkeys(try_models or ()))
    if try_models and not loaded:
        open_workspace(path, store=store, gradable=False)  # Raises the reason why there is no catalogue.
    if (unknown := next((name for name in tried if name not in catalog), None)) is not None:
        raise refusal("--model", f"unknown model `{unknown}`", "unknown-model", suggestion(unknown, catalog))
    wanted = (
        wanted_models(loaded, catalog) if loaded else {n: ModelQuery(m.weights, m.revision) for n, m in catalog.items()}
    )
    served = {name: model for name, model in wanted.items() if model.weights and not model.embeds}
    engines = [_guarded("engine", name, partial(_engine, name)) for name in plugin_names("engines")]
    if any(catalog[name].weights for name in used) and all(engine.status != "ok" for engine in engines):
        engines = [replace(engine, detail=engine.detail or "one engine is enough", needed=True) for engine in engines]
    adapters = [_guarded("adapter", name, partial(_adapter, name)) for name in plugin_names("adapters")]
    in_matrix = loaded.workspace.matrix.adapters if loaded else ()
    checks = (_guarded("check", name, partial(_check, name)) for name in plugin_names("checks") if name != "deepeval")
    optimizers = (_guarded("optimizer", name, partial(_optimizer, name)) for name in plugin_names("optimizers"))
    return [
        *_machine(),
        *engines,
        *(replace(adapter, needed=adapter.name in in_matrix) for adapter in adapters),
        _package("check", "deepeval", "in PACT's folder, run `pip install '.[deepeval]'`"),
        *(each for each in (*checks, *optimizers) if each.status != "ok"),
        *(_guarded("weights", n, partial(_weights, n, m, n in used), n in used) for n, m in served.items()),
        *workspace,
        *(dict.fromkeys(_needs(loaded, used)) if loaded else ()),
        *(each for name in tried if loaded for each in try_model(loaded, name, name in used, progress or Progress())),
    ]


def _guarded(area: str, name: str, look: Callable[[], Diagnosis], needed: bool = False) -> Diagnosis:
    try:
        return look()
    except PactError as error:
        return Diagnosis(area, name, "broken", scrub(error.diagnostics[0].cause), error.diagnostics[0].fix, needed)
    except (Exception, SystemExit) as error:  # A plug-in is anyone's code.
        cause = scrub(" ".join(f"{type(error).__name__}: {error}".split()))[:200]
        fix = "check the entry in the catalogue" if area == "weights" else "reinstall the package that provides it"
        return Diagnosis(area, name, "broken", cause, fix, needed)


def _machine() -> Iterator[Diagnosis]:
    host = probe_host()
    yield Diagnosis("machine", "pact", "ok", f"{__version__}, on Python {platform.python_version()}")
    yield _package("machine", "ray", "in PACT's folder, run `pip install .`")
    yield Diagnosis("machine", "cpus", "ok", str(host.cpus))
    yield Diagnosis("machine", "memory", "ok", f"{show_size(host.available_memory)} available")
    for gpu in host.gpus:
        size = show_size(gpu.memory) if gpu.memory else "of unknown size"
        yield Diagnosis("machine", f"gpu {gpu.id}", "ok", f"{gpu.name}, {size}")
    if not host.gpus:
        fix = "if it has one, check `nvidia-smi` and CUDA_VISIBLE_DEVICES"
        yield Diagnosis("machine", "gpu", "missing", "models are served on CPUs", fix)


def _package(area: str, name: str, fix: str) -> Diagnosis:
    try:
        return Diagnosis(area, name, "ok", version(name))
    except PackageNotFoundError:
        return Diagnosis(area, name, "missing", fix=fix)


def _engine(name: str) -> Diagnosis:
    found = engine_status(name)
    detail = f"{found.version}, for {' and '.join(found.devices)}" if found.status == "ok" else found.problem
    return Diagnosis("engine", name, found.status, detail or "", found.fix or "")


def _adapter(name: str) -> Diagnosis:
    try:
        return Diagnosis("adapter", name, "ok", f"revision {load_plugin('adapters', name)().version()}")
    except NotInstalled as error:
        return Diagnosis(
            "adapter", name, "missing", f"needs {error.args[0]}", f"in PACT's folder, run `{error.args[1]}`"
        )


def _check(name: str) -> Diagnosis:
    if isinstance(load_plugin("checks", name), type):
        check_class(name)
    return Diagnosis("check", name, "ok")


def _optimizer(name: str) -> Diagnosis:
    load_plugin("optimizers", name)
    return Diagnosis("optimizer", name, "ok")


def _weights(name: str, model: ModelQuery, used: bool) -> Diagnosis:
    source = model.weights or ""
    try:
        if model.lora:
            describe_lora(model.lora)
    except WeightsError as error:
        return Diagnosis("weights", name, "missing", str(error), "mend `lora`", used)
    if (size := size_on_disk(source, model.revision)) is not None:
        return Diagnosis("weights", name, "ok", f"{show_size(size)} on disk", needed=used)
    if is_folder(source):
        fix = "put `config.json`, the tokenizer and the `.safetensors` files in it, or mend `weights`"
        return Diagnosis("weights", name, "missing", "the folder is not there, or not whole", fix, used)
    command = download_command(source, model.revision)
    return Diagnosis("weights", name, "missing", "the first run downloads them", f"to work offline, run `{command}`")


def _workspace(path: Path, store: Path | None) -> tuple[LoadedWorkspace | None, list[Diagnosis]]:
    try:
        loaded = open_workspace(path, store=store, gradable=False)
    except PactError as error:
        first = error.diagnostics[0]
        if first.rule == "no-workspace":
            return None, [Diagnosis("workspace", "files", "missing", "there is none here", "run `pact init`")]
        detail = scrub(f"{counted(len(error.diagnostics), 'fault')}; {first.place}: {first.cause}")
        return None, [Diagnosis("workspace", "files", "broken", detail, "run `pact check`", needed=True)]
    detail = f"{counted(len(loaded.workspace.agents), 'agent')}, {counted(len(loaded.cases), 'suite')}"
    return loaded, [Diagnosis("workspace", "files", "ok", detail, needed=True)]


def _strategies(loaded: LoadedWorkspace) -> Iterator[tuple[str, Variant]]:
    for name, agent in loaded.workspace.agents.items():
        yield from ((name, strategy) for strategy in (agent, *agent.variants.values()))


def _models_used(loaded: LoadedWorkspace) -> list[str]:
    workspace = loaded.workspace
    uses = (use.model_extra or {} for suite in workspace.evals.values() for use in suite.checks or ())
    written = (use.get("judge") or () for use in uses)
    judges = [name for names in written for name in ([names] if isinstance(names, str) else names)]
    own = [model for _, strategy in _strategies(loaded) for model in strategy.named_models]
    roles = workspace.models.judge, workspace.models.user
    return list(dict.fromkeys(filter(None, (*workspace.matrix.models, *own, *roles, *judges))))


def _needs(loaded: LoadedWorkspace, used: list[str]) -> Iterator[Diagnosis]:
    for name in loaded.workspace.models.catalog:
        yield from _model_keys(name, loaded.catalog[name], name in (*used, loaded.workspace.models.embedder))
    tools: list[tuple[str, Tool]] = list(loaded.workspace.tools.items())
    for name, strategy in _strategies(loaded):
        tools += strategy.tools.items() if isinstance(strategy.tools, dict) else ()
        if strategy.remote and strategy.remote.api_key_env:
            yield _variable(strategy.remote.api_key_env, f"the remote agent `{name}`", True)
        if strategy.app:
            yield from (_variable(variable, f"the app `{name}`", True) for variable in strategy.app.env)
            yield from _program(loaded.root, strategy.app.command[0], f"the app `{name}`", True)
    for name, tool in tools:
        recorded = name in loaded.workspace.recordings
        if tool.is_unbound:
            yield Diagnosis("tool", name, "missing", "no host binds it", BIND_IT)
        yield from (_variable(each, f"the tool `{name}`", tool.read_only and not recorded) for each in tool.variables())
        if tool.mcp and tool.mcp.command:
            yield from _program(loaded.home_of(tool), tool.mcp.command[0], f"the tool `{name}`", not recorded)


def _model_keys(name: str, model: Model, used: bool) -> Iterator[Diagnosis]:
    if model.host:
        yield Diagnosis("model", name, "missing", "no host binds it", BIND_IT, used)
    elif model.api_key_env:
        yield _variable(model.api_key_env, f"the model `{name}`", used)
    elif model.provider:
        found = survey_node({name: ModelQuery(provider=model.provider)}).models[name]
        yield from (_variable(key, f"the model `{name}`", used) for key in found.missing_keys)
        if found.fault:
            yield Diagnosis("model", name, "broken", found.fault, "write `provider` like `maker/model`", used)
        elif not found.missing_keys:
            yield Diagnosis("variable", "the provider's own", "ok", f"set, for the model `{name}`", needed=used)


def _variable(name: str, user: str, needed: bool) -> Diagnosis:
    if secret_in(name):
        return Diagnosis("variable", name, "ok", f"set, for {user}", needed=needed)
    return Diagnosis("variable", name, "missing", f"for {user}", f"export {name}=…", needed)


def _program(root: Path, program: str, user: str, needed: bool) -> Iterator[Diagnosis]:
    if not program.startswith("$"):
        if shutil.which(root / program if os.sep in program else program):
            yield Diagnosis("program", program, "ok", f"for {user}", needed=needed)
        else:
            yield Diagnosis("program", program, "missing", f"for {user}", "install it, or mend `command`", needed)
