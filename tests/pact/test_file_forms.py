"""Gzip, wrapped lists, nested fields, printed lists, and CSV or TSV that departs from the usual."""

import gzip
import json

import pytest

from tests.pact.test_tables import PAIRS, ROWS, SAVED, parquet
from tests.support.loading import cases_of, faults, loaded
from tests.support.suites import status_of, suite_files


def pairs(root, name, content, **columns):
    return [(case.input, case.expected) for case in cases_of(loaded(root, suite_files(name, content, **columns)))]


def fault(root, name, content, **settings):
    return faults(root, suite_files(name, content, **settings))[0]


@pytest.mark.parametrize("form", ["clean", "tabs", "UTF-16", "JSON lines", "JSON", "YAML", "Parquet", "Excel"])
def test_a_gzipped_table_is_read_as_what_it_holds(tmp_path, form):
    name, content = SAVED[form]
    packed = gzip.compress(content.encode() if isinstance(content, str) else content)

    assert pairs(tmp_path, f"{name}.gz", packed) == PAIRS


PACKED = gzip.compress(b"input,expected\na,b\n" * 50)


@pytest.mark.parametrize("content", [PACKED[:-9], PACKED[:12] + bytes(9) + PACKED[21:], b"input,expected\na,b\n"])
def test_a_gzip_file_that_is_not_whole_is_refused(tmp_path, content):
    assert "no whole gzip file" in fault(tmp_path, ".csv.gz", content).cause


def test_a_gzipped_file_is_measured_unpacked(tmp_path):
    assert fault(tmp_path, ".yaml.gz", gzip.compress(bytes(2**20)) * 33).rule == "too-large"


def test_a_gzipped_file_beside_the_workspace_is_no_field_of_it(tmp_path):
    files = suite_files(".json", ROWS) | {"models.json.gz": gzip.compress(b"[]")}

    assert loaded(tmp_path, files).strays == ("models.json.gz",)


WRAPPED = {
    "its one list": {"note": "x", "tags": ["a"], "examples": ROWS, "version": 1.5},
    "the list that has inputs": {"authors": [{"name": "Ann"}], "data": {"items": ROWS}},
    "conversations of its own": {"input": ROWS},
    "a number at the end of the reader's window": {"pad": "x" * (2**16 - 19), "n": 123456, "rows": ROWS},
    "an object a line": "\n".join(map(json.dumps, ROWS)),
}


@pytest.mark.parametrize("form", WRAPPED)
def test_the_rows_are_found_inside_a_json_object(tmp_path, form):
    content = WRAPPED[form]

    assert pairs(tmp_path, ".json", content if isinstance(content, str) else json.dumps(content)) == PAIRS


def test_of_several_lists_of_rows_one_must_be_named(tmp_path):
    content = json.dumps({"train": [{"input": "a", "expected": "b"}], "held": {"test": ROWS}})

    assert "`train`, `held.test`" in fault(tmp_path, ".json", content).cause
    assert pairs(tmp_path, ".json", content, rows_at="held.test") == PAIRS
    assert fault(tmp_path, ".json", content, rows_at="trains").fix == "did you mean `train`?"


def test_an_object_that_is_a_case_is_not_taken_for_a_wrapper(tmp_path):
    case = {"history": [{"input": "old", "expected": "older"}], "input": "new", "expected": "newer"}

    assert pairs(tmp_path, "/01-one.json", json.dumps(case)) == [("new", "newer")]


NESTED = '{"q": {"Stem": "Why?", "tags": ["a", "b"]}, "a": [{"n": 1.10}, {"n": 7}], "x.y": "dot", "x": {"y": "path"}}'


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("q.stem", "Why?"),
        ("q.tags.1", "b"),
        ("a[0].n", "1.10"),
        ("a[-1].n", "7"),
        ("{{ q.tags[0] }}-{{ a.1.n }}", "a-7"),
        ("{{ a[*].n }}", "[1.1, 7]"),
        ("x.y", "dot"),
        ("x[y]", "path"),
    ],
)
@pytest.mark.parametrize("name", [".jsonl", ".yaml"])
def test_a_path_reaches_into_a_column(tmp_path, name, path, value):
    content = NESTED if name == ".jsonl" else f"- {NESTED}"

    assert pairs(tmp_path, name, content, input="q.Stem", expected=path) == [("Why?", value)]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (".yaml", "- {input: q, a: {text: [007]}}"),
        (".parquet", parquet([{"input": "q", "a": {"text": ["007"]}}])),
        (".csv", 'input,a\nq,"{""text"": [""007""]}"'),
        (".csv", """input,a\nq,"{'text': array(['007'], dtype=object), 'at': array([3], dtype=int32)}" """.strip()),
    ],
)
def test_a_nested_value_stays_as_typed_in_any_format(tmp_path, name, content):
    assert pairs(tmp_path, name, content, expected="a.text[0]") == [("q", "007")]


@pytest.mark.parametrize(("path", "cause"), [("q.stme", "`Stem`, `tags`"), ("a[2].n", "a list of 2"), ("z.y", "only")])
def test_a_path_that_leads_nowhere_is_refused_with_what_is_there(tmp_path, path, cause):
    found = fault(tmp_path, ".jsonl", NESTED, input="q.stem", expected="x.y", split=path)

    assert (found.place.line, found.rule) == (1, "missing-column")
    assert cause in found.cause


def in_a_cell(text, column="expected"):
    return f'input,{column}\nq,"' + text.replace('"', '""') + '"\n'


@pytest.mark.parametrize(
    ("cell", "entries"),
    [
        ("""['red', "it's", 'a\\'b"\\n']""", ["red", "it's", "a'b\"\n"]),
        ("['red' 'dark blue'\n 'x']", ["red", "dark blue", "x"]),
        ('["it\'s" "he\'d"]', ["it's", "he'd"]),
        ("array(['red', 'blue'], dtype='<U4')", ["red", "blue"]),
        ("[np.str_('red'), np.str_('blue')]", ["red", "blue"]),
        ("[ 1 20]", ["1", "20"]),
        ("[1.  2.5]", ["1", "2.5"]),
        ("[np.int64(1), np.int64(2)]", ["1", "2"]),
        ("('red', 'blue')", ["red", "blue"]),
        ("{'red', 'blue'}", ["red", "blue"]),
    ],
)
def test_a_list_as_python_prints_it_is_that_list(tmp_path, cell, entries):
    (case,) = cases_of(loaded(tmp_path, suite_files(".csv", in_a_cell(cell), ["one_of"])))

    assert json.loads(case.expected) == entries


@pytest.mark.parametrize(
    "cell", ["['a' 'b' ... 'y' 'z']", "['a', 'b' 'c']", "['a', open('b')]", "['it's', 'b']", "[‘a’]"]
)
def test_a_printed_list_that_cannot_be_read_whole_is_refused(tmp_path, cell):
    found = fault(tmp_path, ".csv", in_a_cell(cell), checks=["one_of"])

    assert (found.place.line, found.rule) == (2, "syntax")


def test_a_printed_list_is_read_in_every_column_that_holds_a_list(tmp_path):
    table = in_a_cell("[{'name': 'pay', 'arguments': {'sum': 5, 'now': True, 'to': None}}]", "expected_tools")

    (case,) = cases_of(loaded(tmp_path, suite_files(".csv", table, ["tool_called"])))

    assert case.fields["expected_tools"] == [{"name": "pay", "arguments": {"sum": 5, "now": True, "to": None}}]


def test_a_printed_list_is_one_answer_only_where_the_suite_says_so(tmp_path):
    table = in_a_cell("['a', 'b']")

    assert fault(tmp_path, ".csv", table).rule == "wrong-type"
    assert pairs(tmp_path, ".csv", table, expected="{{ expected }}") == [("q", "['a', 'b']")]


@pytest.mark.parametrize(
    ("check", "answers", "marks"),
    [
        ("equals", ["red", "Blue.", "green"], ["passed", "passed", "failed"]),
        ("contains", ["It is blue", "It is green"], ["passed", "failed"]),
        ("not_contains", ["It is blue", "It is green"], ["failed", "passed"]),
        ("regex", ["blue", "green"], ["passed", "failed"]),
    ],
)
def test_any_of_a_cases_right_answers_counts(tmp_path, check, answers, marks):
    table = in_a_cell("['red' 'blue']", "colours")
    workspace = loaded(tmp_path, suite_files(".csv", table, [check], right_answers="colours"))
    (case,) = cases_of(workspace)

    assert [status_of(workspace.checks("main"), case, answer) for answer in answers] == marks


def test_a_column_called_expected_may_hold_the_right_answers(tmp_path):
    assert pairs(tmp_path, ".csv", in_a_cell("['a', 'b']"), right_answers="expected") == [("q", "a")]


def test_each_right_answer_must_suit_the_check(tmp_path):
    found = fault(tmp_path, ".jsonl", [{"input": "q", "right_answers": [4, "four"]}], checks=["number"])

    assert '"four"' in found.cause


STRAY = {
    "two that meet": ('"Best, says Ann\ta\nplain\tb\nonly 12"\tc\n', ['"Best, says Ann', "plain", 'only 12"']),
    "within a row": ('"Open\ta 12"\n', ['"Open']),
    "a quoted start": ('"Best" kettle\ta\n', ['"Best" kettle']),
    "one alone": ('"Best\ta\nplain\tb\n', ['"Best', "plain"]),
}


@pytest.mark.parametrize("form", STRAY)
def test_stray_quotes_in_tsv_are_refused_until_the_suite_calls_them_text(tmp_path, form):
    table, inputs = "input\texpected\n" + STRAY[form][0], STRAY[form][1]

    found = fault(tmp_path, ".tsv", table)

    assert (found.place.line, "quotes: false" in found.fix) == (2, True)
    assert [text for text, _ in pairs(tmp_path, ".tsv", table, quotes=False)] == inputs


def test_a_quoted_value_that_looks_like_rows_can_be_vouched_for(tmp_path):
    assert pairs(tmp_path, ".tsv", 'input\texpected\nq\t"if x:\n\tgo"\n', quotes=True) == [("q", "if x:\n\tgo")]


@pytest.mark.parametrize(
    "content", ["a;x,b\nc,d\n", "a;x, b\nc, d\n", "a;x\tb\nc\td\n", "input,expected\na;x,b\nc,d\n"]
)
def test_the_suite_can_give_the_header_that_a_file_lacks(tmp_path, content):
    assert pairs(tmp_path, ".csv", content, header=["input", "expected"]) == [("a;x", "b"), ("c", "d")]
