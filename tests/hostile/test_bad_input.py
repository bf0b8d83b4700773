import subprocess
import sys

from tests.support.commands import ROOT


def test_no_bad_empty_or_oversized_argument_gives_a_traceback_a_hang_or_half_a_result(tmp_path):
    """A seeded tenth of the sweep."""
    command = [sys.executable, "-m", "tests.hostile.sweep", tmp_path, "10"]

    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)

    assert "FAULT" not in done.stdout and int(done.stdout.split()[-2]) > 100, done.stdout
