import asyncio

import pytest

from pact.errors import Place
from pact.evals.cases import Case
from pact.evals.check import Check, build_check
from pact.evals.grading import grade
from pact.harness.events import Answer, TrialError
from pact.ir.suite import CheckUse
from pact.loader.case_fields import FieldReader


def check(metric, **parameters):
    return build_check(CheckUse(metric=metric, **parameters))


def case(expected):
    return Case("id", "key", "question", expected)


@pytest.mark.parametrize(
    ("metric", "parameters", "expected", "right", "wrong"),
    [
        ("equals", {}, "Café", [" CAFÉ\n", "cafe\u0301", "Café."], ["cafe", ""]),
        ("equals", {"ignore_case": False}, "a", ["a "], ["A"]),
        ("equals", {"trim": False}, "a", ["A"], ["a "]),
        ("equals", {}, "007", ["007"], ["7"]),
        (
            "equals",
            {},
            "It’s “5\xa0kg”",
            ['it\'s "5 kg"', "it's “5\u202fkg”"],
            ["its 5 kg", "it's '5 kg'", 'it\'s "5kg"'],
        ),
        ("equals", {}, "5' x2", ["5’ x2"], ["5′ x2", "5' x²", '5" x2']),
        ("equals", {}, '{"a": 1}', ['{"a": 1}'], ["{“a”: 1}", '{"a":\xa01}']),
        ("equals", {"ignore_typography": False}, "“a”", ["“a”"], ['"a"']),
        ("contains", {}, "print('a')", ["Run print('a')"], ["Run print(‘a’)"]),
        ("not_contains", {}, "I can't", ["I can"], ["I can’t", "I\xa0can't"]),
        ("one_of", {}, "won't|can't", ["Can’t"], ["cant"]),
        ("contains", {}, "refund", ["A REFUND is due"], ["ref und", ""]),
        ("contains", {"value": "sorry"}, "refund", ["Sorry!"], ["refund"]),
        ("regex", {}, r"^\d{3}$", ["123"], ["1234"]),
        ("regex", {"pattern": "a+b"}, "", ["xaab"], ["AB"]),
        ("regex", {"pattern": "a+b", "ignore_case": True}, "", ["AB"], ["b"]),
        ("equals", {"threshold": 0}, "a", ["a"], ["b"]),
        ("number", {}, "3 + 4\n#### 1,200", ["$1,200.00", "1.2e3"], ["1,2000", "many"]),
        ("number", {"pick": "last"}, "1200", ["2 of 1200."], ["1200 of 2"]),
        ("number", {"pick": "first"}, "1200", ["1200 of 2"], ["2 of 1200."]),
        ("number", {"pick": "last"}, "5", ["10-5", "pages 3–5", "10 minus 5", "3月-5月", "2%-5%"], ["-5"]),
        ("number", {}, "5", ["**5**", "５", "型号B-5", "[5]"], ["-5", "−5", "–5", "-$5", "$-5", ".5", "0.5", "15"]),
        ("number", {}, "5", ["5 km", "5 m^2"], ["It is 3,5", "10^5", "1/5", "5 million", "5k", "minus 5"]),
        ("number", {}, "2", [r"\boxed{2}", "4 / 2 = 2"], [r"\frac{1}{2}", "1 / 2", "9 m^2", "3^{2}", "√2", "2½", "2³"]),
        ("number", {}, "-3", ["x^2 = -3"], ["10^-3", "10^{-3}", "1/-3", "-3 trillion"]),
        ("number", {}, "500", ["500 m²"], ["1{,}500", r"1\,500", r"1,\!500", r"\sqrt{500}"]),
        (
            "number",
            {},
            "-8",
            ["结果是-8。", "答えは－８です", "기온은-8도", "ได้-8", "零下8度", "负8", "_-8_"],
            ["结果是8。"],
        ),
        ("number", {}, "8", ["结果是8。", "＋8"], ["结果是−8。", "﹣8", "亏损为-¥8", "8万", "８．５"]),
        ("number", {}, "-5000", ["Minus 5k", "-5 thousand"], ["5k"]),
        ("number", {}, "-0.5", ["it is -.5"], ["0.5"]),
        ("number", {}, "12345678901234567890", ["12345678901234567890"], ["12345678901234567891"]),
        ("number", {"tolerance": 0.1}, "0.3", ["0.4", "0.2"], ["0.41"]),
        ("number", {"relative_tolerance": 0.01}, "-200", ["-202"], ["-202.1"]),
    ],
)
def test_a_check_passes_right_answers_and_says_why_others_fail(metric, parameters, expected, right, wrong):
    results = {
        text: asyncio.run(grade([check(metric, **parameters)], case(expected), Answer(text)))[0]
        for text in right + wrong
    }

    assert [text for text, result in results.items() if result.passed] == right
    assert all(results[text].reason for text in wrong)


@pytest.mark.parametrize(
    ("metric", "expected"),
    [("equals", " "), ("contains", ""), ("regex", ""), ("regex", "(")]
    + [
        ("number", text)
        for text in (
            "",
            "five",
            "3,5",
            "1.234,50",
            "1 000",
            "1'000",
            "1/2/3",
            "9:30",
            r"\frac{1}{x}",
            "25 m^2",
            "25 m2",
        )
    ],
)
def test_a_check_objects_to_a_case_that_it_could_not_grade(metric, expected):
    assert check(metric).objection(case(expected))


@pytest.mark.parametrize("expected", ["7", "1,000,000.5", "2/4 = 0.5", "step 1 18"])
def test_number_takes_a_plain_last_number(expected):
    assert check("number").objection(case(expected)) is None


@pytest.mark.parametrize("given", ["'yes'", "2", "None", "True, 'fine', False"])
def test_a_python_check_that_gives_no_score_is_an_error(tmp_path, given):
    (tmp_path / "own.py").write_text(f"def mark(case, answer):\n    return {given}\n")
    (own := check("python", ref="own.py:mark")).prepare(tmp_path)

    with pytest.raises(TrialError, match="neither true, false nor a score"):
        asyncio.run(grade([own], case("a"), Answer("a")))


def test_a_check_that_breaks_is_an_error_and_never_a_score():
    class Broken(Check):
        def mark(self, case, answer):
            raise OSError("gone")

    with pytest.raises(TrialError, match="gone"):
        asyncio.run(grade([Broken(metric="broken")], case("a"), Answer("a")))


@pytest.mark.parametrize("expected", ["89014103211118510720", '{"sim": 89014103211118510720}'])
def test_json_field_tells_long_whole_numbers_apart(expected):
    def score(number):
        return check("json_field", path="sim").mark(case(expected), Answer(f'{{"sim": {number}}}')).score

    assert (score(89014103211118510720), score(89014103211118510721)) == (1, 0)


@pytest.mark.parametrize("order", [1, -1])
def test_a_judges_context_stays_a_list_when_a_function_reads_it_too(tmp_path, order):
    checks = [check("rubric", criteria="Is it kind?"), check("python", ref="c.py:f", reads=["context"])][::order]

    assert FieldReader(checks, tmp_path).read({"context": "Be kind."}, Place("cases.csv")) == {"context": ["Be kind."]}
