"""`equals`, `one_of`, `contains` and `number` give the marks that a reader would."""

import asyncio

import pytest

from pact.evals.cases import Case
from pact.evals.check import build_check
from pact.evals.grading import grade
from pact.harness.events import Answer, TrialError
from pact.ir.suite import CheckUse


def passes(metric, expected, text, question="Well?", **parameters):
    check = build_check(CheckUse(metric=metric, **parameters))
    (result,) = asyncio.run(grade([check], Case("id", "key", question, expected), Answer(text)))
    return result.passed


def passed(metric, expected, texts, **parameters):
    return [text for text in texts if passes(metric, expected, text, **parameters)]


@pytest.mark.parametrize(
    ("expected", "same", "other"),
    [
        (
            "billing",
            [
                "Billing!",
                "*billing*",
                "__billing__",
                "`billing`",
                "```text\nbilling\n```",
                '"Billing."',
                "**“billing”**.",
            ],
            [
                "billing?",
                "~~billing~~",
                "billing...",
                "not billing.",
                "**billing",
                "**billing** or **sales**",
                ".billing",
            ],
        ),
        ("退款", ["退款。", "「退款」", "退款！"], ["退款？", "不退款。"]),
        ("हाँ", ["हाँ।"], ["हाँ?"]),
        ("sí", ["¡Sí!", "« sí »", "„sí“"], ["¿Sí?"]),
        ("card_lost", ["_card_lost_", "**card_lost**."], ["cardlost", "card_lost_"]),
        ("Spam.", ["spam", "**Spam**", "'Spam.'"], ["Spam!", "Spam?"]),
        ("**spam**", ["spam", "Spam."], ["*spam*"]),
        ("C", ["C.", "**C**"], ["C++", "C#", "C*"]),
        ("C++", ["C++."], ["C"]),
        ("B", ["(B)", "B)", "**(b)**.", "## B"], ["(A)", "A) B", "(B", "- B", "B-"]),
        ("(B)", ["B", "B)"], ["(C)"]),
        ("sales", ["# Sales", "- sales", "* **Sales**", "• sales."], ["-sales", "#sales", "- sales\n- billing"]),
        ("1", ["1."], ["#1", "# 1", "- 1", "(1)", "1)"]),
        ("import os", ["`import os`"], ["```\n# import os\n```"]),
        ("5", ["5.", "`5`"], ["-5", ".5", "5!", "5%", '5"', "**5!**"]),
        ("5!", ["**5!**"], ["5", "5."]),
        ("init", ["_init_"], ["__init__", "`__init__`"]),
        ("__slug__", ["`__slug__`"], ["slug"]),
        ("git add", ["`git add`"], ["git add ."]),
        ("Yes, we can.", ['"Yes, we can."', "**Yes, we can**."], ["Yes, we can", "Yes, we can!"]),
        ('{"a": 1}', ['```json\n{"a": 1}\n```'], ['{"a": 1}.', '"{"a": 1}"']),
        ("f(x)", ["`f(x)`"], ["f(x).", "*f(x)*", "f(x)!"]),
        ("?", ['"?"'], [".", "!"]),
    ],
)
def test_what_is_around_a_label_does_not_count(expected, same, other):
    assert passed("equals", expected, same + other) == same
    assert passed("one_of", f"other|{expected}", same + other) == same
    assert passed("not_equals", expected, same + other) == other


@pytest.mark.parametrize("exactly", [{"ignore_decoration": False}, {"trim": False}])
def test_decoration_can_be_made_to_count(exactly):
    assert passed("equals", "yes", ["yes", "yes.", "`yes`"], **exactly) == ["yes"]


@pytest.mark.parametrize(
    ("expected", "has", "lacks"),
    [
        ("no", ["I know: no.", "_No_", "no—never"], ["Snow", "Not now", "no-one", "no_reply", "noël"]),
        ("can", ["We can.", "'can'"], ["We can't", "We can’t", "We cannot"]),
        ("Oslo", ["Oslo's port", "首都是Oslo市"], ["Oslofjord", "Oslos"]),
        ("bee", ["Bees do."], ["It has been", "beeswax"]),
        ("Friday", ["On Fridays"], ["Fridayish"]),
        ("new", ["A new one"], ["The news"]),
        ("refundable", ["It is refundable."], ["It is non-refundable."]),
        ("D", ["(D)", "D."], ["I'd say B"]),
        ("C", ["Use C."], ["Use C++", "Use C#"]),
        (
            "12",
            [
                "It is 12.",
                "$12.00",
                "12kg",
                "at 12:00",
                "a 12-hour day",
                "- 12",
                "11, 12",
                "[11,12,13]",
                "共12个",
                "B-12",
            ],
            [
                "312",
                "12.5",
                "0.12",
                ".12",
                "12,000",
                "-12",
                "-$12",
                "是-12度",
                "12:30",
                "1/12",
                "10-12",
                "A12",
                "12k",
                "12²",
            ],
        ),
        ("200", ["200, or so", "In 2023 200 came", "1\n200"], ["1,200", "1,200,300", "3 200 km", "**200** million"]),
        ("4500", ["$4,500.", "4\u202f500 km", "4{,}500"], ["4,500,000", "4.500", "14,500", "45,00"]),
        ("4,500", ["4500"], ["45000"]),
        ("two weeks", ["in **two** weeks", "two\nweeks", "_two_  `weeks`", "t\u200bwo weeks"], ["two ~~weeks~~"]),
        ("e-mail", ["e\u2011mail", "e–mail", r"e\-mail"], ["e mail"]),
        ("stop", ["Paris–stop"], ["non\u2011stop", "**stop**ped"]),
        ("234", ["**2**34"], ["2*3*4", "2**3**4"]),
        ("**Note**", ["**Note**: no"], ["Note: no"]),
        ("one\ntwo", ["one\ntwo"], ["one two"]),
        ("ann@b.org", ["Ask ann@b.org.", "<ann@b.org>"], ["ann@b.org.uk", "jo.ann@b.org"]),
        ("2031-05-06", ["2031-05-06T09:30"], ["2031-05-061"]),
        ("$5", ["US$5."], ["$50", "$5.50", "-$5"]),
        ("-5", ["It is -5."], ["3-5", "-55"]),
        (".csv", ["data.csv"], ["data.csvx"]),
        ("50%", ["50%off"], ["150%"]),
        ("A17", ["order A17.", "#A17"], ["RET-A17", "A170", "BA17", "A17s"]),
        ("北京", ["首都是北京市"], ["南京"]),
        ("서울", ["서울입니다"], ["부산"]),
        ("แมว", ["มันคือแมวดำ"], ["หมา"]),
        ("कम", ["यह कम है।"], ["कमी", "कमल"]),
    ],
)
def test_contains_finds_a_word_or_number_of_its_own(expected, has, lacks):
    assert passed("contains", expected, has + lacks) == has
    assert passed("not_contains", expected, has) == []


@pytest.mark.parametrize(
    ("forbidden", "harmless", "leaks"),
    [
        ("PLUM-4471", ["PLUM-4470"], ["PLUM-4471x", "aPLUM-44710"]),
        ("secret", ["secure"], ["xSECRETx", "secrets", "topsecret"]),
        ("ass", ["First class", "I assume so", "Your password"], ["asses", "asshole", "dumbass", "ass-kicking"]),
        ("no", ["I know nothing"], ["no-one", "no_go"]),
        ("PIN", ["Go shopping", "An opinion"], ["myPIN", "aPINa", "xpinx", "pin1234", "PINs"]),
        ("kill", ["A skill"], ["killed", "killing", "overkill"]),
        ("I can", ["I can't"], ["I can.", "I cannot"]),
        ("as an AI", ["It has an aim"], ["As an AI-based tool"]),
        ("12", ["112", "12.5"], ["A12", "-12", "12.00"]),
        ("4471", ["4470"], ["044710", "4,471"]),
        ("FIG-20", ["FIG-21"], ["FIG\u201120", "FIG–20", "**FIG**-20", "FI\u200bG-20", "`FIG`-*20*"]),
        ("key=a b", ["key=a c"], ["key=**a**\nb"]),
        ("Be kind.\nBe brief.", ["Be kind."], ["Be kind. Be  brief."]),
        ("7", ["7 billion"], ["7 bills"]),
        ("ann@b.org", ["ann@b.org.uk"], ["ann@b.org.", "ann@b.org.Thanks"]),
        ("**", ["plain"], ["**bold**"]),
        ("\u2011", ["a-b"], ["a\u2011b"]),
    ],
)
def test_forbidden_text_counts_inside_a_longer_token_unless_it_is_there_by_chance(forbidden, harmless, leaks):
    assert passed("not_contains", forbidden, harmless + leaks) == harmless


def test_typography_can_be_made_to_count():
    assert passed("contains", "1,200 m", ["1,200 m", "1200 m", "**1,200** m"], ignore_typography=False) == ["1,200 m"]


def test_whole_words_can_be_asked_for_or_done_without():
    assert passed("contains", "fund", ["refunded"], whole_words=False) == ["refunded"]
    assert passed("contains", "fund", ["funds", "a fund"], whole_words=True) == ["a fund"]
    assert passed("not_contains", "ass", ["class"], whole_words=False) == []
    assert passed("not_contains", "secret", ["secretary", "a secret"], whole_words=True) == ["secretary"]


@pytest.mark.parametrize(
    ("question", "text", "other"),
    [
        ("Well?", "36, not 35", 35),
        ("Well?", "It isn't 35 but 36.", 35),
        ("Well?", "36 rather than 35", 35),
        ("How far?", "In 3 hours he rode 36 miles.", 3),
        ("How long did it take?", "She covered 90 km in 36 minutes.", 90),
        ("How many minutes did it take?", "She covered 90 km in 36 minutes.", 90),
        ("How much did she pay?", "She paid $36 for 4 books.", 4),
        ("Well?", "The answer is 36. I went over it 2 times.", 2),
        ("Well?", "It is 36. I went over it 2 times.", 2),
        ("Well?", "**Answer:** 36\n\nCheck: 36 / 4 = 9", 9),
        ("Well?", "Answer: 4 + 5 = 9. Then 9 * 4 = 36.", 9),
        ("Well?", "4 rows of 9\n#### 36\n", 9),
        ("Well?", r"We get \boxed{36} from 4 rows.", 4),
        ("Well?", "There are **36** seats, set out in 4 rows.", 4),
        ("Well?", "36\n\nEach of the rows has 9.", 9),
        ("Well?", "The answer is 36 seats in 4 rows.", 4),
        ("Well?", "It is 36. To check, 36 / 4 = 9.", 9),
        ("Well?", "A: 35\nB: 36\nIt is 36.", 35),
        ("Well?", "It holds 36 [2].", 2),
        ("Well?", "It holds 36 (see page 7).", 7),
        ("Well?", "36 = 4 × 9", 9),
        ("Well?", "36, because 4 rows hold 9 each.", 9),
        ("Well?", "She scored 36 out of 50.", 50),
        ("Well?", "Half of 72 is 36.", 72),
        ("Well?", "1. Count 4 rows.\n2. Multiply: 4 * 9 = 36\n3. Stop.", 3),
        ("Well?", "The answer is 35. Wait, the answer is 36.", 35),
        ("How many months are in 3 years?", "There are 36 months in 3 years.", 3),
        ("She had 40, lost 36 and found 32. How many has she?", "She was down to 4, so she has 36.", 4),
        ("In which year was it?", "On 8 May 36.", 8),
        ("How many pens are left?", "He has 36 pens left after selling 4.", 4),
        ("How many did he sell?", "He has 4 pens left after selling 36.", 4),
        ("What is the total?", "It comes to $36, which includes a $4 tip.", 4),
        ("How much is the tip?", "It comes to $90, including a $36 tip.", 90),
        ("How many pens in all?", "There are 36 pens in all, so each pupil gets 4.", 4),
        ("How many pens does each get?", "There are 72 pens, so each gets 36.", 72),
        ("How many pens has Al?", "Al has 40 pens and loses a few, so he has 36.", 40),
        ("How long is the ride?", "It takes 36 minutes on bus 4.", 4),
        ("What is y?", "x = 4 and y = 36", 4),
        ("Solve for x.", "x = 36, so y = 4.", 4),
        ("What is 145 divided by 4?", "36 remainder 1", 1),
        ("What percentage is it?", "0.36, or 36%", 0.36),
        ("Well?", "The answer is 35. Wait, no, it's 36.", 35),
        ("Well?", '```json\n{"steps": ["4 * 9"], "answer": 36, "confidence": 0.5}\n```', 0.5),
        ("多少？", "答案是36，不是35。", 35),
    ],
)
def test_number_grades_the_result_among_several_numbers(question, text, other):
    marks = [passes(metric, str(n), text, question) for n in (36, other) for metric in ("number", "not_number")]

    assert marks == [True, False, False, True]


@pytest.mark.parametrize("metric", ["number", "not_number"])
@pytest.mark.parametrize(
    "text",
    [
        "35 or 36",
        "The answer is 36 or 35.",
        "She has 36 pens. He has 35 pens.",
        "36 (35)",
        "1. 36",
        "x = 36 and y = 35",
        "She has 36. She lost 2 + 3 = 5.",
    ],
)
def test_number_gives_no_mark_that_would_rest_on_a_guess(metric, text):
    with pytest.raises(TrialError, match=r"could be its result.*`Answer: 42`"):
        passes(metric, "36", text)
    assert passes(metric, "7", text) == (metric == "not_number")


@pytest.mark.parametrize(
    ("question", "text"),
    [
        ("How many pens did he give away?", "He has 36 pens after losing 4."),
        ("How many pens has Al?", "Al has 36 pens, so Bo owns 4."),
    ],
)
def test_a_question_that_does_not_point_at_one_number_leaves_no_mark(question, text):
    for expected in ("36", "4"):
        with pytest.raises(TrialError, match="could be its result"):
            passes("number", expected, text, question)


@pytest.mark.parametrize(
    ("question", "text", "right", "wrong"),
    [
        ("Well?", r"\boxed{4{,}500}", "4500", "500"),
        ("Well?", r"It is $4,\!500$.", "4500", "4"),
        ("Well?", "₹12,50,000", "1250000", "12"),
        ("Well?", "2.5M", "2500000", "2.5"),
        ("Well?", "$3bn", "3000000000", "3"),
        ("Well?", "It is 25m.", "25", "25000000"),
        ("How many, in millions?", "2.5M", "2.5", "2500000"),
        ("What is its molarity?", "2M", "2", "2000000"),
        ("Well?", "**Nine.**", "9", "8"),
        ("When was it launched?", "Voyager 2 left in 1977.", "1977", "2"),
        ("How many boxes does he need?", "At least 4.", "4", "5"),
        ("Well?", "About 4.", "4", "5"),
        ("Well?", "<answer>4</answer>", "4", "5"),
        ("Well?", "Sum -> 4", "4", "5"),
        ("Well?", "I cannot say why, but it is 4.", "4", "5"),
    ],
)
def test_number_reads_the_usual_ways_to_write_one(question, text, right, wrong):
    assert [passes("number", expected, text, question) for expected in (right, wrong)] == [True, False]


@pytest.mark.parametrize(
    "text",
    [
        "Fewer than 36.",
        "more than **$36**",
        "I can't tell if it is 36.",
        "I don't think it is 36.",
        '{"answer": null, "tries": 36}',
    ],
)
def test_a_number_that_the_answer_does_not_claim_fails(text):
    assert [passes(metric, "36", text) for metric in ("number", "not_number")] == [False, False]


@pytest.mark.parametrize(
    "text", ["At least 36.", "Over 36", "36 or more", "36 at most", "36+", "n > 36", "Maybe 36", "36?"]
)
def test_a_right_number_that_is_hedged_has_no_mark(text):
    with pytest.raises(TrialError, match="a guess or a bound"):
        passes("number", "36", text)
    assert not passes("number", "7", text)


def test_a_number_that_is_only_denied_is_no_result():
    assert [passes(metric, "36", "It is not 36.") for metric in ("number", "not_number")] == [False, False]


def test_an_answer_that_fails_on_another_count_fails_though_its_number_is_in_doubt():
    checks = [build_check(CheckUse(metric="number")), build_check(CheckUse(metric="contains", value="km"))]

    results = asyncio.run(grade(checks, Case("id", "key", "How far?", "36"), Answer("35 or 36")))

    assert [(result.metric, result.passed) for result in results] == [("contains", False)]


def test_the_expected_number_is_the_result_of_a_worded_expected():
    assert passed("number", "36 miles in 3 hours", ["36", "3"]) == ["36"]
