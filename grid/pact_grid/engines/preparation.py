"""Runs an engine's prepare step on the node that serves: once, into the user's cache, and safe against a kill."""

import fcntl
import os
import re
import subprocess
import time
from collections.abc import Callable, Generator, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from pact.digests import digest, hex_of
from pact_grid.engines.digests import digests_of
from pact_grid.engines.engine import Install, Launch, PrepareStep, Weights, find_install, lora_step_for, preparer_of
from pact_grid.engines.installers.cache import user_cache
from pact_grid.engines.lora import fetch_lora
from pact_grid.engines.weights import WeightsError, describe_weights, fetch_weights
from pact_grid.isolation.privacy import NO_TELEMETRY, scrub
from pact_grid.isolation.processes import kill_group, watched
from pact_grid.protocol.pace import Pace

POLL_EVERY = 0.05
_LINE_EVERY = 5
_TAIL = 4096
_PERCENT = re.compile(rb"(\d+)%\||\[ *(\d+)/ *(\d+)\]")
"""A bar of tqdm's, or a count such as `[ 12/290]`."""
_CAUSE = re.compile(r"\w+Error\b|ERROR|failed")


class Preparation:
    """The steps that turn one model's weights into the file that an engine serves."""

    def __init__(
        self,
        launch: Launch,
        install: Install,
        source: Path,
        digests: Mapping[str, Any],
        of_lora: PrepareStep | None = None,
    ) -> None:
        """`digests` are those of `source`, from `digests_of`. With the step `of_lora`, their LoRA is made instead."""
        preparer, weights = preparer_of(launch.engine), describe_weights(str(source), None)
        assert preparer and launch.precision
        self._steps = [of_lora] if of_lora else preparer.steps(install, weights, launch.precision)
        self._source = Path(launch.lora) if of_lora and launch.lora else source
        self._cpus, self._engine = launch.cpus, launch.engine
        self._refusal = _refusal_note(launch.engine, install, launch.revision)
        content = [digests["weights"], digests["tokenizer"]] if "weights" in digests else [str(source), launch.revision]
        content += [launch.settings["lora"]] if of_lora else []
        self._folder = _in_cache([launch.engine, install.version, content])
        self.result = self._folder / self._steps[-1].file

    def progress(self) -> Generator[str, None, None]:
        """Makes `result`, unless it is there. It never blocks: it yields what it is at, and the caller then waits.

        Closing it ends the step under way. Raises `WeightsError` if a step fails.
        """
        files = [self._source, *(self._folder / step.file for step in self._steps)]
        done = max(number for number, file in enumerate(files) if not number or file.exists())
        try:
            for step, source, target in zip(self._steps[done:], files[done:], files[done + 1 :], strict=False):
                yield from self._once(step, source, target)
        except OSError as error:
            cause = f"{error.strerror or error}: {error.filename or self._folder}"
            raise WeightsError(f"they cannot be prepared ({cause}); XDG_CACHE_HOME moves the cache") from None

    def _once(self, step: PrepareStep, source: Path, target: Path) -> Generator[str, None, None]:
        """A file gets its name only when it is whole. The lock lasts as long as we or the step's process do."""
        self._folder.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f"partial-{target.name}")
        with target.with_name(f"{target.name}.log").open("a+b") as log:
            while not _locked(log.fileno()):
                yield f"{step.doing}: waiting for another process that is at it"
            if target.exists():
                return
            try:
                log.truncate(0)
                partial.unlink(missing_ok=True)
                yield from self._run(step, step.command(source, partial), log.fileno())
                with partial.open("rb") as written:
                    os.fsync(written.fileno())
                partial.replace(target)
            finally:
                partial.unlink(missing_ok=True)

    def _run(self, step: PrepareStep, command: list[str], log: int) -> Generator[str, None, None]:
        environment = {**os.environ, **NO_TELEMETRY, "HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": str(self._cpus)}
        environment.pop("PYTHONPATH", None)
        # Its output is the locked file, so that it holds the lock for the moment by which it may outlive us.
        process = subprocess.Popen(
            watched(command), env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
        )
        pace = Pace()
        try:
            while process.poll() is None:
                yield f"{step.doing}{_how_far(_tail(log), pace)}"
        finally:
            kill_group(process.pid)
            process.wait()
        if process.returncode:
            raise self._failure(step, process.returncode, _tail(log).decode(errors="replace"))

    def _failure(self, step: PrepareStep, code: int, output: str) -> WeightsError:
        lines = [line.strip() for line in output.splitlines() if line.strip()] or ["it said nothing"]
        said = scrub(next(filter(_CAUSE.search, reversed(lines)), lines[-1]))[:300]
        cause = f"{step.doing} for {self._engine} failed (exit {code}): {said}"
        if not (step.refusal and re.search(step.refusal, output)):
            return WeightsError(f"{cause}; mend that, or take another `--engine`")
        self._refusal.write_text(f"its tools refused them: {said}")
        return WeightsError(f"{cause}; run it again, and `--engine auto` takes another engine if there is one")


class ProgressLines:
    """Says how far a model's download or preparation is: at each new step, and then every few seconds."""

    def __init__(self, model: str, say: Callable[[str], None]) -> None:
        self._model, self._say = model, say
        self._status, self._said_at = "", 0.0

    def update(self, status: str) -> None:
        is_new_step = status.partition(":")[0] != self._status.partition(":")[0]
        if status and status != self._status and (is_new_step or time.monotonic() - self._said_at > _LINE_EVERY):
            self._status, self._said_at = status, time.monotonic()
            self._say(f"{self._model}: {status}")


def prepare_ahead(launch: Launch, source: str, lines: ProgressLines) -> None:
    """Prepares the weights on this machine now, so that the engine finds them ready. Raises `WeightsError`."""
    if launch.prepared and (install := find_install(launch.engine)):
        folder = fetch_weights(source, launch.revision, lines.update)
        fetch_lora(launch)
        digests = digests_of(folder, launch.engine, install)
        for of_lora in dict.fromkeys((None, lora_step_for(launch, install, folder))):
            with closing(Preparation(launch, install, folder, digests, of_lora).progress()) as statuses:
                for status in statuses:
                    lines.update(status)
                    time.sleep(POLL_EVERY)


def obstacle_to_preparing(engine: str, install: Install, weights: Weights) -> str | None:
    """Why an engine that would have to prepare these weights cannot, on this node."""
    if not (preparer := preparer_of(engine)) or weights.format not in preparer.reads:
        return None
    with suppress(OSError):
        return _refusal_note(engine, install, weights.revision).read_text()
    return preparer.obstacle(install, weights)


def _in_cache(key: list[Any]) -> Path:
    return user_cache() / "prepared" / hex_of(digest(key), 32)


def _refusal_note(engine: str, install: Install, revision: str) -> Path:
    return _in_cache([engine, install.version, revision]).with_suffix(".refused")


def _locked(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _tail(descriptor: int) -> bytes:
    return os.pread(descriptor, _TAIL, max(os.fstat(descriptor).st_size - _TAIL, 0))


def _how_far(output: bytes, pace: Pace) -> str:
    for percent, done, total in _PERCENT.findall(output)[-1:]:
        reached = int(percent) if percent else 100 * int(done) // max(int(total), 1)
        return f": {reached}%{pace.time_left(reached, 100)}"
    return ""
