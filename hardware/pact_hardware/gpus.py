"""NVIDIA GPUs, through NVML. Without its driver there are none."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import pynvml

_AMPERE = 8


@dataclass(frozen=True)
class Gpu:
    """One NVIDIA GPU or MIG slice, with its memory in bytes."""

    id: str
    """As `CUDA_VISIBLE_DEVICES` names it."""
    name: str
    memory: int | None
    """None where NVML cannot say, as for a GPU that shares the machine's memory."""
    free_memory: int | None = None
    lacks_bf16: bool = False
    """Whether it is known to be older than Ampere."""


@contextmanager
def _nvml() -> Iterator[None]:
    pynvml.nvmlInit()
    try:
        yield
    finally:
        pynvml.nvmlShutdown()


@contextmanager
def _devices() -> Iterator[list[Any]]:
    with _nvml():
        yield [pynvml.nvmlDeviceGetHandleByIndex(index) for index in range(pynvml.nvmlDeviceGetCount())]


def visible_gpus() -> tuple[Gpu, ...]:
    """The GPUs that `CUDA_VISIBLE_DEVICES` leaves us, by index or by UUID. One that has failed is left out."""
    allowed = os.environ.get("CUDA_VISIBLE_DEVICES")
    gpus = []
    with suppress(pynvml.NVMLError), _nvml():
        indices = [str(index) for index in range(pynvml.nvmlDeviceGetCount())]
        for name in indices if allowed is None else dict.fromkeys(map(str.strip, allowed.split(","))):
            with suppress(pynvml.NVMLError):
                if (device := _device_named(name, indices)) is not None:
                    gpus.append(Gpu(name, pynvml.nvmlDeviceGetName(device), *_memory_of(device), _lacks_bf16(device)))
    return tuple(gpus)


def gpu_models() -> list[str]:
    """The name of each kind of GPU that this machine has, whether or not `CUDA_VISIBLE_DEVICES` shows it."""
    with suppress(pynvml.NVMLError), _devices() as devices:
        return sorted(set(map(pynvml.nvmlDeviceGetName, devices)))
    return []


def _device_named(name: str, indices: list[str]) -> Any:
    """NVML's handle for an index, a MIG slice's UUID, or the start of a GPU's."""
    if name.startswith("MIG-"):
        return pynvml.nvmlDeviceGetHandleByUUID(name)
    if name.startswith("GPU-"):
        devices = (pynvml.nvmlDeviceGetHandleByIndex(int(index)) for index in indices)
        return next((device for device in devices if pynvml.nvmlDeviceGetUUID(device).startswith(name)), None)
    return pynvml.nvmlDeviceGetHandleByIndex(int(name)) if name in indices else None


def _lacks_bf16(device: Any) -> bool:
    with suppress(pynvml.NVMLError, AttributeError):
        return bool(pynvml.nvmlDeviceGetCudaComputeCapability(device)[0] < _AMPERE)
    return False


def _memory_of(device: Any) -> tuple[int | None, int | None]:
    """Its total and its free memory."""
    with suppress(pynvml.NVMLError):
        if (memory := pynvml.nvmlDeviceGetMemoryInfo(device)).total:
            return memory.total, memory.free
    return None, None


def gpu_memory_of(pids: Collection[int]) -> int | None:
    """What these processes hold on all GPUs, or None where NVML cannot tell.

    Inside a container NVML often lists the host's process ids, so finding none of ours is not a zero.
    """
    with suppress(pynvml.NVMLError), _devices() as devices:
        processes = [p for device in devices for p in pynvml.nvmlDeviceGetComputeRunningProcesses(device)]
        held = [process.usedGpuMemory for process in processes if process.pid in pids]
        return sum(held) if held and None not in held else None
    return None


def gpu_energy() -> float | None:
    """The joules that all GPUs have used since their driver was loaded, or None where they do not count."""
    with suppress(pynvml.NVMLError), _devices() as devices:
        return float(sum(map(pynvml.nvmlDeviceGetTotalEnergyConsumption, devices))) / 1000 if devices else None
    return None


def driver_version() -> str | None:
    with suppress(pynvml.NVMLError), _devices():
        return str(pynvml.nvmlSystemGetDriverVersion())
    return None
