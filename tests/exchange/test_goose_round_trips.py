"""A recipe, an agent and a skill behave the same after import, export and import, by `pact conform`'s comparison."""

import json
import zlib

import pytest

from pact.verdicts.paired import compare
from pact_grid.exchange.exporting import ExportChoice, export_agent
from pact_grid.exchange.importing import import_source
from pact_grid.results.history import History
from pact_grid.tap.wire import normalised, wire_diff
from pact_grid.workers.vector_faults import request_faults
from pact_grid.workspaces import open_workspace
from tests.support.agent_files import SOURCES, graded
from tests.support.commands import write
from tests.support.grids import log_of
from tests.support.scripts import calling, tool_results

# With no case that differs, 59 show two cells to be within 0.05 of each other.
INPUTS = [f"case {number}." for number in range(60)]
STOCK = {
    "in_stock": {
        "parameters": {"type": "object", "properties": {"part": {"type": "string"}}},
        "results": [{"arguments": {"part": "chain"}, "result": "3 left"}],
    }
}
CALLS = {
    "in_stock": {"part": "chain"},
    "quote_repair": {"input": "a worn chain"},
    "read_skill": {"name": "tyre-pressure", "file": "reference/widths.md"},
}
FILES = {
    "goose-recipe": ("ticket-desk.yaml", "ticket-desk"),
    "goose-agent": ("proofreader.md", "proofreader"),
    "goose-skill": ("SKILL.md", "tyre-pressure"),
}


def model(request):
    """It calls every tool. Whether it is then right hangs on every byte that it was sent."""
    offered = [tool["function"]["name"] for tool in request.get("tools", ())]
    if offered and not tool_results(request):
        return calling(*((name, CALLS[name]) for name in offered))
    is_right = zlib.adler32(json.dumps(request, sort_keys=True).encode()) % 7 < 4
    return json.dumps({"reply": "yes" if is_right else "no"})


def behaviour(source, root, name, serve):
    """Each case's outcome, and the requests of one."""
    import_source(str(source), root)
    write(root, {"recordings/stock.yaml": {"functions": STOCK}})
    server = serve(model)
    graded(root, name, server, INPUTS, ["contains"])
    one = [each for each in server.requests if "case 7." in str(each) or "case" not in str(each["messages"])]
    distinct = {json.dumps(each, sort_keys=True): each for each in one}.values()
    ordered = sorted(distinct, key=lambda each: (len(each["messages"]), "tools" in each))
    return History(log_of(root)).fold().cells[0].tally, ordered


def differences(first, second):
    changes = (wire_diff(one, other, normalised(other, False)) for one, other in zip(first, second, strict=True))
    return [*request_faults(first, second, ()), *(change["path"] for each in changes for change in each)]


def export_to(folder, root, format):
    file, name = FILES[format]
    result = export_agent(open_workspace(root), format, ExportChoice(name))
    assert result.report.lost == ()
    assert not result.report.allow_loss
    return write(folder, {file: result.text, **result.files}) / file


@pytest.mark.parametrize(
    ("format", "seen", "file", "before", "after"),
    [
        (
            "goose-recipe",
            ["brisk voice", "Answer this ticket:\\ncase 7.", "3 left", "Quote in euros.", "quote_repair reports"],
            "ticket-desk.yaml",
            "default: brisk",
            "default: warm",
        ),
        ("goose-agent", ["Keep {{placeholders}} as they are."], "proofreader.md", "Mend the", "Ignore the"),
        ("goose-skill", ["how hard to pump", "40 mm: 3.5 bar"], "reference/widths.md", "3.5 bar", "9 bar"),
    ],
)
def test_a_round_trip_keeps_the_behaviour_and_a_change_would_show(tmp_path, serve, format, seen, file, before, after):
    source, name = FILES[format]
    tally, requests = behaviour(SOURCES / format / source, tmp_path / "first", name, serve)
    assert [text for text in seen if text not in json.dumps(requests)] == []
    assert len(set(tally.outcomes)) == 2

    again = export_to(tmp_path / "out", tmp_path / "first", format)
    assert "x-team" in again.read_text()
    same, same_requests = behaviour(again, tmp_path / "second", name, serve)
    paired = compare(same, tally)
    assert (paired.cases, paired.better, paired.worse) == (len(INPUTS), 0, 0)
    assert paired.is_equivalent()
    assert differences(requests, same_requests) == []

    changed = tmp_path / "out" / file
    changed.write_text(changed.read_text().replace(before, after))
    other, other_requests = behaviour(again, tmp_path / "third", name, serve)
    assert not compare(other, tally).is_equivalent()
    assert "messages[].content" in differences(requests, other_requests)


@pytest.mark.parametrize("format", FILES)
def test_the_commands_write_all_that_the_second_import_needs(tmp_path, command, format):
    file, name = FILES[format]
    (tmp_path / "out").mkdir()
    assert command("import", SOURCES / format / file, "--dest", "first").code == 0
    for _ in range(2):
        assert command("export", name, "-C", "first", "--to", format, "-o", f"out/{file}").code == 0
    assert command("import", f"out/{file}", "--dest", "second").code == 0
    first, second = (open_workspace(tmp_path / each).workspace for each in ("first", "second"))
    assert (second.agents.keys(), second.skills, second.models) == (first.agents.keys(), first.skills, first.models)


def test_further_files_are_neither_dropped_nor_written_over_a_strangers(tmp_path, command):
    import_source(str(SOURCES / "goose-skill"), tmp_path / "first")
    printed = command("export", "-C", "first", "--to", "goose-skill")
    assert (printed.code, printed.out) == (2, "")
    assert "reference/widths.md" in printed.err
    write(tmp_path, {"out/reference/widths.md": "mine"})
    assert command("export", "-C", "first", "--to", "goose-skill", "-o", "out/SKILL.md").code == 2
    assert [path.read_text() for path in (tmp_path / "out").rglob("*.*")] == ["mine"]
