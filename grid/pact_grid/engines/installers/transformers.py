"""Installs `transformers` in an environment of its own, whose pins never fight with ours.

Like `cache`, it needs only the standard library.
"""

import platform
import sys
from hashlib import sha256
from pathlib import Path

from pact_grid.engines.installers.cache import Installation, Say, install_once, user_cache

_PINS = Path(__file__).with_name("transformers.txt")
# llama.cpp's converter runs in this environment too, and needs the last two.
_PACKAGES = ("transformers[serving]", "torch", "sentencepiece", "protobuf")


def folder() -> Path:
    """Its folder for these pins and this Python, which the environment links to."""
    python = f"{sys.base_prefix} {sys.version_info[:2]} {platform.machine()}"
    return user_cache() / f"transformers-{sha256(_PINS.read_bytes() + python.encode()).hexdigest()[:12]}"


def install(say: Say) -> Path:
    """Returns the path of its command."""
    install_once("transformers", folder(), say, _fill)
    return folder() / "bin/transformers"


def _fill(installation: Installation) -> None:
    pip = [installation.create_environment(installation.folder), "-m", "pip", "install"]
    installation.run("installing transformers and PyTorch", *pip, "--constraint", _PINS, *_PACKAGES)
