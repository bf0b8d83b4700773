"""This machine as evidence shows it: with no host name, user name, serial number or path."""

import os
import platform
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from pact.digests import digest, hex_of
from pact_hardware.gpus import driver_version, visible_gpus
from pact_hardware.network import is_offline

_ARCHITECTURES = {"aarch64": "arm64", "amd64": "x86_64"}
_PRIVATE = ("absolutePathsRecorded", "hostnameRecorded", "serialNumbersRecorded", "userNameRecorded")


def describe_host() -> dict[str, Any]:
    """The `host` of `pact.run/v1`."""
    family, release, cpus = platform.system().lower(), platform.release(), _read("/proc/cpuinfo")
    architecture = _ARCHITECTURES.get(machine := platform.machine().lower(), machine)
    version = re.match(r"\d+(\.\d+){0,3}", platform.mac_ver()[0] or release)
    named = re.search(r"^(?:model name|Model|Hardware)\s*: (.+)", cpus, re.MULTILINE)
    gpus = visible_gpus()
    return with_identity(
        {
            "platformId": f"{family}-{architecture}".replace("_", "-"),
            "operatingSystem": {
                "family": family,
                "version": version[0] if version else "0",
                # What follows the numbers is free text, and a kernel's builder often puts a name there.
                "kernelRelease": re.split(r"[^\d.]", release)[0] or "unknown",
            },
            "cpu": {
                "architecture": architecture,
                "model": _plain(named[1] if named else platform.processor()),
                "physicalCores": psutil.cpu_count(logical=False) or os.cpu_count() or 1,
                "logicalCores": os.cpu_count() or 1,
            },
            "memoryBytes": psutil.virtual_memory().total,
            "accelerator": {
                "kind": "cuda" if gpus else "none",
                "model": _plain(gpus[0].name) if gpus else None,
                "memoryBytes": sum(gpu.memory or 0 for gpu in gpus) or None,
                "driverVersion": driver_version() if gpus else None,
            },
            "isolation": _isolation(cpus),
            "environment": {
                "locale": re.sub(r"[^\w.-].*", "", os.environ.get("LC_ALL") or os.environ.get("LANG", "")) or "C",
                "timezone": time.strftime("UTC%z"),
                "networkMode": "deny" if is_offline() else "allowlisted",
                "declaredVariables": [],
            },
            "privacy": dict.fromkeys(_PRIVATE, False),
        }
    )


def with_identity(part: dict[str, Any]) -> dict[str, Any]:
    return part | {"identitySha256": hex_of(digest(part))}


def _isolation(cpus: str) -> str:
    if any(map(os.path.exists, ("/.dockerenv", "/run/.containerenv"))) or "KUBERNETES_SERVICE_HOST" in os.environ:
        return "container"
    return "virtual-machine" if re.search(r"\bhypervisor\b", cpus) else "bare-metal"


def _plain(name: str) -> str:
    return " ".join(re.sub(r"\((R|TM)\)|[^A-Za-z0-9._+-]", " ", name).split()) or "unknown"


def _read(path: str) -> str:
    with suppress(OSError):
        return Path(path).read_text(errors="replace")
    return ""
