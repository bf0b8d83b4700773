import pytest

from pact.evals.cases import Case
from pact.evals.number_check import Number
from pact.evals.text_checks import Equals
from tests.support.suites import status_of

NUMBER = Number(metric="number")


@pytest.mark.parametrize(
    ("expected", "right", "wrong"),
    [
        ("0.5", [r"$\frac{1}{2}$", r"\boxed{\dfrac{2}{4}}", r"\tfrac12", "It is 1/2."], [r"-\frac12", r"\frac{1}{2}x"]),
        ("0.5", [], [r"\sqrt{\frac{1}{2}}", r"\frac{1}{2}\pi", r"\frac{1}{2}^2", "1/2/2024", r"3\frac{1}{2}"]),
        (r"-\frac{3}{4}", ["-0.75", r"\frac{-3}{4}", r"\boxed{- \frac{3}{4}}", "-3/4"], ["3/4", "4", "-3"]),
        (r"\frac{1}{3}", ["2/6"], ["0.33"]),
        ("0.003", [r"3 \times 10^{-3}", "3e-3", r"{3 \over 1000}", r"\frac{3}{1,000}"], []),
        ("8", [r"\boxed{8 m/s^2}", r"\boxed{\boxed{8}}", r"8 \Omega"], [r"\boxed{8!}", r"\boxed{\pm 8}"]),
        ("2.5", [r"2\frac{1}{2}", "2 1/2 cups"], ["1/2"]),
        ("12000", [r"12\,000", r"\boxed{12,\!000}", r"\$12{,}000", r"$1.2 \times 10^{4}$"], [r"12\,000\,000"]),
        ("30", [r"\boxed{30^\circ}", r"30^{\circ}", r"\boxed{30\%}", r"\boxed{30 \text{ cm}^2}"], ["30^2"]),
        ("30", [r"\boxed{\textbf{30}}", r"\boxed{x = 30}", r"\(30\)", r"\boxed{30\,\mathrm{kg}} for 2 bags"], []),
        ("2", [], [r"2\pi", r"\boxed{2\sqrt{3}}", r"\boxed{x+2}", r"\boxed{2i}", r"\frac{2}{x}", r"\boxed{(1, 2)}"]),
        (
            "2",
            [],
            [r"2, so \boxed{\text{none}}", r"\boxed{1, 2}", r"$\log 2$", r"2 gives \boxed{\frac{\pi}{3}}"],
        ),
        (r"Of 8, half go: $\boxed{4}$. That is 2 pairs.", ["4"], ["2"]),
    ],
)
def test_number_reads_latex(expected, right, wrong):
    case = Case("", "", "", expected)

    assert NUMBER.objection(case) is None
    assert {text: status_of([NUMBER], case, text) for text in right + wrong} == (
        dict.fromkeys(right, "passed") | dict.fromkeys(wrong, "failed")
    )


@pytest.mark.parametrize("expected", [r"2\pi", r"3\sqrt{5}", "x+2", "(1,2)", "6 - 5i", r"1 + 1: \boxed{\text{even}}"])
def test_an_expected_formula_is_refused(expected):
    assert NUMBER.objection(Case("", "", "", expected))


@pytest.mark.parametrize(
    ("asked", "expected", "mark"),
    [
        ("Write 1/4 as a decimal.", "0.25", "failed"),
        ("What is 1/4?", "0.25", "failed"),
        ("1/4 =", "0.25", "failed"),
        (r"Which is more, \frac{1}{4} or 1/5?", "0.25", "passed"),
    ],
)
def test_a_fraction_that_was_to_be_worked_out_is_no_result(asked, expected, mark):
    assert status_of([NUMBER], Case("", "", asked, expected), "1/4") == mark


SYMBOLIC = [r"\ln 5", "ln(5)", "log 5", r"\log_2 5", "sin 5°", r"\sin(5^\circ)", "5i", "5x", "5+x", "5 - x", "x + 5"]
SYMBOLIC += ["±5", r"\pm 5", "(5,y)", "(x, 5)", "$5!$", "5 pi", "f(5)", "5_8", "the square root of 5"]
AMOUNTS = ["5 kg", "5km", "5in", "5m", "5 m/s", "$5/h", "**5**", "x = 5", "5 - a prime", "5 (five)"]


@pytest.mark.parametrize("form", ["{}", "The answer is {}.", "After 2 steps, we find it.\nAnswer: {}"])
def test_a_number_inside_a_formula_is_no_result_boxed_or_not(form):
    marks = {text: status_of([NUMBER], Case("", "", "", "5"), form.format(text)) for text in SYMBOLIC + AMOUNTS}

    assert marks == dict.fromkeys(SYMBOLIC, "failed") | dict.fromkeys(AMOUNTS, "passed")


@pytest.mark.parametrize(
    ("answer", "mark"),
    [("5!", "error"), ("She has 5!", "passed"), ("They log 5 hours.", "passed"), ("It is 5x faster.", "passed")],
)
def test_prose_is_not_taken_for_a_formula(answer, mark):
    assert status_of([NUMBER], Case("", "", "", "5"), answer) == mark


def test_an_expected_that_is_not_one_number_is_refused():
    refused = [
        r"\begin{pmatrix} 1 \\ 2 \end{pmatrix}",
        "52_8",
        "52_{8}",
        "5 or 9",
        "5, 9",
        "x=5 or x=9",
        "3-5",
        "x > 5",
    ]
    refused += ["x^2-y^2=1", r"So \boxed{2x + y = 1}", "2 hours 30 minutes", r"\ln 2", "5!"]
    taken = ["x = 5", "x_1 = -5", "2 + 3 = 5", "2 x 3 - 1 = 5", "5 kg", "2+3=<<2+3=5>>5\n#### 5", "f(2) = 5"]

    assert [text for text in refused + taken if NUMBER.objection(Case("", "", "", text))] == refused


@pytest.mark.parametrize(
    ("expected", "right", "wrong"),
    [
        (r"\frac{1}{2}", [r"$\frac{1}{2}$.", r"\boxed{\frac{1}{2}}", r"\[ \boxed{\frac{1}{2}} \]"], [r"$\frac{1}{3}$"]),
        ("$x^2$", ["x^2", r"\(x^2\)", "$$x^2$$"], ["$x^2$ or $x$", r"\boxed{x^2}+\boxed{1}"]),
        ("5", ["$5$", r"**\boxed{5}**"], ["$5", "$5!$"]),
        (r"\boxed{5}", [r"$\boxed{5}$"], ["5"]),
        ('{"a": 1}', [], ['${"a": 1}$']),
    ],
)
def test_equals_passes_over_the_delimiters_of_a_formula(expected, right, wrong):
    case, checks = Case("", "", "", expected), [Equals(metric="equals")]

    assert [text for text in right + wrong if status_of(checks, case, text) == "passed"] == right
