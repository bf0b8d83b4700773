import subprocess
import sys

import pytest

from tests.support.commands import ROOT, workspace


def test_no_bad_empty_or_oversized_argument_gives_a_traceback_a_hang_or_half_a_result(tmp_path):
    """A seeded tenth of the sweep."""
    command = [sys.executable, "-m", "tests.hostile.sweep", tmp_path, "10"]

    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)

    assert "FAULT" not in done.stdout and int(done.stdout.split()[-2]) > 100, done.stdout


@pytest.mark.parametrize(
    ("arguments", "code", "said"),
    [
        (("doctor", "--model", ""), 2, "[unknown-model]"),
        (("optimize", "--margin", "nan"), 2, "nan is no share"),
        (("optimize", "--max-cost", "nan"), 2, "nan is not 0 or more"),
        (("grid", "run", "--limit", "9" * 40), 0, "60 trials"),
    ],
)
def test_an_empty_name_and_odd_numbers(arguments, code, said, tmp_path, serve, command):
    workspace(tmp_path, serve().url, 60)

    done = command(*arguments)

    assert done.code == code and said in done.err
