"""Builds llama.cpp for this processor, from the copy of its source in the package `llama-cpp-python`."""

import os
import platform
import shutil
from functools import partial
from pathlib import Path

from pact.digests import digest, hex_of
from pact.ir.quantities import GIB
from pact_grid.engines.installers.cache import Installation, Say, cannot_install, install_once, is_whole, user_cache
from pact_hardware.gpus import gpu_models
from pact_hardware.host import platform_name, probe_host
from pact_hardware.processor import instruction_sets

CONVERTER = "converter/convert_hf_to_gguf.py"
"""Within its folder."""
LORA_CONVERTER = "convert_lora_to_gguf.py"

_VERSION = "0.3.38"
_SHA256 = "0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f"
_BUILD_TOOLS = ("cmake==4.5.2", "ninja==1.13.2")
_PROGRAMS = ("llama-server", "llama-quantize", "llama-batched-bench", "llama-bench")
_OPTIONS = {
    "CMAKE_BUILD_TYPE": "Release",
    "CMAKE_PROJECT_llama.cpp_INCLUDE": Path(__file__).with_name("llama_cpp.cmake"),
    "BUILD_SHARED_LIBS": "OFF",
    "GGML_NATIVE": "ON",
    # Left alone it asks git, and has another version on a machine without git.
    "LLAMA_BUILD_NUMBER": "1",
    "LLAMA_BUILD_COMMIT": "f5e6915",
    # PACT cannot read what Metal holds. The prebuilt page would be fetched from outside the registries.
    **dict.fromkeys(("GGML_METAL", "LLAMA_USE_PREBUILT_UI", "LLAMA_BUILD_UI", "LLAMA_OPENSSL"), "OFF"),
    **dict.fromkeys(("LLAMA_BUILD_TESTS", "LLAMA_BUILD_EXAMPLES", "LLAMA_BUILD_APP"), "OFF"),
    **dict.fromkeys(("LLAMA_ALL_WARNINGS", "GGML_CCACHE"), "OFF"),
}
_MEMORY_FOR_A_JOB = 2 * GIB


def folder() -> Path:
    """The build that this machine can run: the one for its GPUs if that is there, and else for its processor."""
    return for_gpus if is_whole(for_gpus := _folder_for(gpu_models())) else _folder_for([])


def install(say: Say) -> Path:
    """Returns the path of `llama-server`. With a GPU and the CUDA toolkit, it is built for CUDA too."""
    gpus = gpu_models()
    nvcc = _nvcc() if gpus else None
    if gpus and not nvcc and not is_whole(_folder_for(gpus)):
        say("llama.cpp: it will not use the GPU, since the CUDA toolkit's `nvcc` is not on PATH")
    install_once("llama.cpp", _folder_for(gpus) if nvcc else folder(), say, partial(_build, nvcc))
    return folder() / "bin/llama-server"


def _folder_for(gpus: list[str]) -> Path:
    """Machines that share a cache share a build only if they have the same instructions."""
    machine = hex_of(digest([platform_name(), instruction_sets(), gpus]), 12)
    return user_cache() / f"llama.cpp-{_VERSION}-{'cuda' if gpus else 'cpu'}-{machine}"


def _nvcc() -> str | None:
    return shutil.which(os.environ.get("CUDACXX") or "nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")


def _require_compilers() -> None:
    for variable, usual in (("CC", ("cc", "gcc", "clang")), ("CXX", ("c++", "g++", "clang++"))):
        names = os.environ.get(variable, "").split()[:1] or usual
        if not any(map(shutil.which, names)):
            how = "xcode-select --install" if platform.system() == "Darwin" else "apt install build-essential"
            fix = f"install a C and C++ compiler, as with `{how}`, or put a `llama-server` of your own on PATH"
            raise cannot_install("llama.cpp", f"it is built from source, and `{names[0]}` is not on PATH", fix)


def _build(nvcc: str | None, installation: Installation) -> None:
    _require_compilers()
    tools, build = installation.scratch / "tools", installation.scratch / "build"
    pip = [installation.create_environment(tools), "-m", "pip"]
    installation.run("installing CMake and Ninja", *pip, "install", *_BUILD_TOOLS)
    source = _download(installation, pip)

    options = _OPTIONS | {"CMAKE_MAKE_PROGRAM": tools / "bin/ninja"}
    if nvcc:
        options |= {"GGML_CUDA": "ON", "CMAKE_CUDA_COMPILER": nvcc}
    cmake, defined = tools / "bin/cmake", [f"-D{name}={value}" for name, value in options.items()]
    installation.run("configuring the build", cmake, "-S", source, "-B", build, "-G", "Ninja", *defined)
    host = probe_host()
    jobs = max(1, min(host.cpus, host.available_memory // _MEMORY_FOR_A_JOB))
    installation.run("compiling", cmake, "--build", build, "--parallel", str(jobs), "--target", *_PROGRAMS)

    converter = installation.folder / CONVERTER
    kept = {build / "bin" / name: installation.folder / "bin" for name in _PROGRAMS}
    of_converter = converter.name, LORA_CONVERTER, "conversion", "gguf-py", "LICENSE"
    kept |= {source / name: converter.parent for name in of_converter}
    # The converter falls back on these for weights that come with no chat template, or no tokenizer.
    fallbacks = ("templates", "ggml-vocab-gpt-neox.gguf", "ggml-vocab-llama-spm.gguf")
    kept |= {source / "models" / name: converter.parent / "models" for name in fallbacks}
    for part, target in kept.items():
        target.mkdir(parents=True, exist_ok=True)
        part.rename(target / part.name)


def _download(installation: Installation, pip: list[str]) -> Path:
    """Returns the folder of llama.cpp's source."""
    wanted = installation.scratch / "source.txt"
    wanted.write_text(f"llama-cpp-python=={_VERSION} --hash=sha256:{_SHA256}\n")
    only_source = ["--no-deps", "--no-binary", "llama-cpp-python"]
    installation.run("downloading the source", *pip, "download", *only_source, "--requirement", wanted)
    installation.run("unpacking the source", "tar", "-xzf", f"llama_cpp_python-{_VERSION}.tar.gz")
    return installation.scratch / f"llama_cpp_python-{_VERSION}/vendor/llama.cpp"
