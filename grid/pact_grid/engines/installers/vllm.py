"""Installs vLLM: its wheel on a machine with a GPU, and otherwise a build for x86-64 CPUs."""

import os
import shutil
import sys
from pathlib import Path

from pact_grid.engines.installers.cache import Installation, Say, cannot_install, install_once, is_whole, user_cache
from pact_hardware.gpus import gpu_models
from pact_hardware.host import platform_name, probe_host
from pact_hardware.processor import instruction_sets

RELEASE = "0.35.0"
_FOR_CPUS = "0.14.1"
"""The newest source release that compiles for AVX2 with nothing but conda-forge and PyPI."""

_FROM_CONDA = ("python=3.11", "pip", "pytorch=2.9.1=cpu*", "torchvision=*=cpu*", "libnuma")
_COMPILERS = ("cmake<4", "ninja", "gxx_linux-64=13")
_BUILD_TOOLS = ("setuptools>=77,<81", "setuptools-scm", "wheel", "packaging", "jinja2", "regex")
# A batch that mixes constrained and free requests pins memory for a GPU, which kills an engine that has none.
# xgrammar's kernel for CPUs takes the rows as a plain list.
_PATCHED = "vllm/v1/structured_output/utils.py"
_PATCH = {
    "\n    if not skip_out_indices:\n": "\n    if not skip_out_indices and logits.is_cuda:\n",
    "\n    index_tensor = None\n": "\n    index_tensor = None if skip_out_indices else out_indices\n",
}
_USE_ANOTHER = "run `pact engine install llama.cpp` instead"


def folder() -> Path | None:
    """The install that this machine can run, if any could: the wheel, if it is there and so is a GPU."""
    if is_whole(_gpu_folder()) and gpu_models():
        return _gpu_folder()
    return _cpu_folder() if _runs_cpu_build() else None


def install(say: Say) -> Path:
    """Returns the path of its command."""
    if sys.platform == "linux" and gpu_models():
        target, fill = _gpu_folder(), _install_wheel
    elif _runs_cpu_build():
        target, fill = _cpu_folder(), _build
    else:
        raise cannot_install("vllm", "it needs Linux, and an NVIDIA GPU or an x86-64 processor with AVX2", _USE_ANOTHER)
    install_once("vllm", target, say, fill)
    return target / "bin/vllm"


def _gpu_folder() -> Path:
    return user_cache() / f"vllm-gpu-{RELEASE}-{platform_name()}"


def _cpu_folder() -> Path:
    return user_cache() / f"vllm-cpu-{_FOR_CPUS}"


def _runs_cpu_build() -> bool:
    """It is built for AVX2 on any machine, so all that have AVX2 can share it."""
    return platform_name() == "linux-x86_64" and {"avx2", "f16c"} <= set(instruction_sets())


def _install_wheel(installation: Installation) -> None:
    pip = [installation.create_environment(installation.folder), "-m", "pip"]
    installation.run("installing vLLM and its CUDA libraries (about 9 GB)", *pip, "install", f"vllm=={RELEASE}")


def _build(installation: Installation) -> None:
    if not (micromamba := shutil.which("micromamba")):
        cause = "without a GPU it is built from source, with a compiler from `micromamba`, which is not on PATH"
        raise cannot_install("vllm", cause, f"install micromamba, or {_USE_ANOTHER}")
    prefix, scratch = installation.folder, installation.scratch
    create = [micromamba, "create", "--yes", "--quiet", "--prefix", str(prefix), "--channel", "conda-forge"]
    installation.run("installing PyTorch and a compiler", *create, *_FROM_CONDA, *_COMPILERS)

    def pip(doing: str, *arguments: str | Path, **variables: str) -> None:
        # With AVX-512 the build clones oneDNN from outside the registries. Only the word `true` turns that off.
        variables |= {"VLLM_TARGET_DEVICE": "cpu", "VLLM_CPU_DISABLE_AVX512": "true"}
        variables["MAX_JOBS"] = os.environ.get("MAX_JOBS") or str(min(probe_host().cpus, 4))
        inside = [micromamba, "run", "--prefix", str(prefix), "python", "-m", "pip"]
        installation.run(doing, *inside, *arguments, environment=variables)

    source, alone = scratch / f"vllm-{_FOR_CPUS}", ["--no-deps", "--no-build-isolation"]
    pip("installing its build tools", "install", *_BUILD_TOOLS)
    # Left alone, the source calls itself VERSION+cpu, which pip takes for the wrong file.
    wanted = ["--no-binary", "vllm", f"vllm=={_FOR_CPUS}"]
    pip("downloading the source", "download", *alone, *wanted, VLLM_VERSION_OVERRIDE=_FOR_CPUS)
    installation.run("unpacking the source", "tar", "-xzf", f"{source.name}.tar.gz")
    _patch(source / _PATCHED)
    pip("compiling, which takes some minutes", "wheel", *alone, "--wheel-dir", "wheels", source)
    pip("installing its requirements", "install", "--requirement", source / "requirements/common.txt", "numba==0.61.2")
    pip("installing the build", "install", "--no-deps", *scratch.glob("wheels/vllm*.whl"))


def _patch(file: Path) -> None:
    text = file.read_text()
    for old, new in _PATCH.items():
        text = text.replace(old, new)
    file.write_text(text)
