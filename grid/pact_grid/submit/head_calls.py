"""Short jobs whose result is what they print, since logs are all that the Jobs API gives back."""

import json
import secrets
import shlex
from pathlib import Path
from typing import Any

from pact.errors import refusal
from pact_grid.isolation.privacy import scrub
from pact_grid.protocol.job_variables import NO_AUTO_START
from pact_grid.submit import on_head
from pact_grid.submit.bundle import zipped
from pact_grid.submit.dashboard import Dashboard

# `python` on the head's PATH need not be the one that Ray runs on. The Ray worker that starts the job is
# that one, and it imports `sitecustomize` from the job's folder.
_NAME_PYTHON = b"import os, sys\nos.environ['PACT_PYTHON'] = sys.executable\n"


def call_on_head(dashboard: Dashboard, name: str, **arguments: Any) -> list[dict[str, Any]]:
    """Calls the function `name` of `on_head` there, and gives its answers."""
    folder = dashboard.upload(zipped({"on_head.py": Path(on_head.__file__), "sitecustomize.py": _NAME_PYTHON}))
    job = f"pact-{name}-{secrets.token_hex(6)}"
    command = shlex.join(["on_head.py", name, json.dumps(arguments)])
    environment = {"working_dir": folder, "env_vars": NO_AUTO_START}
    dashboard.start(job, f'exec "${{PACT_PYTHON:-python}}" {command}', environment)
    ended, lines = dashboard.wait(job), dashboard.lines(job)
    if ended.status != "SUCCEEDED":
        said = scrub((lines or ended.message.strip().splitlines() or [ended.status])[-1])[:300]
        fix = f"read the log of the job `{job}` in the dashboard"
        raise refusal(dashboard.address, f"a job cannot run on the head: {said}", "cluster-error", fix)
    try:
        return [json.loads(line.removeprefix(on_head.MARK)) for line in lines if line.startswith(on_head.MARK)]
    except ValueError:
        raise refusal(dashboard.address, "the head's answer arrived damaged", "damaged-transfer", "try again") from None
