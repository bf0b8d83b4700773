"""Owns one running engine: starts it, checks on it, meters it and stops it."""

import asyncio
import os
import re
import secrets
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import aiohttp
from rich.text import Text

from pact.errors import PactError
from pact_grid.engines.digests import digests_of, with_files
from pact_grid.engines.engine import command_for, engine_named, lora_step_for
from pact_grid.engines.installers.cache import user_cache
from pact_grid.engines.lora import fetch_lora, lora_files
from pact_grid.engines.preparation import POLL_EVERY, Preparation
from pact_grid.engines.weights import WeightsError, fetch_weights
from pact_grid.isolation.privacy import NO_TELEMETRY, scrub
from pact_grid.isolation.processes import kill_group
from pact_grid.protocol.plan import Launch
from pact_grid.tap.upstream import EngineAddress
from pact_hardware.description import describe_host
from pact_hardware.meter import MemoryMeter, PeakMemory

# Beside the engine, in its process group, a shell waits on a pipe whose other end only we hold. However
# we end, SIGKILL included, the pipe closes and the shell kills the group. This works on Linux and macOS.
# The first argument is the engine's scratch folder, if it has one, which the shell deletes before that.
_DIE_WITH_OWNER = 'exec 3<&0 </dev/null; (read _ <&3; [ "$1" ] && rm -rf "$1"; kill -KILL 0) & shift; exec "$@" 3<&-'
_CHECK_EVERY = 1.0
HUNG_AFTER = 120.0
_TAIL = 2**20
_RAISED = re.compile(r"\w+Error: .*")
"""Of these, the first is usually the cause, and the last is what the engine made of it."""


class EngineError(Exception):
    """The engine did not start, or has died. Its text is the cause."""


def _scratch_folder() -> str:
    """In the user's cache if that can be written, since the system's temporary folder may be kept in memory."""
    with suppress(OSError):
        (parent := user_cache() / "scratch").mkdir(parents=True, exist_ok=True)
        return tempfile.mkdtemp(dir=parent)
    return tempfile.mkdtemp(prefix="pact-engine-")


class EngineHost:
    """One engine's process, in the coordinator's process or as a Ray actor."""

    def __init__(self, launch: Launch, source: str, gpu_ids: str | None = None) -> None:
        """`source` is the weights' repository or folder. Without `gpu_ids`, the process's own GPUs are used."""
        self._launch = launch
        self._source = source
        self._gpu_ids = gpu_ids
        self._process: subprocess.Popen[bytes] | None = None
        self._meter: MemoryMeter | None = None
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        self._starting: asyncio.Future[EngineAddress] | None = None
        self._url = self._preparing = self._scratch = ""
        # Any user of the machine can reach a port on loopback, and read a command line, but not our environment.
        self._key = secrets.token_hex(24)
        self._facts: dict[str, Any] = {}
        self._checked = self._answered = 0.0

    async def is_started(self) -> bool:
        return self._starting is not None

    async def preparing(self) -> str:
        """How far its download or its prepare step is, while one runs."""
        return self._preparing

    def _is_at(self, status: str) -> None:
        self._preparing = status

    async def start(self) -> EngineAddress:
        """Starts the engine, once. It goes on loading if the caller gives up, until `stop`."""
        self._starting = self._starting or asyncio.ensure_future(self._start())
        return await asyncio.shield(self._starting)

    async def _start(self) -> EngineAddress:
        launch, engine = self._launch, engine_named(self._launch.engine)
        if (install := engine.find()) is None or install.version != launch.version:
            found = install.version if install else "none"
            raise EngineError(f"the run was planned for {launch.engine} {launch.version}, and this node has {found}")
        try:
            folder = await asyncio.to_thread(fetch_weights, self._source, launch.revision, self._is_at)
            self._is_at("")
            digests = await asyncio.to_thread(digests_of, folder, launch.engine, install)
            further = lora_files(lora) if (lora := await asyncio.to_thread(fetch_lora, launch)) else []
            if step := lora_step_for(launch, install, folder):
                further.append(lora := await self._prepare(Preparation(launch, install, folder, digests, step)))
                launch = launch.model_copy(update={"lora": str(lora)})
            if launch.prepared:
                further.append(folder := await self._prepare(Preparation(launch, install, folder, digests)))
            digests = await asyncio.to_thread(with_files, digests, further)
        except (WeightsError, OSError) as error:
            raise EngineError(scrub(f"no weights: {error}")) from None
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        try:
            command = command_for(install, launch, folder, port)
        except PactError as error:
            raise EngineError(str(error)) from None
        environment = {**os.environ, **NO_TELEMETRY, "HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": str(launch.cpus)}
        # A job's PYTHONPATH holds our packages and Ray's, which are not for the engine's environment.
        environment.pop("PYTHONPATH", None)
        if self._gpu_ids is not None or not launch.gpus:
            environment["CUDA_VISIBLE_DEVICES"] = self._gpu_ids or ""
        if self._gpu_ids:
            # Left alone CUDA counts the fastest GPU first, and its numbers would not be NVML's.
            environment.setdefault("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
        keys = dict.fromkeys(filter(None, ("PACT_ENGINE_KEY", command.key_variable)), self._key)
        arguments = list(map(str, command.arguments))
        if command.scratch_flag:
            self._scratch = _scratch_folder()
            arguments += [command.scratch_flag, self._scratch]
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", _DIE_WITH_OWNER, "pact-engine", self._scratch, *arguments],
            env=environment | command.environment | keys,
            stdin=subprocess.PIPE,
            stdout=self._output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        self._meter = MemoryMeter(self._process.pid, on_gpu=launch.gpus > 0)
        self._url = f"http://127.0.0.1:{port}"
        began = time.monotonic()
        while await self._health() != 200:
            self._require_running("stopped while starting")
            if time.monotonic() - began > launch.start_timeout:
                raise self._failure(f"was not ready after {launch.start_timeout:g} s (`serving.start_timeout`)")
            await asyncio.sleep(0.05)
        if command.base_model and await self._likeliest(command.base_model) == await self._likeliest(str(folder)):
            cause = f"{launch.engine} answers with its LoRA exactly as without"
            raise EngineError(f"{cause}: that is untrained, or its tensors' names are not those of these weights")
        self._answered = time.monotonic()
        self._facts = {"load_seconds": round(self._answered - began, 3), "host": describe_host(), **digests}
        return EngineAddress(f"{self._url}/v1", str(folder), self._key)

    async def _prepare(self, preparation: Preparation) -> Path:
        with closing(preparation.progress()) as statuses:
            for status in statuses:
                self._is_at(status)
                await asyncio.sleep(POLL_EVERY)
        self._is_at("")
        return preparation.result

    async def _likeliest(self, model: str) -> Any:
        """The log probabilities of a first token, which any LoRA that is applied changes."""
        body = {"model": model, "prompt": "The next word of this text is", "max_tokens": 1, "temperature": 0}
        sent: dict[str, Any] = {"json": body | {"logprobs": 5}, "headers": {"Authorization": f"Bearer {self._key}"}}
        try:
            async with aiohttp.request("POST", f"{self._url}/v1/completions", raise_for_status=True, **sent) as reply:
                return (await reply.json())["choices"][0]["logprobs"]["top_logprobs"]
        except (aiohttp.ClientError, TimeoutError, LookupError, TypeError):
            raise self._failure("did not show that it applies the LoRA") from None

    async def facts(self) -> dict[str, Any]:
        """Once it has started: how long that took, on what machine, and the digests of what it loaded."""
        return self._facts

    async def count_worker(self, pid: int) -> None:
        assert self._meter
        self._meter.count_worker(pid)

    async def check(self, now: bool = False) -> PeakMemory:
        """The peak memory since the last check. Raises `EngineError` if the engine is dead or hung."""
        assert self._meter
        self._require_running("died")
        if now or time.monotonic() - self._checked > _CHECK_EVERY:
            status, self._checked = await self._health(), time.monotonic()
            if status == 200:
                self._answered = self._checked
            elif status is not None or self._checked - self._answered > HUNG_AFTER:
                raise self._failure("stopped answering")
        return self._meter.read()

    async def stop(self) -> None:
        if self._starting:
            self._starting.cancel()
            await asyncio.gather(self._starting, return_exceptions=True)
        if self._meter:
            self._meter.stop()
        if process := self._process:
            kill_group(process.pid)
            process.communicate()
        if self._scratch:
            shutil.rmtree(self._scratch, ignore_errors=True)
        self._output.close()

    async def _health(self) -> int | None:
        """The status at `/health`: 0 where nothing listens, and None where it is too busy to say."""
        try:
            async with aiohttp.request("GET", f"{self._url}/health", timeout=aiohttp.ClientTimeout(2)) as response:
                return response.status
        except TimeoutError:
            return None
        except aiohttp.ClientError:
            return 0

    def _require_running(self, otherwise: str) -> None:
        if self._process and (code := self._process.poll()) is not None:
            raise self._failure(f"{otherwise} (exit {code})")

    def _failure(self, what: str) -> EngineError:
        size = os.fstat(self._output.fileno()).st_size
        text = os.pread(self._output.fileno(), _TAIL, max(size - _TAIL, 0)).decode(errors="replace")
        tail = Text.from_ansi(text).plain.splitlines()
        raised = list(dict.fromkeys(found[0] for line in tail if (found := _RAISED.search(line))))
        lines = raised[:1] + raised[1:][-1:] or [line for line in tail if "error " in line][:1]
        said = [scrub(line.strip(), self._key)[:300] for line in lines or tail[-1:]]
        return EngineError(": ".join([f"{self._launch.engine} {what}", *said]))
