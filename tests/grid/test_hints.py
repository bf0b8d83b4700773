"""A command that a message suggests works from the folder that the user is in."""

import re
import shlex

from pact_grid import api
from pact_grid.submit.submissions import Submission
from tests.support.commands import workspace, write


def hints(text):
    return re.findall(r"`(pact [^`]+)`", text)


def test_an_errors_fix_keeps_the_workspace_the_store_and_the_host(tmp_path, serve, command):
    workspace(tmp_path / "my shop", serve().url)
    write(tmp_path, {"host.yaml": "tools: {}"})
    report = ("-C", "my shop", "report", "--store", "runs", "--host", "host.yaml")

    (hint,) = hints(command(*report).err)

    assert hint == "pact grid run -C 'my shop' --store runs --host host.yaml"
    assert (command(*shlex.split(hint)[1:]).code, command(*report).code) == (0, 0)


def test_the_list_of_runs_keeps_them_and_a_later_command_has_only_its_own(tmp_path, serve, command, monkeypatch):
    sent = Submission(run="r1", address="", store="/", job="", bundle="", root="", requirements=())
    api.Project(workspace(tmp_path / "shop", serve().url)).submissions().keep(sent)

    assert hints(command("grid", "runs", "-C", "shop").out) == [
        "pact grid status -C shop r1",
        "pact grid fetch -C shop r1",
    ]
    monkeypatch.chdir("shop")
    assert hints(command("grid", "runs").out) == ["pact grid status r1", "pact grid fetch r1"]


def test_a_command_in_a_models_answer_is_shown_as_it_was_given(tmp_path, serve, command):
    workspace(tmp_path / "shop", serve(lambda _: "Try `pact check`").url, 1)
    command("grid", "run", "shop")

    shown = command("trace", "-C", "shop").out + command("sql", "-C", "shop", "SELECT output FROM trials").out

    assert set(hints(shown)) == {"pact check"}
