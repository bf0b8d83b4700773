"""What is said while candidates are tried."""

import re

from tests.support.campaigns import colours, label
from tests.support.commands import workspace
from tests.support.grids import number
from tests.support.model_server import failure, question


def test_a_trial_that_was_not_run_is_no_failure(tmp_path, serve, command):
    workspace(tmp_path, serve().url, 40)

    assert "base on m: UNDECIDED 100.0%, with trials still open" in command("resolve", "--max-calls", 10).err


def test_a_trial_in_error_is_no_failure(tmp_path, serve, command):
    workspace(tmp_path, serve(lambda request: question(request) if number(request) % 4 else failure(400)).url, 40)

    assert "base on m: UNDECIDED 100.0%, with trials still open" in command("resolve").err


def test_a_campaign_counts_no_error_as_a_failure_either(tmp_path, serve, command):
    colours(tmp_path, serve(lambda r: label(question(r)) if number(r) % 3 else failure(400)).url)

    said = command("optimize", "--optimizer", "examples", "--budget", 400).err

    assert re.search(r"m: 100% \(\d+ in error\) on validation", said), said
