"""The seam to engines. A new engine is one file that imports from here, and an entry point in `pact.engines`."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from importlib.metadata import Distribution, distributions
from pathlib import Path
from typing import Any, Literal, Protocol

from pact.errors import PactError
from pact.harness.adapter import Support as Support
from pact.plugins import build_plugin, line_in, load_plugin, plugin_fault, plugin_names, require_result
from pact_grid.engines.installers.cache import Installation as Installation
from pact_grid.engines.installers.cache import Say as Say
from pact_grid.engines.installers.cache import install_once as install_once
from pact_grid.engines.installers.cache import is_whole
from pact_grid.engines.installers.cache import user_cache as user_cache
from pact_grid.engines.weights import Lora as Lora
from pact_grid.engines.weights import Weights as Weights
from pact_grid.isolation.privacy import scrub
from pact_grid.protocol.plan import USABLE_GPU_MEMORY as USABLE_GPU_MEMORY
from pact_grid.protocol.plan import Launch as Launch

Device = Literal["cpu", "gpu"]

GUARD = str(Path(__file__).with_name("guard"))
"""For the PYTHONPATH of a server in Python: the folder of `pact_guard`, which makes it ask for the key."""


@dataclass(frozen=True)
class Install:
    """An engine as it is installed on one node."""

    command: str
    """The path of its program."""
    version: str
    """Change it when the same request could get another answer."""
    devices: tuple[Device, ...]
    libraries: tuple[str, ...] = ()
    """Its own code besides the command, unless it is a Python package."""


@dataclass(frozen=True)
class Demand:
    """What a cell asks of an engine."""

    weights: Weights
    device: Device
    context: int
    dtype: str | None
    decoding: Mapping[str, Any]
    tool_parser: str | None = None
    concurrency: int | None = None
    """How many requests of full length the cache must hold at once."""


@dataclass(frozen=True)
class Setup:
    """How an engine would meet a `Demand`."""

    settings: dict[str, Any]
    """All that can change an answer or the memory taken. It is in every trial's key, and is `launch.settings`."""
    memory: int
    """An estimate of the bytes that it holds on its device."""
    lattice: Mapping[str, Support]
    """What its server honours, such as `{"temperature": "native", "max_tokens": "native"}`.

    A cell with a setting that is not listed is `UNSUPPORTED`. `tools` and `structured_output` are emulated instead.
    """
    extra: dict[str, Any] | None = None
    """Fields that it needs in each request."""
    concurrency: int | None = None
    """The most requests that it works on at once, if it has such a limit."""
    constrains: Literal["anything", "grammar"] = "anything"
    """How it is given a list of allowed answers, if it has `structured_output`: as vLLM is, or in GBNF."""
    parses_reasoning: bool = False
    """Whether it surely sets apart the reasoning that the weights' chat template opens. If not, the tap does."""
    parses_tools: bool = False
    """Whether it reads tool calls in the form that the weights' chat template has. They are then native by default."""


@dataclass(frozen=True)
class Command:
    """How to start an engine's server."""

    arguments: list[str]
    environment: dict[str, str]
    """Added to PACT's own, from which PYTHONPATH is left out."""
    key_variable: str | None = None
    """Where its server reads the key that every request must carry. The key is in `PACT_ENGINE_KEY` too."""
    scratch_flag: str | None = None
    """A flag that is given a private folder, which is deleted when the server ends."""
    base_model: str | None = None
    """What its server calls the weights without their LoRA. PACT then makes sure that the LoRA changes something."""


@dataclass(frozen=True)
class PrepareStep:
    """One command that writes a file, from the weights' folder or from the file of the step before."""

    doing: str
    """For a line of progress, such as `quantising to q8_0`."""
    file: str
    """Its result's name in the cache. Steps with one name must give the same of the same weights."""
    command: Callable[[Path, Path], list[str]]
    """Its words, given what it reads and where it writes."""
    refusal: str | None = None
    """A pattern for the output of a failure which means that these weights will never do."""


class Preparer(Protocol):
    """An engine's prepare step, which makes the file that it serves from weights of another format.

    It may have `about_tools`: sentences for an exported program, on where its tools are and what they need.
    """

    @property
    def reads(self) -> Collection[str]:
        """The formats that it starts from."""

    @property
    def precisions(self) -> Collection[str]:
        """Those that it can make."""

    def obstacle(self, install: Install, weights: Weights) -> str | None:
        """Why it cannot prepare these weights on this node, if it cannot. It is quick."""

    def prepared(self, weights: Weights, precision: str) -> Weights:
        """The weights as `setup` is to see them. Their size is an estimate, which errs high."""

    def steps(self, install: Install, weights: Weights, precision: str) -> Sequence[PrepareStep]:
        """What makes the file. PACT runs each step once, and gives the last one's file to `command`."""


class Engine(Protocol):
    """A server for weights that speaks OpenAI's chat API, and answers 200 at `/health` when it is ready.

    Subclass it, and define `find`, `setup` and `command`. It is built with no arguments. Exports, which need no
    install, read two more attributes if it has them: `program`, if its command has another name than it has, and
    `devices`, if its usual build does not serve on both. With `also_reads` it names further formats, such as `Mistral`
    for the layout of that maker's own folders.

    Two more are optional. `preparer` is its prepare step. `fast_on_cpu` has, for `bf16` and `f16`, the processor's
    flags with any of which that is no slower than `f32`; without one of them, `f32` is the default on CPUs.

    It is given a LoRA only if it defines `lora_obstacle(lora, weights)`, and that returns no cause. `setup` then adds
    `demand.weights.lora_memory`, and `command` finds the path in `launch.lora`. If the engine has a prepare step, a
    LoRA in PEFT's format first goes through the preparer's `lora_step(install, weights_folder)`.

    If it defines `install(say)`, `pact engine install` calls that, perhaps again when it is already installed. It may
    return the path of the command.
    """

    priority: int = 100
    """`--engine auto` takes the lowest that can serve. On CPUs it goes by `cpu_priority`, if there is one."""
    reads: str = "safetensors"
    """The format of its weights: `safetensors` or `GGUF`."""
    media: tuple[str, ...] = ()
    """The kinds of binary that it passes to a model that takes them."""
    install_hint: str = "install its server"
    """The fix that is shown where `find` finds nothing, unless it defines `install`."""
    splits_over_gpus: bool = False

    def find(self) -> Install | None:
        """Looks for it on this node. It is quick, and starts no server."""

    def setup(self, demand: Demand) -> Setup:
        """Works out its settings, its memory and what it supports. It starts nothing."""

    def command(self, install: Install, launch: Launch, folder: Path, port: int) -> Command:
        """Builds the server's command. It must listen on 127.0.0.1 only, and call the model by the path `folder`.

        That is where the weights lie, and is a file for GGUF. Requests carry `Authorization: Bearer $PACT_ENGINE_KEY`.
        """


def engine_named(name: str) -> Engine:
    with _blaming(name, "its constructor"):
        engine: Engine = build_plugin("engines", name, Engine, "find", "setup", "command")
    return engine


def working_engines() -> dict[str, Engine]:
    """The engines whose plug-ins load. A broken one is an error only for whoever names it."""
    engines = {}
    for name in plugin_names("engines"):
        with suppress(PactError):
            engines[name] = engine_named(name)
    return engines


@contextmanager
def _blaming(name: str, part: str) -> Iterator[None]:
    """Turns what a plug-in raises into an error that names it."""
    try:
        yield
    except PactError:
        raise
    except (Exception, SystemExit) as error:
        where = line_in(load_plugin("engines", name).__module__, error)
        cause = scrub(f"{part} raised {type(error).__name__}: {error}{where}")
        raise plugin_fault("engines", name, cause, "mend the plug-in, or reinstall its package") from error


def preparer_of(name: str) -> Preparer | None:
    return getattr(engine_named(name), "preparer", None)


def obstacle_to_lora(name: str, weights: Weights) -> str | None:
    """Why no build of an engine can serve these weights' LoRA, if they have one."""
    ask = getattr(engine_named(name), "lora_obstacle", lambda *_: "it serves no LoRA")
    return ask(weights.lora, weights) if weights.lora else None


def lora_step_for(launch: Launch, install: Install, weights: Path) -> PrepareStep | None:
    """The step that converts the launch's LoRA, if that needs one. `weights` is the folder of the base model."""
    make = getattr(preparer_of(launch.engine), "lora_step", None)
    return make(install, weights) if make and launch.lora and not launch.lora.lower().endswith(".gguf") else None


def command_for(install: Install, launch: Launch, folder: Path, port: int) -> Command:
    """The engine's command. The user's `serving.flags` come last, so that they win over its own."""
    command = engine_named(launch.engine).command(install, launch, folder, port)
    require_result("engines", launch.engine, "command", command, Command)
    return replace(command, arguments=[*command.arguments, *launch.settings.get("flags", ())])


def find_install(name: str) -> Install | None:
    """The engine as this node has it, if it does."""
    with _blaming(name, "`find`"):
        install = engine_named(name).find()
    if install:
        require_result("engines", name, "find", install, Install)
    return install


def install_fix(name: str) -> str:
    """What to do where the engine is not found."""
    engine, variable = engine_named(name), variable_for(name)
    fix = f"run `pact engine install {name}`" if hasattr(engine, "install") else engine.install_hint
    return f"unset {variable}, and if it is still missing, {fix}" if os.environ.get(variable) else fix


def usual_install(name: str, version: str = "") -> Install:
    """The engine as most machines would have it, whether or not this one does."""
    engine = engine_named(name)
    return Install(getattr(engine, "program", name), version, getattr(engine, "devices", ("gpu", "cpu")))


def variable_for(engine: str) -> str:
    """The environment variable that names an engine's command, such as `PACT_LLAMA_CPP`."""
    return "PACT_" + re.sub(r"\W", "_", engine.upper())


def find_command(
    engine: str, program: str | None = None, cached: Path | None = None, usable: Callable[[str], bool] = bool
) -> str | None:
    """Finds an engine's command by its variable; else in our environment, on `PATH`, or in `bin` of `cached`.

    That is a folder that `install_once` fills, and counts only when it is whole. A command that is not `usable` is
    passed over, unless the variable names it.
    """
    if named := os.environ.get(variable_for(engine)):
        return shutil.which(str(Path(named).expanduser().absolute()) if os.sep in named else named)
    folders = [f"{sys.prefix}/bin", os.environ.get("PATH", "")]
    if cached and is_whole(cached):
        folders.append(str(cached / "bin"))
    found = (shutil.which(program or engine, path=folder) for folder in folders)
    return next((command for command in found if command and usable(command)), None)


def package_beside(command: str, package: str) -> Distribution | None:
    """`package` in the Python environment that `command` belongs to."""
    folders = Path(command).resolve().parent.parent.glob("lib/python*/*-packages")
    return next(iter(distributions(name=package, path=list(map(str, folders)))), None)


def version_beside(command: str, package: str) -> str | None:
    return found.version if (found := package_beside(command, package)) else None


def version_printed(*command: str) -> str | None:
    """The version that a command prints, for a wrapper script with no environment. It can take many seconds."""
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout.split()[-1]
    except (OSError, subprocess.SubprocessError, IndexError):
        return None
