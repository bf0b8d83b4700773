"""A resume does not mix edited code into a run, and says so before it spends anything."""

from tests.support.commands import workspace
from tests.support.files import write

BROKEN = "def holds(case, answer):\n    return case.input != 'case 1' or 1 / 0\n"
MENDED = "def holds(case, answer):\n    return True\n"
CHECKED = {"checks": [{"metric": "python", "ref": "checks.py:holds"}]}
TOOL = "def look(thing: str) -> str:\n    return thing\n"


def test_a_mended_check_is_refused_and_a_new_run_grades_the_same_answers(tmp_path, serve, command):
    write(workspace(tmp_path, serve().url, 4, suite=CHECKED), {"checks.py": BROKEN})
    assert command("grid", "run").code == 3
    write(tmp_path, {"checks.py": MENDED})

    refused, again = command("grid", "resume"), command("grid", "run", "--json")

    assert refused.code == 2 and "a check of the suite `main` has changed since it began [other-code]" in refused.err
    assert (again.code, again.json["cells"][0]["passed"], again.json["cells"][0]["reused"]) == (0, 4, 4)


def test_an_edited_tool_is_refused_until_the_edit_is_undone(tmp_path, serve, command):
    server, tools = serve(), {"look": {"ref": "shop.py:look", "read_only": True}}
    write(workspace(tmp_path, server.url, 4, agent={"tools": tools}), {"shop.py": TOOL})
    command("grid", "run", "--max-calls", 2)
    write(tmp_path, {"shop.py": TOOL.replace("return thing", "return thing.upper()")})

    refused = command("grid", "resume")

    assert (refused.code, len(server.requests)) == (2, 2) and "the tool `look` has changed" in refused.err
    write(tmp_path, {"shop.py": TOOL})
    assert (command("grid", "resume").code, len(server.requests)) == (0, 4)


def test_a_finished_run_is_still_reported_after_an_edit(tmp_path, serve, command):
    write(workspace(tmp_path, serve().url, 4, suite=CHECKED), {"checks.py": MENDED})
    command("grid", "run")
    write(tmp_path, {"checks.py": BROKEN})

    assert command("grid", "resume").code == 0
