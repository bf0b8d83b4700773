"""The command lines of llama.cpp's converter and quantiser. They are found without starting a process."""

import shutil
from pathlib import Path

from pact_grid.engines.engine import Install, find_command, package_beside
from pact_grid.engines.installers import transformers
from pact_grid.engines.installers.cache import is_whole
from pact_grid.engines.installers.llama_cpp import CONVERTER, LORA_CONVERTER

CONVERTER_NEEDS = ("torch", "transformers", "sentencepiece")


def converter_command(install: Install) -> list[str] | None:
    """A Python and, last, `convert_hf_to_gguf.py`. None where either is lacking."""
    home, name = Path(install.command).resolve().parent, Path(CONVERTER).name
    # As we install it, as llama.cpp installs itself, and as its checkout holds it above `build/bin`.
    scripts = (home.parent / CONVERTER, home / name, home.parent.parent / name)
    script, python = next(filter(Path.is_file, scripts), None), converter_python()
    return [python, "-E", str(script)] if script and python else None


def lora_converter_command(install: Install) -> list[str] | None:
    """As `converter_command`, with the `convert_lora_to_gguf.py` that lies beside that script."""
    command = converter_command(install)
    script = Path(command[-1]).with_name(LORA_CONVERTER) if command else None
    return [*command[:-1], str(script)] if command and script and script.is_file() else None


def quantizer_command(install: Install) -> list[str] | None:
    """The `llama-quantize` beside its server, if there is one."""
    found = shutil.which("llama-quantize", path=Path(install.command).resolve().parent)
    return [found] if found else None


def converter_python() -> str | None:
    """The Python of a `transformers` engine that has all that the converter imports: ours, or else the user's."""
    ours = str(transformers.folder() / "bin/transformers") if is_whole(transformers.folder()) else None
    for command in filter(None, (ours, find_command("transformers"))):
        python = Path(command).resolve().with_name("python")
        if python.exists() and all(package_beside(command, name) for name in CONVERTER_NEEDS):
            return str(python)
    return None
