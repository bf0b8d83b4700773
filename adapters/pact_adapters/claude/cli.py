"""The SDK's bundled command, kept apart from the user's own Claude: its keys, settings, memory and servers."""

import json
import os
import shlex
import signal
import sys
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pact.harness.adapter import NotInstalled

_DAY_MS = "86400000"
_PLENTY = "100000000"
SWITCHES = {
    "ANTHROPIC_API_KEY": "pact",
    "PATH": "/nonexistent",
    # Nothing but the model call goes out.
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "DISABLE_AUTOUPDATER": "1",
    "DISABLE_TELEMETRY": "1",
    # The tap alone retries, and decides when a call has taken too long.
    "CLAUDE_CODE_MAX_RETRIES": "0",
    "CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK": "1",
    "CLAUDE_CODE_DISABLE_REFUSAL_RETRY": "1",
    "API_TIMEOUT_MS": _DAY_MS,
    "API_FORCE_IDLE_TIMEOUT": "0",
    # The request holds as little of its own as it can.
    "CLAUDE_CODE_SIMPLE": "1",
    "CLAUDE_CODE_ATTRIBUTION_HEADER": "0",
    "CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS": "1",
    "CLAUDE_AGENT_SDK_MCP_NO_PREFIX": "1",
    "DISABLE_COMPACT": "1",
    "DISABLE_PROMPT_CACHING": "1",
    # Nothing of ours is cut short.
    "CLAUDE_CODE_MAX_CONTEXT_TOKENS": _PLENTY,
    "CLAUDE_CODE_MAX_MCP_DESCRIPTION_LENGTH": _PLENTY,
    "MAX_MCP_OUTPUT_TOKENS": _PLENTY,
}
_PASSED_ON = (
    *("ANTHROPIC_BASE_URL", "CLAUDE_CODE_EXTRA_BODY", "HOME", "TMPDIR"),
    *("CLAUDE_AGENT_SDK_VERSION", "CLAUDE_CODE_ENTRYPOINT", "CLAUDE_CODE_SDK_READS_SESSION_STATE"),
)
"""Those that `environment` sets, and those that the SDK does."""


def bundled() -> Path:
    """The command that the SDK's wheel bundles, never another `claude` that it finds. Raises `NotInstalled`."""
    spec = find_spec("claude_agent_sdk")
    if spec and spec.origin and (path := Path(spec.origin).parent / "_bundled" / "claude").is_file():
        return path
    wheel = [sys.executable, "-m", "pip", "install", "--force-reinstall", "--only-binary=:all:", "claude-agent-sdk"]
    raise NotInstalled("the command that the SDK's wheel bundles", shlex.join(wheel))


def write_launcher(folder: Path) -> Path:
    """Writes a script that starts the command without our environment, which the SDK always hands on."""
    kept = " ".join(f'{name}="${name}"' for name in _PASSED_ON)
    command = shlex.join([*(f"{name}={value}" for name, value in SWITCHES.items()), str(bundled())])
    launcher = folder / "claude"
    launcher.write_text(f'#!/bin/sh\necho $$ > pid\nexec /usr/bin/env -i {kept} {command} "$@"\n')
    launcher.chmod(0o700)
    return launcher


def end(home: Path) -> None:
    """Ends the command launched in `home`. Winding down would take a tenth of its time, and nothing is kept."""
    with suppress(ProcessLookupError):
        os.kill(int((home / "pid").read_text()), signal.SIGKILL)


def environment(home: Path, url: str, body: dict[str, Any]) -> dict[str, str]:
    """The variables for one session's command. `body` is laid over every request."""
    return {
        "ANTHROPIC_BASE_URL": url.removesuffix("/v1"),
        "CLAUDE_CODE_EXTRA_BODY": json.dumps(body),
        "CLAUDE_CODE_SDK_READS_SESSION_STATE": "1",
        "HOME": str(home),
        "TMPDIR": str(home),
    }
