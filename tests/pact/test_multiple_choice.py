import pytest

from pact.evals.cases import Case
from pact.evals.check import build_check
from pact.ir.suite import CheckUse
from tests.support.loading import cases_of, faults, loaded
from tests.support.suites import status_of, suite_files

TEXTS = ["slate", "zinc", "oak"]
LETTERED = dict(zip("ABC", TEXTS, strict=True))
SHOWN = "A. slate\nB. zinc\nC. oak"


def rows(*answers, choices=TEXTS):
    return [{"input": "Metal?", "choices": choices, "expected": answer} for answer in answers]


def letters(root, content, **columns):
    return [case.expected for case in cases_of(loaded(root, suite_files(".jsonl", content, **columns)))]


@pytest.mark.parametrize(
    ("choices", "answer"),
    [
        (TEXTS, "B"),
        (TEXTS, "(b)"),
        (TEXTS, "Zinc"),
        (TEXTS, ["B"]),
        (["A)slate", "B) zinc", "(C) oak", "(D)"], "B) zinc"),
        (LETTERED, "B"),
        ([{"label": label, "text": text} for label, text in LETTERED.items()], "B"),
        ({"label": ["1", "2", "3"], "text": TEXTS}, 2),
        ("['slate' 'zinc' 'oak']", "B"),
    ],
)
def test_choices_are_shown_with_letters_however_they_are_written(tmp_path, choices, answer):
    (case,) = cases_of(loaded(tmp_path, suite_files(".jsonl", rows(answer, choices=choices))))

    assert (case.input, case.expected, case.fields) == (f"Metal?\n\n{SHOWN}", "B", {"choices": LETTERED})


def test_choices_may_have_a_column_each_and_a_place_in_a_template(tmp_path):
    table = "q,one,two,three,four,expected\nMetal?,slate,zinc,oak,,two\n"
    columns = {"input": "{{ choices }}\n{{ q }}", "choices": ["one", "two", "three", "four"]}

    (case,) = cases_of(loaded(tmp_path, suite_files(".csv", table, **columns)))

    assert (case.input, case.expected) == (f"{SHOWN}\nMetal?", "B")


def test_choices_follow_the_last_question_of_a_conversation(tmp_path):
    row = {"turns": ["Hello", {"assistant": "Hi"}, "Metal?"], "choices": TEXTS, "expected": "B"}

    (case,) = cases_of(loaded(tmp_path, suite_files(".jsonl", [row])))

    assert case.fields["turns"][-1]["content"] == f"Metal?\n\n{SHOWN}"


def test_scored_choices_give_the_answer_and_do_not_keep_it_first(tmp_path):
    scored = [{"input": "Even?", "choices": {f"{n}0": 1, f"{n}1": 0, f"{n}3": 0}} for n in range(1, 21)]

    cases = cases_of(loaded(tmp_path, suite_files(".jsonl", scored)))

    assert [case.fields["choices"][case.expected] for case in cases] == [f"{n}0" for n in range(1, 21)]
    assert {case.expected for case in cases} == {"A", "B", "C"}


@pytest.mark.parametrize(
    ("content", "columns", "expected"),
    [
        (rows(1, 2, 0), {}, "BCA"),
        (rows("1.0", "2E+00", 3), {}, "ABC"),
        (rows(1, 2), {"answer_as": "index_from_0"}, "BC"),
        (rows(1, 2), {"answer_as": "index_from_1"}, "AB"),
        (rows("A", "oak", "B"), {}, "ACB"),
        (rows(2, 0, choices=[2, 7, 1]), {}, "CA"),
        (rows(2, 7, choices=[2, 7, 1]), {}, "AB"),
        (rows("A", "C", choices=["B", "A", "O"]), {}, "AC"),
    ],
)
def test_the_whole_file_settles_what_its_answers_mean(tmp_path, content, columns, expected):
    assert letters(tmp_path, content, **columns) == list(expected)


@pytest.mark.parametrize(
    ("content", "line", "rule"),
    [
        (rows(1, 2), 1, "ambiguous-choice"),
        (rows("A", choices=["B", "A", "O"]), 1, "ambiguous-choice"),
        (rows(0, 1, 3), 3, "unknown-choice"),
        (rows("A", 0), 2, "unknown-choice"),
        (rows(-1), 1, "unknown-choice"),
        (rows("D"), 1, "unknown-choice"),
        (rows(["A", "B"]), 1, "wrong-type"),
        (rows("A", choices=[{"message": "hi"}]), 1, "wrong-type"),
    ],
)
def test_an_answer_that_names_no_one_choice_is_refused(tmp_path, content, line, rule):
    (fault,) = faults(tmp_path, suite_files(".jsonl", content))

    assert (fault.place.line, fault.rule) == (line, rule)


def test_a_column_of_choices_that_is_switched_off_or_read_in_parts_changes_nothing(tmp_path):
    assert letters(tmp_path, rows(1), choices=None) == ["1"]
    assert letters(tmp_path, rows("oak"), input="{{ choices[0] }} or {{ choices[2] }}?") == ["oak"]


@pytest.mark.parametrize(("choices", "shown", "expected"), [(TEXTS, SHOWN, "A"), ("0 or 1", "0 or 1", "0")])
def test_a_template_places_choices_that_the_suite_does_not_name(tmp_path, choices, shown, expected):
    files = suite_files(".jsonl", rows(0, choices=choices), input="{{ choices }}\n{{ input }}")

    assert [(case.input, case.expected) for case in cases_of(loaded(tmp_path, files))] == [
        (f"{shown}\nMetal?", expected)
    ]


@pytest.mark.parametrize(
    ("cells", "template"),
    [({"options": TEXTS}, "input"), ({"choices": TEXTS}, "{{ choices[0] }}"), (LETTERED | {"D": "tin"}, "{{ A }}")],
)
def test_a_place_among_choices_that_are_not_read_as_such_is_refused(tmp_path, cells, template):
    files = suite_files(".jsonl", [{"input": "Metal?", "expected": 1} | cells], input=template)

    assert [fault.rule for fault in faults(tmp_path, files)] == ["ambiguous-choice"]


def test_a_check_that_reads_the_column_gets_it_as_it_is(tmp_path):
    check = {"metric": "python", "ref": "own.py:mark", "reads": ["choices"]}
    files = suite_files(".jsonl", rows(1), [check]) | {"own.py": "def mark(case, answer): return True"}

    (case,) = cases_of(loaded(tmp_path, files))

    assert (case.input, case.expected, case.fields) == ("Metal?", "1", {"choices": '["slate", "zinc", "oak"]'})


def test_a_row_that_lacks_the_choices_which_the_suite_names_is_refused(tmp_path):
    table = "input,A,B,expected\nMetal?,zinc,oak,0\nTotal,,,0\n"

    (fault,) = faults(tmp_path, suite_files(".csv", table, choices=["A", "B"]))

    assert (fault.place.line, fault.cause) == (3, "the row has no choices")


def status(metric, answer, choices=LETTERED):
    return status_of([build_check(CheckUse(metric=metric))], Case("", "", "", "B", "", {"choices": choices}), answer)


RIGHT = ["B", "b", "(B)", "**B**.", "Zinc.", "B. zinc", "(B) Zinc", "B: it conducts", "Option B", "The answer is B."]
RIGHT += ["A is a rock.\nAnswer: B", r"so \boxed{\text{B}}", "B\nIt conducts.", "The answer is zinc, because it bends"]
RIGHT += ["Oak is wood.\n\nB", "**Answer:** B) zinc", "答案是B。"]
RIGHT += ["I choose B", "B is correct.", "Zinc (B)", "**B. zinc**", '{"answer":"B"}', "<answer>B</answer>", '"B"']
RIGHT += ["A is wrong. Option B is the right answer, as it bends.", "I'd go with zinc.", "Zinc. It conducts."]
RIGHT += ["Answer: B\nThis answer is based on physics.", "B. zinc. Unlike oak, it does not burn."]
RIGHT += ["I pick B.\nThese are wrong:\nC. oak", "Slate is a rock, and oak is wood.\nB. zinc"]
WRONG = ["A", "oak", "1", "2", "", "A. zinc", "B. oak", "C. oak", "Not B. The answer is C.", "A good guess: oak"]
WRONG += ["Answer: B\nFinal answer: C"]
WRONG += ["I choose C.\nThe runner-up:\nB. zinc", "C is correct.\nB. zinc", "Oak (B)", '{"answer": "C", "not": "B"}']
WRONG += ["I would not choose B", "The answer is B. oak"]
WRONG += ["<answer>C</answer>\nB. zinc", "Answer: B\nFinal answer: none of them"]
UNCLEAR = ["B or C", "not zinc", "zinc, oak", SHOWN, "The answer is B. Wait, C.", "The wrong answer is B", "B\nNo, C"]
UNCLEAR += ["We can rule out:\nB. zinc", "It must be oak.\nB. zinc", "C, since it is hard.\nB. zinc", "B: wrong"]
UNCLEAR += ["A is correct. B is correct.", "Answer:\nB. zinc\nC. oak", "I choose B or C", "B. zinc. Wait, oak."]


@pytest.mark.parametrize("metric", ["equals", "contains", "one_of"])
def test_the_right_letter_or_text_passes_and_no_other_answer_does(metric):
    assert [answer for answer in RIGHT + WRONG + UNCLEAR if status(metric, answer) == "passed"] == RIGHT


def test_a_wrong_pick_fails_and_a_doubtful_one_has_no_mark():
    assert {answer: status("equals", answer) for answer in WRONG} == dict.fromkeys(WRONG, "failed")
    assert {answer: status("contains", answer) for answer in UNCLEAR} == dict.fromkeys(UNCLEAR, "error")


@pytest.mark.parametrize("prose", ["Roofs are made of zinc", "Some say B is correct.", "If I choose B, what then?"])
def test_only_contains_finds_a_choice_in_prose(prose):
    assert [status(metric, prose) for metric in ("equals", "contains")] == ["failed", "passed"]


@pytest.mark.parametrize(
    ("choices", "answer", "mark"),
    [
        (["Aa", "aa"], "Aa", "failed"),
        (["zinc", "zinc"], "A", "passed"),
        (["B", "O"], "B", "error"),
        (["dark red", "red"], "It is dark red", "failed"),
    ],
)
def test_choices_that_look_alike_are_told_apart(choices, answer, mark):
    assert status("contains", answer, dict(zip("AB", choices, strict=True))) == mark
