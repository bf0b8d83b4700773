import io
import json
import tracemalloc
import zipfile
from datetime import date

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
import yaml

from pact.loader.tables import Table
from tests.support.loading import BASE, cases_of, faults, loaded

PAIRS = [("Café; £5, now", "007"), ('Say "hi"\nthen | go', "1.10"), ("plain", "true")]
ROWS = [{"input": text, "expected": expected} for text, expected in PAIRS]
CSV = 'input,expected\n"Café; £5, now",007\n"Say ""hi""\nthen | go",1.10\nplain,true\n'


def separated(sign):
    return CSV.replace(",e", f"{sign}e").replace('",', f'"{sign}').replace(",t", f"{sign}t")


def workbook(edit=lambda book: None, **sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    edit(book)
    book.save(file)
    return file.getvalue()


def parquet(rows):
    file = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), file)
    return file.getvalue()


def suite(name, content, **columns):
    return BASE | {"evals/main/suite.yaml": {"columns": columns}, f"evals/main/cases{name}": content}


def pairs(root, name, content, **columns):
    return [(case.input, case.expected) for case in cases_of(loaded(root, suite(name, content, **columns)))]


HEADER = ("input", "expected")
SAVED = {
    "clean": (".csv", CSV),
    "byte-order mark": (".csv", CSV.encode("utf-8-sig")),
    "Windows line ends": (".CSV", CSV.replace("\n", "\r\n")),
    "old Mac line ends": (".csv", CSV.replace("\n", "\r")),
    "semicolons": (".csv", separated(";")),
    "bars": (".csv", separated("|")),
    "a space after commas": (".csv", separated(", ")),
    "Excel's separator line": (".csv", "sep=;\n" + separated(";")),
    "tabs": (".tsv", separated("\t")),
    "UTF-16": (".csv", separated("\t").encode("utf-16")),
    "a title": (".csv", "Input\nCases, March, v2\n\n" + separated(";")),
    "empty rows": (".csv", "\n,\n" + CSV.replace("plain", " ,\n\nplain") + ",,\n"),
    "another case and spaces": (".csv", CSV.replace("input,expected", "INPUT ,Expected ,,")),
    "a repeated header": (".csv", CSV.replace("plain", "input,expected\nplain")),
    "JSON lines": (".jsonl", "\ufeff" + "\r\n\r\n".join(map(json.dumps, ROWS)).replace('"1.10"', "1.10")),
    "JSON": (".json", json.dumps(ROWS, indent="\t").replace('"1.10"', "1.10").replace('"true"', "true")),
    "YAML": (".yaml", yaml.safe_dump(ROWS)),
    "Parquet": (".parquet", parquet(ROWS)),
    "Excel": (".xlsx", workbook(Notes=[["Read me"]], Cases=[["Our cases"], [], ["Input", "Expected"], [], *PAIRS])),
    "Excel with a list of labels": (".xlsx", workbook(Labels=[["Expected", "Team"], ["b", "c"]], A=[HEADER, *PAIRS])),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_table_gives_the_same_cases_however_it_was_saved(tmp_path, form):
    assert pairs(tmp_path, *SAVED[form]) == PAIRS


def test_a_code_page_is_never_guessed_and_can_be_named(tmp_path):
    content = "input,expected\na,b\nГде карта,card\n".encode("cp1251")

    (fault,) = faults(tmp_path, suite(".csv", content))

    assert (fault.place.line, fault.rule) == (3, "encoding")
    assert "columns: {encoding:" in fault.fix
    assert pairs(tmp_path, ".csv", content, encoding="cp1251")[1] == ("Где карта", "card")


REFUSED = {
    "an unquoted comma": (".csv", "input,expected\na,b\nhello, you,c\n", 3, "ragged-row"),
    "an unclosed quote": (".csv", 'input,expected\n"a,b\nc,d\n', 2, "syntax"),
    "a column twice": (".csv", "input,expected,expected\na,b,c\n", 1, "duplicate-key"),
    "a column in two cases": (".csv", "Input,INPUT,expected\na,b,c\n", 2, "duplicate-key"),
    "a header sorted down": (".csv", "a,b\ninput,expected\nz,d\n", 1, "row-above-header"),
    "a footer": (".csv", "input,expected\na,b\n\nTotal: 1\n", 4, "ungradable-case"),
    "UTF-16 with no mark": (".csv", "input,expected\na,b\n".encode("utf-16-le"), 2, "encoding"),
    "a torn line": (".jsonl", '{"input": "a", "expected": "b"}\n{"input": "c', 2, "syntax"),
    "a key twice": (".jsonl", '{"input": "a", "expected": "b", "expected": "c"}', 1, "duplicate-key"),
    "NaN": (".jsonl", '{"input": "a", "expected": NaN}', 1, "ungradable-case"),
    "half a character": (".jsonl", '{"input": "\\ud83d", "expected": "b"}', 1, "encoding"),
    "deep JSON": (".jsonl", "[" * 100_000, 1, "too-large"),
    "a torn list": (".json", '[\n{"input": "a", "expected": "b"},\n{"input":\n "c', 4, "syntax"),
    "two lists": (".json", '[{"input": "a", "expected": "b"}]\n[]', 2, "syntax"),
    "CSV called xlsx": (".xlsx", CSV, None, "syntax"),
    "CSV called Parquet": (".parquet", CSV, None, "syntax"),
    "bytes in Parquet": (".parquet", parquet([{"input": b"\xff", "expected": "b"}]), 1, "encoding"),
    "an image in Parquet": (".parquet", parquet([ROWS[0] | {"media": {"bytes": b"x"}}]), 1, "encoding"),
    "half a character in a result": (".jsonl", json.dumps(ROWS[0] | {"tool_results": {"a": "\ud83d"}}), 1, "encoding"),
    "a failed formula": (".xlsx", workbook(A=[HEADER, ["a", "#N/A"]]), 2, "cell-error"),
    "a formula never worked out": (".xlsx", workbook(A=[HEADER, ["a", "=1+1"]]), 2, "ungradable-case"),
    "two sheets of cases": (".xlsx", workbook(A=[HEADER, *PAIRS], B=[HEADER, *PAIRS]), None, "ambiguous-sheet"),
}


def test_bytes_in_a_template_are_refused(tmp_path):
    (fault,) = faults(tmp_path, suite(".parquet", parquet([{"q": b"x", "expected": "b"}]), input="Q: {{ q }}"))

    assert (fault.place.line, fault.rule) == (1, "encoding")


@pytest.mark.parametrize("form", REFUSED)
def test_a_table_that_could_be_misread_is_refused_at_its_line(tmp_path, form):
    name, content, line, rule = REFUSED[form]

    (fault,) = faults(tmp_path, suite(name, content))

    assert (fault.place.file, fault.place.line, fault.rule) == (f"evals/main/cases{name}", line, rule)


def test_a_workbook_in_which_no_sheet_has_the_input_is_told_to_name_its_columns(tmp_path):
    book = workbook(Tickets=[["Message", "Queue"], *PAIRS], Notes=[["Exported in March"]])

    (fault,) = faults(tmp_path, suite(".xlsx", book))

    assert fault.rule == "missing-column" and "`Tickets` has `Message`, `Queue`" in fault.cause
    assert "columns: {input: NAME, expected: NAME}" in fault.fix
    assert pairs(tmp_path, ".xlsx", book, input="Message", expected="Queue") == PAIRS


def test_a_sheet_can_be_named(tmp_path):
    book = workbook(Old=[HEADER, ["a", "b"]], March=[HEADER, *PAIRS])

    assert pairs(tmp_path, ".xlsx", book, sheet="march") == PAIRS
    assert faults(tmp_path, suite(".xlsx", book, sheet="Marc"))[0].fix == "did you mean `March`?"


def test_cells_of_a_workbook_read_as_they_were_typed(tmp_path):
    def formats(book):
        book["A"]["B2"].number_format, book["A"]["B3"].number_format = "000", "0%"

    values = [7, 0.07, 18.0, 0.1 + 0.2, True, date(2024, 1, 2)]
    book = workbook(formats, A=[HEADER, *(["q", value] for value in values)])

    assert [cell for _, cell in pairs(tmp_path, ".xlsx", book)] == ["007", "7%", "18", "0.3", "true", "2024-01-02"]


def test_the_input_can_be_a_template_over_columns(tmp_path):
    table = "Tickets\nSubject;Ticket body;Queue\nLate;{{ Subject }} card;cards\n"

    found = pairs(tmp_path, ".csv", table, input="{{subject}}: {{ Ticket body }}\n", expected="queue")

    assert found == [("Late: {{ Subject }} card", "cards")]
    assert "no column `Body`" in faults(tmp_path, suite(".csv", table, input="{{ Body }}"))[0].cause


def test_a_column_that_means_something_else_can_be_switched_off(tmp_path):
    assert pairs(tmp_path, ".csv", "input,expected,split\na,b,50/50\n", split=None) == [("a", "b")]


def test_a_new_row_moves_no_id_and_no_other_case_in_the_order(tmp_path):
    def order(numbers):
        cases = loaded(tmp_path, suite(".csv", [{"input": f"q{n % 15}", "expected": "a"} for n in numbers])).cases
        return [json.loads(cases["main"][position])["id"] for position in range(len(numbers))]

    before, after = order(range(20)), order([14, *range(20)])

    assert len(set(before)) == 20
    assert [name for name in after if name in before] == before


def test_only_the_test_split_is_scored(tmp_path):
    cases = loaded(tmp_path, suite(".csv", "input,expected,split\na,b,Train\nc,d,dev\ne,f,test\n")).cases["main"]

    assert (cases.total, len(cases), json.loads(cases[0])["input"]) == (3, 1, "e")


@pytest.mark.parametrize("extension", [".csv", ".jsonl", ".json"])
def test_a_large_table_is_never_held_in_memory(tmp_path, extension):
    rows = [{"input": f"{number} " + "é" * 2000} for number in range(2000)]
    texts = {
        ".csv": "input\n" + "\n".join(row["input"] for row in rows),
        ".jsonl": "\n".join(map(json.dumps, rows)),
        ".json": json.dumps(rows, indent=1),
    }
    (path := tmp_path / f"cases{extension}").write_text(texts[extension], encoding="utf-8")

    tracemalloc.start()
    same = [row == rows[number] for number, (_, row) in enumerate(Table(path, path.name))]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert same == [True] * 2000
    assert peak < 2**20


def test_a_file_over_the_limit_is_refused_unread(tmp_path):
    loaded(tmp_path, suite(".csv", CSV))
    with (tmp_path / "evals/main/cases.csv").open("r+b") as file:
        file.truncate(2**32 + 1)

    assert [fault.rule for fault in faults(tmp_path, {})] == ["too-large"]


def test_a_workbook_is_measured_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr("pact.loader.spreadsheets.MAX_UNPACKED_BYTES", 2**20)
    file = io.BytesIO(workbook(A=[HEADER, *PAIRS]))
    with zipfile.ZipFile(file, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("padding", bytes(2**21))

    assert [fault.rule for fault in faults(tmp_path, suite(".xlsx", file.getvalue()))] == ["too-large"]


def test_parquets_narrow_floats_nanoseconds_and_empty_rows_are_read_as_they_are_shown(tmp_path):
    columns = {
        "input": pyarrow.array([{"sizes": [0.3]}, None], pyarrow.struct({"sizes": pyarrow.list_(pyarrow.float32())})),
        "expected": pyarrow.array([0.1, None], pyarrow.float32()),
        "logged": pyarrow.array([1, None], pyarrow.timestamp("ns", "UTC")),
    }
    pyarrow.parquet.write_table(pyarrow.table(columns), file := io.BytesIO())

    cases = cases_of(loaded(tmp_path, suite(".parquet", file.getvalue(), input="input.sizes[0]")))

    assert [(case.input, case.expected) for case in cases] == [("0.3", "0.1")]
