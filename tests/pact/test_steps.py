import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pact.evals.cases import Case
from pact.evals.check import NoMark, build_check
from pact.evals.steps_check import ServedCall, StepsAgree, for_steps
from pact.harness.events import Answer
from pact.ir.suite import CheckUse
from pact.ir.variables import filled
from pact.steps.checks import Exchange, checks_for
from pact.steps.finding import SeenCall, find_steps
from pact.steps.linking import LinkedCall, link
from pact.steps.matching import find_step
from pact.steps.prompts import prompt_of

WORDS = "card parcel late lost refund my the is was please broken order help twice login where when new".split()  # noqa: SIM905
PREAMBLE = "You are the assistant of Acme, which sells garden tools. Be exact. Never make up a price. " * 3
PROSE = "Thank you for writing to us about this."
DOCUMENTS = [
    "Refunds take five days. They go back to whichever card paid.",
    "Parcels leave on Mondays, and a courier brings them within a week!",
    "Passwords expire yearly. Staff can never see yours, so keep it safe.",
]


def request(system, user):
    return {"messages": [{"role": "system", "content": system}] * bool(system) + [{"role": "user", "content": user}]}


def steps_of(calls):
    return find_steps(SeenCall(prompt_of(request(system, user)), answer) for system, user, answer in calls)


PROGRAMS = {
    "steps that differ in their last sentence": [
        (PREAMBLE + "Summarise the message for a colleague.", "{{ input }}", PROSE),
        (PREAMBLE + "Write back to whoever sent it, kindly.", "{{ input }}", PROSE),
    ],
    "steps under one system message": [
        (PREAMBLE, "Classify this: {{ classify_this }}", "billing"),
        (PREAMBLE, "Reply to the message below.\n<message>{{ message }}</message>", PROSE),
    ],
    "steps with no system message": [
        ("", "Translate into French: {{ into_french }}", PROSE),
        ("", "{{ text }}\n\nSummarise the text above in one line.", PROSE),
    ],
    "a few documents in the system message": [("Answer from these notes.\nNotes: {{ notes }}", "{{ input }}", PROSE)],
    "a few documents in the user's message": [("Be brief.", "Notes: {{ notes }}\nQuestion: {{ question }}", PROSE)],
    "a name and a date": [("Today is {{ today }}. The customer is {{ customer }}. Be kind.", "{{ input }}", PROSE)],
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_templates_that_made_the_calls_are_found(name):
    draw, calls = random.Random(0), []
    for _ in range(40):
        text = " ".join(draw.choices(WORDS, k=8)) + "?"
        values = dict.fromkeys(("input", "classify_this", "message", "into_french", "text", "question"), text)
        values |= {"notes": draw.choice(DOCUMENTS), "today": f"2026-03-1{draw.randrange(3)}"}
        values["customer"] = draw.choice(["Ann Lee", "Bo", "Cy Young"])
        calls += [(filled(system, values), filled(user, values), answer) for system, user, answer in PROGRAMS[name]]
    assert [(step.system, step.user) for step in steps_of(calls).values()] == [each[:2] for each in PROGRAMS[name]]


@pytest.mark.parametrize(
    ("system", "name"),
    [
        ("Name the city in the text. Answer with the city's name only.", "name"),
        ("You work in sales. Identify the product.", "identify"),
        ("Name the order. Reply in two sentences, and draft no more.", "draft"),
        ("Your name is on the list of helpers.", "step"),
    ],
)
def test_a_step_is_named_for_its_task(system, name):
    assert [*steps_of((system, word, "Oslo") for word in WORDS)] == [name]


@pytest.mark.parametrize(
    ("system", "user"),
    [
        ("", "Extract the number.\n\n{{ text }}"),
        ("", "Sort: {{ sort }}"),
        ("Reply as the {{ value }} team.", "{{ input }}"),
    ],
)
def test_inputs_that_begin_in_a_few_ways_make_no_further_steps(system, user):
    openings = ["I was charged twice for", "Where is my parcel, number", "Nothing came yet! It is"]
    texts = [
        dict.fromkeys(("text", "sort", "input"), f"{openings[n % 3]} {n}") | {"value": WORDS[n % 3]} for n in range(12)
    ]
    steps = steps_of((filled(system, values), filled(user, values), PROSE) for values in texts)
    assert [(step.system, step.user) for step in steps.values()] == [(system, user)]


@pytest.mark.parametrize(
    ("lead", "answer", "is_same_input", "is_step"),
    [
        ("Please help: ", "leak", False, False),
        ("Urgent: ", "leak", False, False),
        ("Summarise: ", "leak", False, True),
        ("In French: ", "leak", True, True),
        ("In French: ", PROSE, False, True),
    ],
)
def test_an_opening_makes_a_step_only_if_it_is_the_programs(lead, answer, is_same_input, is_step):
    draw = random.Random(0)
    texts = [" ".join(draw.choices(WORDS, k=8)) for _ in range(76)]
    calls = [("Be brief.", text, "leak") for text in texts[:60]]
    calls += [("Be brief.", lead + text, answer) for text in (texts[:16] if is_same_input else texts[60:])]
    leads = [step.user.partition("{{")[0] for step in steps_of(calls).values()]
    assert leads == (["", lead] if is_step else [""])


def test_passages_that_are_drawn_from_a_pool_make_no_further_steps():
    draw = random.Random(0)
    pool = [" ".join(draw.choices(WORDS, k=30)) + "." for _ in range(20)]
    systems = ["Be exact and kind, always.\n" + "\n".join(draw.sample(pool, 3)) for _ in range(100)]
    (step,) = steps_of((system, f"Question {number}", PROSE) for number, system in enumerate(systems)).values()
    assert step.system.startswith("Be exact and kind, always.\n{{ value }}")


def test_a_step_that_first_comes_late_in_a_long_log_is_found():
    calls = [("Classify the message.", f"Message {number}", "a") for number in range(1000)]
    assert [*steps_of([*calls, ("Summarise the day for the manager.", "All was calm.", PROSE)])] == [
        "classify",
        "summarise",
    ]


TEXTS = st.lists(st.sampled_from([*WORDS[:5], " ", " ", "\n", ": ", ".", "{", "{{ a }}", "}}", "7"]), max_size=8).map(
    "".join
)


@given(TEXTS, TEXTS, st.lists(st.tuples(TEXTS, TEXTS), min_size=1, max_size=5))
def test_every_call_fits_a_step_whose_template_gives_it_back(start, end, values):
    calls = [(start + system + end, end + user + start, "a") for system, user in values]
    steps = steps_of(calls)
    for system, user, _ in calls:
        name, found = find_step(steps, request(system, user))
        assert (filled(steps[name].system, found.variables), filled(steps[name].user, found.variables)) == (
            system,
            user,
        )


def test_calls_of_requests_that_run_at_once_are_linked_by_their_text():
    first, second = "My parcel never came", "I was charged twice"
    calls = [
        ("route", [first], "shipping"),
        ("route", [second], "billing"),
        ("reply", [f"billing: {second}"], "Sorry."),
    ]
    calls += [("reply", [f"shipping: {first}"], "Soon."), ("route", [first], "shipping")]
    assert link(LinkedCall(*call) for call in calls) == [0, 1, 1, 0, 2]


@pytest.mark.parametrize(
    ("answers", "checks"),
    [
        (["billing", "lost or stolen card found again"] * 2, [("equals", None)]),
        ([PROSE, PROSE], [("rubric", None)]),
        (['{"order": 7}', '```json\n{"order": 8, "city": "Oslo"}\n```'], [("json_fields", None)]),
        ([f'{{"order": 7, "why": "{PROSE}"}}'], [("json_fields", ["order"]), ("rubric", None)]),
    ],
)
def test_the_check_fits_the_answers(answers, checks):
    written = checks_for([Exchange("", answer) for answer in answers], offers_tools=False).checks
    assert [
        (each, None) if isinstance(each, str) else (each["metric"], each.get("fields")) for each in written
    ] == checks


ORDER = '{"team": "billing", "id": "7", "note": null}'
WHY = f'{{"why": "{PROSE}"}}'


@pytest.mark.parametrize(
    ("captured", "given", "agrees"),
    [
        (["billing", "sales"], "billing", True),
        (["billing", "sales"], "billing\n", False),
        (["billing", "sales\n"], " billing", True),
        (["can't pay", "sales"], "can\u2019t pay", False),
        (["billing", "sales"], "Billing", False),
        (["billing", "sales"], "billing.", False),
        (["billing", "Billing"], "BILLING", True),
        (["billing", "Billing"], "billing.", False),
        (["billing", "billing."], "**billing**", True),
        ([ORDER], '{"note":null,"id":"7","team":"billing"}', True),
        ([ORDER], f"```json\n{ORDER}\n```", False),
        ([f"```json\n{ORDER}\n```"], ORDER, False),
        ([ORDER, f"```json\n{ORDER}\n```"], f"```json\n{ORDER}\n```", True),
        ([ORDER], ORDER.replace("billing", "Billing"), False),
        ([ORDER], ORDER.replace('"7"', "7"), False),
        ([ORDER], ORDER.replace(', "note": null', ""), False),
        ([ORDER], ORDER.replace("null", 'null, "refund": true'), False),
        ([WHY], WHY.replace("this", "that"), True),
        ([WHY], f"Sure: {WHY}", False),
    ],
)
def test_a_last_answer_that_the_program_might_read_otherwise_does_not_agree(captured, given, agrees):
    checks = checks_for([Exchange("", answer) for answer in captured], offers_tools=False).checks
    check = build_check(CheckUse.model_validate({"metric": "steps_agree", "steps": {"last": checks}}))
    assert isinstance(check, StepsAgree)
    case = Case("", "", "Hello", "", "", {"calls": [{"step": "last", "answer": captured[0]}]})
    answer = Answer(given, conversation=ServedCall("last", "Hello", {}, given, [], "").messages())

    assert check.mark(case, answer).score == agrees


def test_a_request_that_skips_a_judged_step_can_be_graded():
    steps = {"route": [CheckUse(metric="equals")], "reply": [CheckUse.model_validate({"metric": "rubric"})]}
    checks = [*map(build_check, for_steps(CheckUse(metric="steps_agree"), steps))]

    def objections(step):
        return [bool(each.objection(Case("", "", "Hello", "", "", {"calls": [{"step": step}]}))) for each in checks]

    assert (objections("route"), objections("other")) == ([False, False], [True, False])


@pytest.mark.parametrize(("cities", "agrees"), [("AB", True), ("BA", True), ("aB", False), ("A", False), ("", False)])
def test_the_same_tool_calls_agree_in_any_order_and_beside_any_words(cities, agrees):
    def calls(cities):
        return [{"name": "weather", "arguments": {"city": city}} for city in cities]

    steps = {"act": checks_for([], offers_tools=True).checks}
    check = build_check(CheckUse.model_validate({"metric": "steps_agree", "steps": steps}))
    case = Case("", "", "Rain?", "", "", {"calls": [{"step": "act", "tool_calls": calls("AB")}]})
    answer = Answer("", conversation=ServedCall("act", "Rain?", {}, "Let me look.", calls(cities), "").messages())

    assert check.mark(case, answer).score == agrees


def test_a_recorded_answer_whose_effect_on_the_output_was_never_compared_gets_no_mark():
    check = build_check(CheckUse.model_validate({"metric": "steps_agree", "steps": {"last": ["equals"]}}))
    case = Case("", "", "Hello", "", "", {"calls": [{"step": "last", "answer": "billing"}]})

    def mark(given):
        return check.mark(case, Answer(given, conversation=ServedCall("last", "Hello", {}, given, []).messages()))

    assert (mark("billing").score, mark("sales").score) == (1, 0)
    with pytest.raises(NoMark, match="--fresh"):
        mark("Billing.")
