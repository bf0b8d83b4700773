"""NVIDIA GPUs, through NVML. Without its driver there are none."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import pynvml


@dataclass(frozen=True)
class Gpu:
    """One NVIDIA GPU, with its memory in bytes."""

    id: str
    """As `CUDA_VISIBLE_DEVICES` names it."""
    name: str
    memory: int


@contextmanager
def _devices() -> Iterator[list[Any]]:
    pynvml.nvmlInit()
    try:
        yield [pynvml.nvmlDeviceGetHandleByIndex(index) for index in range(pynvml.nvmlDeviceGetCount())]
    finally:
        pynvml.nvmlShutdown()


def visible_gpus() -> tuple[Gpu, ...]:
    """The GPUs that `CUDA_VISIBLE_DEVICES` leaves us, by index or by UUID."""
    allowed = os.environ.get("CUDA_VISIBLE_DEVICES")
    gpus = []
    with suppress(pynvml.NVMLError), _devices() as devices:
        for index, device in enumerate(devices):
            uuid = pynvml.nvmlDeviceGetUUID(device)
            names = [str(index)] if allowed is None else [name.strip() for name in allowed.split(",")]
            for name in names:
                if name == str(index) or (name.startswith("GPU-") and uuid.startswith(name)):
                    memory = pynvml.nvmlDeviceGetMemoryInfo(device).total
                    gpus.append(Gpu(name, pynvml.nvmlDeviceGetName(device), memory))
        return tuple(gpus)
    return ()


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
