"""The commands that serve a bound model without PACT.

Weights get `hf download` at the locked revision, and the engine's command. Their device and settings come from the
locked run's log, or without that are worked out on this machine. A provider gets LiteLLM's proxy, which shares
`LITELLM_MASTER_KEY` with the program. An endpoint needs nothing, and the program runs an embedder's weights itself. The
servers get the ports from 8000 on.
"""

import json
import re
import shlex
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count, takewhile
from pathlib import Path

from pact.errors import PactError, refusal
from pact.exchange.exporter import ModelServer
from pact.ir.model import is_gguf
from pact.loader import LoadedWorkspace
from pact_grid.engines.engine import (
    GUARD,
    Install,
    PrepareStep,
    command_for,
    find_install,
    lora_step_for,
    preparer_of,
    usual_install,
)
from pact_grid.engines.weights import WeightsError, describe_weights, download_command, gguf_file, is_folder
from pact_grid.isolation.privacy import NO_TELEMETRY
from pact_grid.plan.bindings import wanted_models
from pact_grid.protocol.plan import Binding, Launch

_FIRST_PORT = 8000
_ABOUT_THE_PROXY = (
    "A run reaches this model through LiteLLM, so the program does too (pip install 'litellm[proxy]').",
    "Its proxy needs the provider's key, and in LITELLM_MASTER_KEY a random one of your own that starts with sk-.",
)


def servers_of(loaded: LoadedWorkspace, bindings: Mapping[str, Binding], as_run: bool) -> dict[str, ModelServer]:
    """How an exported program reaches each model. `as_run` says that the bindings are from the locked run's log."""
    ports, servers = count(_FIRST_PORT), {}
    first = next((name for name, binding in bindings.items() if not binding.embeds), None)
    for name, binding in bindings.items():
        suffix = "" if name == first else re.sub(r"\W", "_", f" {name}", flags=re.ASCII).upper()
        servers[name] = replace(_server(loaded, binding, as_run, ports), suffix=suffix)
    return servers


def _server(loaded: LoadedWorkspace, binding: Binding, as_run: bool, ports: Iterator[int]) -> ModelServer:
    limits, source = (binding.timeout, binding.retries), loaded.catalog[binding.model].weights or ""
    if binding.onnx:
        where = "reads its weights from" if is_folder(source) else "downloads its weights at the first use, from"
        about: tuple[str, ...] = (f"The embedder needs no server: the program {where} {source}.",)
        return ModelServer(source, binding.model, None, *limits, about)
    if binding.endpoint or binding.embeds:
        return ModelServer(binding.endpoint or "", binding.name or binding.model, binding.api_key_env, *limits)
    url = f"http://127.0.0.1:{(port := next(ports))}/v1"
    if not binding.launch:
        commands = _proxy(provider := binding.provider or "", binding.api_key_env, port)
        return ModelServer(url, provider, "LITELLM_MASTER_KEY", *limits, _ABOUT_THE_PROXY, commands)
    place, download = _weights(source, binding.model, binding.launch.revision)
    launch, converting = _with_lora(loaded, binding.model, binding.launch, place)
    place, preparing = _prepared(loaded, binding.model, launch, place)
    commands = *download, *preparing, *converting, _engine(launch, place, port)
    is_local = bool(loaded.catalog[binding.model].local_paths().keys() - {"trained_on"})
    about = _about(launch, is_local, as_run, bool(download))
    local = _local_commands(loaded, binding.model, launch)
    return ModelServer(url, str(place), None, *limits, about, commands, local_commands=local)


def _local_commands(loaded: LoadedWorkspace, model: str, launch: Launch) -> dict[str, str]:
    """Where this machine has the engine and its tools, in the launch's version. Those in PACT's cache are off PATH."""
    usual, here = usual_install(launch.engine, launch.version), find_install(launch.engine)
    if not here or launch.version not in ("", here.version):
        return {}
    launch = launch.model_copy(update={"lora": loaded.catalog[model].lora})

    def programs(install: Install) -> Iterator[list[str]]:
        source, target = Path("SOURCE"), Path("TARGET")
        for step in filter(None, [*_steps(loaded, model, launch, install), lora_step_for(launch, install, target)]):
            yield list(takewhile(lambda word: word != str(source), step.command(source, target)))
        yield [install.command]

    pairs = zip(programs(usual), programs(here), strict=False)
    return {
        shlex.join(named): shlex.join(own)
        for named, own in pairs
        if own not in (named, [shutil.which(named[0]), *named[1:]])
    }


def _about(launch: Launch, is_local: bool, as_run: bool, downloads: bool) -> tuple[str, ...]:
    engine = f"{launch.engine} {launch.version}".strip()
    at = f", at {launch.precision}" if launch.precision else ""
    about = [f"The model is served by {engine}, on {'a GPU' if launch.gpus else 'CPUs'}{at}."]
    about.append("Where PACT has installed that engine, `pact engine list` shows the path of its command.")
    if downloads:
        about.append("`hf` comes with the `pip install` line below.")
    if launch.prepared:
        about.append("The tools that prepare its weights come with that engine's source, and need to run only once.")
        about += getattr(preparer_of(launch.engine), "about_tools", ())
    guess = "The device and the settings were worked out on the machine that exported this, and are from no run's log."
    about.append("The settings are those of the run that gave the verdict." if as_run else guess)
    return (*about, "Start it in the workspace's folder.") if is_local else tuple(about)


def _weights(source: str, model: str, revision: str) -> tuple[Path, list[tuple[str, ...]]]:
    """The weights' path, and the commands that download them. The path names the model, so is the same anywhere."""
    if is_folder(source):
        return Path(source).expanduser(), []
    folder = Path("weights", _plain(source.partition(":")[0]))
    words = [*shlex.split(download_command(source, revision)), "--local-dir", str(folder)]
    download = *_assigned(_quiet("HF_HUB")), *_quoted(*words)
    if not is_gguf(source):
        return folder, [(*download, *_quoted("--exclude", "*/*"))]
    try:
        return folder / gguf_file(source, revision), [download]
    except WeightsError as error:
        raise _unreachable(model, error) from None


def _prepared(loaded: LoadedWorkspace, model: str, launch: Launch, place: Path) -> tuple[Path, list[tuple[str, ...]]]:
    """The path of what the engine loads, and the commands that make that of the weights at `place`."""
    commands = []
    for step in _steps(loaded, model, launch, usual_install(launch.engine, launch.version)):
        source, place = place, Path(f"{_plain(model)}-{step.file}")
        commands.append(_quoted(*step.command(source, place)))
    return place, commands


def _steps(loaded: LoadedWorkspace, model: str, launch: Launch, install: Install) -> Sequence[PrepareStep]:
    if not (launch.prepared and launch.precision and (preparer := preparer_of(launch.engine))):
        return []
    try:
        weights = describe_weights(wanted_models(loaded, [model])[model].weights or "", launch.revision)
    except WeightsError as error:
        raise _unreachable(model, error) from None
    return preparer.steps(install, weights, launch.precision)


def _with_lora(loaded: LoadedWorkspace, model: str, launch: Launch, base: Path) -> tuple[Launch, list[tuple[str, ...]]]:
    """The launch with the path of the LoRA that the engine loads, and the command that makes that, if any."""
    if not (lora := loaded.catalog[model].lora):
        return launch, []
    launch = launch.model_copy(update={"lora": str(source := Path(lora).expanduser())})
    if not (step := lora_step_for(launch, usual_install(launch.engine, launch.version), base)):
        return launch, []
    target = Path(f"{_plain(model)}-{step.file}")
    return launch.model_copy(update={"lora": str(target)}), [_quoted(*step.command(source, target))]


def _plain(name: str) -> str:
    return re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)


def _unreachable(model: str, error: WeightsError) -> PactError:
    fix = "check the network, or download the weights"
    return refusal(f"the model `{model}`", str(error), "model-unreachable", fix)


def _engine(launch: Launch, place: Path, port: int) -> tuple[str, ...]:
    install = usual_install(launch.engine, launch.version)
    command = command_for(install, launch, place, port)
    environment = _quiet("DO_NOT_TRACK", launch.engine.upper()) | {"HF_HUB_OFFLINE": "1"}
    environment |= {"OMP_NUM_THREADS": str(launch.cpus)} | ({} if launch.gpus else {"CUDA_VISIBLE_DEVICES": ""})
    # What makes a run's engine ask for that run's key is a part of PACT.
    own = {
        name: value for name, value in command.environment.items() if value != GUARD and not name.startswith("PACT_")
    }
    guard = [at for at, word in enumerate(command.arguments) if word.startswith("pact_guard.")]
    arguments = (word for at, word in enumerate(command.arguments) if at not in guard and at + 1 not in guard)
    return *_assigned(environment | own), *_quoted(*arguments)


def _proxy(provider: str, api_key_env: str | None, port: int) -> tuple[tuple[str, ...], ...]:
    model = {"model": provider} | ({"api_key": f"os.environ/{api_key_env}"} if api_key_env else {})
    config = json.dumps({"model_list": [{"model_name": provider, "litellm_params": model}]})
    serve = _quoted("litellm", "--config", file := f"litellm-{port}.yaml", "--host", "127.0.0.1", "--port", str(port))
    return (*_quoted("printf", "%s", config), ">", file), (*_assigned(_quiet("LITELLM")), *serve)


def _quiet(*prefixes: str) -> dict[str, str]:
    return {name: value for name, value in NO_TELEMETRY.items() if name.startswith(prefixes)}


def _assigned(environment: dict[str, str]) -> list[str]:
    return [f"{name}={shlex.quote(value)}" for name, value in environment.items()]


def _quoted(*words: str) -> tuple[str, ...]:
    return tuple(map(shlex.quote, words))
