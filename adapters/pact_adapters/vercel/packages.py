"""The npm packages, as `package-lock.json` pins them, in the user's cache: a wheel's own folder may be read-only."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

from pact.harness.adapter import NotInstalled

_HERE = Path(__file__).parent
_LOCK = _HERE / "package-lock.json"
_INSTALL = shlex.join([sys.executable, "-m", "pact_adapters.vercel"])


def folder() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return cache / "pact" / f"vercel-ai-{sha256(_LOCK.read_bytes()).hexdigest()[:12]}"


def versions() -> str:
    """The packages' pinned versions. Raises `NotInstalled`."""
    if not shutil.which("node"):
        raise NotInstalled("Node.js 20 or later", _INSTALL)
    if not (folder() / "node_modules").is_dir():
        raise NotInstalled("the npm package `ai`", _INSTALL)
    pinned = json.loads((_HERE / "package.json").read_bytes())["dependencies"]
    return ", ".join(f"{name} {pinned[name]}" for name in ("ai", "@ai-sdk/openai-compatible"))


def install() -> Path:
    """Installs all the packages or none, from the registry that npm is set to use. Raises `OSError`."""
    target = folder()
    if (target / "node_modules").is_dir():
        return target
    if not (shutil.which("node") and (npm := shutil.which("npm"))):
        raise OSError("`node` and `npm` are not both on the PATH\n  fix: install Node.js 20 or later")
    target.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=target) as staging:
        for file in (_HERE / "package.json", _LOCK):
            shutil.copyfile(file, Path(staging, file.name))
        flags = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier"]
        if subprocess.run([npm, "ci", *flags], cwd=staging, stdout=sys.stderr).returncode:
            raise OSError("npm could not install the packages\n  fix: see its message above, and run this again")
        if not (target / "node_modules").is_dir():
            Path(staging, "node_modules").rename(target / "node_modules")
    return target
