import json
import zipfile

import openpyxl
import pytest
from openpyxl.chart import BarChart, Reference
from openpyxl.styles import Font
from openpyxl.worksheet.table import Table

from pact_grid.workspaces import open_workspace
from tests.support.commands import workspace, write
from tests.support.loading import cases_of
from tests.support.model_server import completion, failure, question

BOOK = "evals/main/cases.xlsx"


def inputs(*texts, **columns):
    return [{"input": text, **columns} for text in texts]


def expected(root):
    return {case.input: case.expected for case in cases_of(open_workspace(root, gradable=False))}


def values(path):
    return [[cell or "" for cell in row] for row in openpyxl.load_workbook(path).active.values]


def test_labels_are_agreement_until_reviewed_and_their_answers_are_reused(tmp_path, serve, command):
    server = serve()
    workspace(tmp_path, server.url, inputs("a", "b"))

    labelled = command("label", "--from", "m", "--json")
    before = command("grid", "run", "--json").cell
    book = openpyxl.load_workbook(tmp_path / BOOK)
    book.active["B2"], book.active["D2"], book.active["D3"] = "corrected", "yes", "x"
    book.save(tmp_path / BOOK)
    after = command("grid", "run", "--json").cell

    assert (labelled.code, labelled.json["suites"][0]["files"]) == (0, [BOOK])
    assert (before["measures"], before["score"], after["measures"], after["score"]) == ("agreement", 1, "accuracy", 0.5)
    assert sum(question(request) in ("a", "b") for request in server.requests) == 2
    assert command("report", labelled.json["run"], "--json").cell["verdict"] == "UNDECIDED"


def test_answers_stay_text_and_read_back_exactly(tmp_path, serve, command):
    texts = ["=1+1", "007", "+1", "@SUM(A1)", "#N/A", "1/2", "TRUE", "1e3", " two\n\nlines ", "'q", "Zoë 🙂", "<b>&"]
    workspace(tmp_path, serve().url, inputs(*texts))

    command("label", "--from", "m")

    cells = [cell for row in openpyxl.load_workbook(tmp_path / BOOK).active["A:B"] for cell in row]
    assert {(cell.data_type, cell.number_format) for cell in cells} == {("s", "@")}
    assert expected(tmp_path) == {text: text for text in texts}


def test_no_answer_of_a_person_and_no_column_is_lost(tmp_path, serve, command):
    table = "Tickets\n\nQuestion;;Gold;;Labelled By;Reviewed;split\n"
    table += "a;1;mine;x;;;test\nb;2;;y;;yes;train\nc;3;fixed;z;old;;test\nd;4;;w;;no;train\n"
    server = serve()
    workspace(tmp_path, server.url, table, suite={"columns": {"input": "question", "expected": "gold"}})

    shown = command("label", "--from", "m").out

    assert values(tmp_path / BOOK) == [
        ["Question", "", "Gold", "", "Labelled By", "Reviewed", "split"],
        ["a", "1", "mine", "x", "", "", "test"],
        ["b", "2", "", "y", "", "yes", "train"],
        ["c", "3", "fixed", "z", "old", "", "test"],
        ["d", "4", "d", "w", "m", "", "train"],
    ]
    assert (len(server.requests), "1 row labelled" in shown) == (1, True)
    assert (tmp_path / "evals/main/.originals/1-cases.csv").read_text() == table


def test_a_workbook_keeps_its_other_sheets_and_its_title(tmp_path, serve, command):
    workspace(tmp_path, serve().url)
    (tmp_path / "evals/main/cases.csv").unlink()
    book = openpyxl.Workbook()
    book.active.append(["Notes for the team"])
    for row in (["March"], [], ["input", "price"], ["a", 1.5]):
        (book["cases"] if "cases" in book else book.create_sheet("cases")).append(row)
    book.save(tmp_path / BOOK)

    command("label", "--from", "m")

    notes, cases = (list(sheet.values) for sheet in openpyxl.load_workbook(tmp_path / BOOK))
    assert (notes, cases[0][0], cases[3]) == ([("Notes for the team",)], "March", ("a", 1.5, "a", "m", None))


def parts_in(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def calculated_workbook(root, url):
    """A suite in a workbook as a spreadsheet program leaves it: its formulas have their results beside them."""
    workspace(root, url)
    (root / "evals/main/cases.csv").unlink()
    book = openpyxl.Workbook()
    for row in (["input", "expected", "price"], ['="or"&"der"', None, "=6*7"], ["b", '=T("")', 3]):
        book.active.append(row)
    book.active["B2"].font = Font(bold=True)
    book.active.add_table(Table(displayName="Cases", ref="A1:C3"))
    (chart := BarChart()).add_data(Reference(book.active, min_col=3, min_row=2, max_row=3))
    book.create_sheet("totals").add_chart(chart)
    book["totals"]["A1"] = "=SUM(Sheet!C2:C3)"
    book.save(root / BOOK)
    parts = parts_in(root / BOOK) | {"customXml/item1.xml": b"<ours/>"}
    sheet = parts["xl/worksheets/sheet1.xml"].replace(b'<c r="A2"', b'<c r="A2" t="str"')
    sheet = sheet.replace(b'"der"</f><v />', b'"der"</f><v>order</v>').replace(b"6*7</f><v />", b"6*7</f><v>42</v>")
    with zipfile.ZipFile(root / BOOK, "w") as archive:
        for name, content in (parts | {"xl/worksheets/sheet1.xml": sheet}).items():
            archive.writestr(name, content)


@pytest.mark.parametrize("file", [BOOK, "out.xlsx"])
def test_a_workbook_keeps_its_formulas_their_results_and_every_other_part(tmp_path, serve, command, file):
    calculated_workbook(tmp_path, serve().url)
    before = parts_in(tmp_path / BOOK)

    result = command("label", "--from", "m", "--json", *([] if file == BOOK else ["-o", file]))

    after, sheet = parts_in(tmp_path / file), openpyxl.load_workbook(tmp_path / file).active
    assert values(tmp_path / file)[1:] == [['="or"&"der"', "order", "=6*7", "m", ""], ["b", '=T("")', 3, "", ""]]
    assert [cell.value for cell in openpyxl.load_workbook(tmp_path / file, data_only=True).active[2][::2]] == [
        "order",
        42,
        None,
    ]
    assert (sheet["B2"].font.bold, sheet["B2"].number_format) == (True, "@")
    assert (sheet.tables["Cases"].ref, sheet.tables["Cases"].column_names[3:]) == ("A1:E3", ["labelled_by", "reviewed"])
    edited = {"xl/worksheets/sheet1.xml", "xl/tables/table1.xml", "xl/styles.xml", "xl/workbook.xml"}
    assert {name: part for name, part in after.items() if name not in edited} == {
        name: part for name, part in before.items() if name not in edited
    }
    assert result.json["suites"][0]["left"] == {"its cell holds a formula or is merged, and is never overwritten": 1}


def test_an_answer_that_is_no_label_leaves_its_row_empty(tmp_path, serve, command):
    replies = {"cut": completion("12", "length"), "empty": "", "words": "no idea", "bell": "1\a", "good": "12"}
    replies["refused"] = failure(400)
    workspace(tmp_path, serve(lambda r: replies[question(r)]).url, inputs(*replies), suite={"checks": ["number"]})

    result = command("label", "--from", "m", "--json")

    assert (result.code, len(result.json["suites"][0]["left"])) == (3, 5)
    assert expected(tmp_path) == dict.fromkeys(replies, "") | {"good": "12"}


def test_a_budget_stops_it_and_the_same_command_goes_on(tmp_path, serve, command):
    server = serve()
    workspace(tmp_path, server.url, inputs(*"abcde"))

    first = command("label", "--from", "m", "--max-calls", 2)
    partly = sum(map(bool, expected(tmp_path).values()))
    run = command("label", "--from", "m", "--json")

    assert (first.code, partly, run.code, len(server.requests)) == (3, 2, 0, 5)
    assert expected(tmp_path) == {text: text for text in "abcde"}
    assert "No row needs" in command("label", "--from", "m").out


def test_what_a_person_writes_while_the_model_answers_is_kept(tmp_path, serve, command):
    def editing(request):
        write(tmp_path, {"evals/main/cases.csv": "input,expected\nb,mine\na,\n"})
        return question(request)

    workspace(tmp_path, serve(editing).url, inputs("a", "b"))

    command("label", "--from", "m")

    assert expected(tmp_path) == {"b": "mine", "a": "a"}


@pytest.mark.parametrize("file", ["evals/main/suite.yaml", "evals/main.yaml"])
def test_cases_inside_the_suite_move_to_a_workbook(tmp_path, serve, command, file):
    workspace(tmp_path, serve().url)
    for path in (tmp_path / "evals/main").iterdir():
        path.unlink()
    (tmp_path / "evals/main").rmdir()
    write(tmp_path, {file: "# Ours\ncases:\n  - input: '007'\n  - input: [hi, bye]\n# The bar\nmin_score: 0.5\n"})

    assert command("label", "--from", "m").code == 0
    assert expected(tmp_path) == {"007": "007", "user: hi\nuser: bye": "bye"}
    assert (tmp_path / "evals/main/suite.yaml").read_text() == "# Ours\n# The bar\nmin_score: 0.5\n"


def test_rows_that_a_spreadsheet_would_alter_become_json_lines(tmp_path, serve, command):
    workspace(tmp_path, serve(lambda _: "ok").url)
    (tmp_path / "evals/main/cases.csv").unlink()
    write(tmp_path, {"evals/main/cases.json": json.dumps(inputs("a\r\nb", "x" * 40_000))})

    assert command("label", "--from", "m", "--json").json["suites"][0]["files"] == ["evals/main/cases.jsonl"]
    assert expected(tmp_path) == {"a\r\nb": "ok", "x" * 40_000: "ok"}


def test_another_file_can_take_the_labels_and_is_never_overwritten(tmp_path, serve, command):
    workspace(tmp_path, serve().url, inputs("a"))

    codes = [command("label", "--from", "m", "-o", "out.xlsx").code for _ in range(2)]

    assert (codes, values(tmp_path / "out.xlsx")[1], expected(tmp_path)) == ([0, 2], ["a", "a", "m", ""], {"a": ""})
