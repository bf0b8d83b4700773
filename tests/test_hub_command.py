"""Our messages tell users to run `hf`, so it must work beside all our extras."""

import os
import subprocess
import sys
from pathlib import Path


def test_the_hubs_command_runs():
    command = [Path(sys.executable).with_name("hf"), "download", "--help"]
    env = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1"}

    done = subprocess.run(command, env=env, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
