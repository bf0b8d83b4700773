"""Which requests' new answers change what a program prints. The programs here are functions of their answers."""

import asyncio
import csv
import html
import io
import json
import random
import re
import textwrap
import uuid
from itertools import count

import pytest

from pact.steps.effects import effects_of
from pact.steps.printed import Rewording

REQUESTS = 40
LOST = {3, 4, 17, 30}


def captured(n):
    body = f'Dear Zoë, we\'ve read "claim {n}" & found its papers in order.\nYou will hear from us within a week.'
    return f"{body}\nSCORE: {n % 5 + 1}\nDECISION: {('pay', 'refuse')[n % 2]}"


def reworded(n):
    body = f"Hello Zoë!\nThe papers of claim {n} are complete, and nothing more is needed.\nExpect news in seven days."
    return f"{body}\nSCORE: {n % 5 + 1}\nDECISION: {('pay', 'refuse')[n % 2]}"


def unmarked(n):
    return reworded(n).partition("SCORE")[0] + "We will settle it.\nThanks"


def decision(answer):
    return answer.partition("DECISION:")[2].strip() or "hold"


def score(answer):
    return found[1] if (found := re.search(r"SCORE: (\d)", answer)) else "0"


def effects(program, lost=(), before=captured, now=reworded, requests=REQUESTS, failed=()):
    """`program` gives the output for all the answers. Also gives how often it ran."""
    pairs, runs = [Rewording(before(n), (unmarked if n in lost else now)(n)) for n in range(requests)], count()

    async def replay(chosen):
        next(runs)
        return program([pair.now if n in chosen else pair.before for n, pair in enumerate(pairs)])

    output = program([pair.now for pair in pairs])
    compared = {n: [pair] for n, pair in enumerate(pairs) if n not in failed}
    return asyncio.run(effects_of(compared, output, failed, replay)), next(runs)


def by_line(line, order=lambda lines: lines):
    return lambda answers: "\n".join(order([line(n, answer) for n, answer in enumerate(answers)]))


def as_csv(*fields):
    csv.writer(text := io.StringIO()).writerow(fields)
    return text.getvalue().strip()


def noisy(line, seed=0):
    """With a clock, ids, a counter that goes on between runs, and a timing that is often the same."""
    dice, clock = random.Random(seed), count(3000)

    def with_noise(n, answer):
        stamp = "2031-05-04 12:{:02}:{:02}".format(*divmod(next(clock) // 30, 60))
        ids = f"{uuid.UUID(int=dice.getrandbits(128))} {dice.getrandbits(16):04x}"
        return f"{stamp} {ids} {line(n, answer)} took {dice.choice((3, 3, 4))} ms"

    return with_noise


def shuffled(dice=random.Random(0)):  # noqa: B008
    return lambda lines: dice.sample(lines, len(lines))


PASSING_ON = {
    "as it is": lambda n, a: a,
    "as JSON": lambda n, a: json.dumps({"id": n, "reply": a}),
    "as Python": lambda n, a: str({"id": n, "reply": a}),
    "as CSV": lambda n, a: as_csv(n, a, "sent"),
    "as HTML": lambda n, a: "<p>" + html.escape(a).replace("\n", "</p><p>") + "</p>",
    "wrapped": lambda n, a: textwrap.indent(textwrap.fill(a, 30, break_on_hyphens=False), "> "),
    "in colour": lambda n, a: f"\x1b[32m{a.upper()}\x1b[0m",
    "twice": lambda n, a: f"draft: {a}\nsent: {a}",
    "with its length": lambda n, a: f"{a} ({len(a)} chars, {len(a.split())} words)",
    "as a preview": lambda n, a: f"{n}: {a[:41]}...",
    "not at all": lambda n, a: f"claim {n} is done",
}
PARSING = {
    "a marker": lambda n, a: f"claim {n}: {decision(a)}",
    "a marker, with nothing to tell the request": lambda n, a: decision(a),
    "the last line": lambda n, a: a.splitlines()[-1],
    "a keyword": lambda n, a: f"{n} {'✓' if 'DECISION' in a else '✗'}",
    "a number": lambda n, a: f"{n},{score(a)}",
    "a marker, beside the prose": lambda n, a: json.dumps({"reply": a, "decision": decision(a)}),
    "a line more": lambda n, a: f"claim {n}" + ("\nESCALATED" if decision(a) == "hold" else ""),
    "the prose before a marker": lambda n, a: f"{n}\t{decision(a)}\t{a.partition('SCORE')[0]}",
}


@pytest.mark.parametrize("line", PASSING_ON.values(), ids=PASSING_ON)
def test_prose_that_is_passed_on_changes_nothing_and_takes_one_more_run(line):
    assert effects(by_line(line), LOST) == (({}, {}), 1)


@pytest.mark.parametrize("line", PARSING.values(), ids=PARSING)
def test_just_the_requests_whose_answers_are_read_otherwise_change_the_output(line):
    assert effects(by_line(line))[0].changes == {}
    assert effects(by_line(line), LOST)[0].changes.keys() == LOST
    assert effects(by_line(line), range(REQUESTS))[0].changes.keys() == {*range(REQUESTS)}
    assert effects(by_line(line), {0}, requests=1)[0].changes.keys() == {0}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("read", [decision, score])
def test_clocks_ids_timings_and_the_order_of_lines_neither_count_nor_hide_anything(read, seed):
    program = by_line(noisy(lambda n, a: f"claim {n} gets {read(a)}", seed), shuffled())

    assert effects(program)[0].changes == {}
    assert effects(program, LOST)[0].changes.keys() == LOST


def concurrent(seed):
    """No two lines are alike. Only its first run waits for a model, and later ones differ a little by chance."""
    dice, runs = random.Random(seed), count()

    def program(answers):
        wait = 1 if next(runs) else 500
        took = [dice.randint(0, wait) for _ in answers]
        order = sorted(range(len(answers)), key=lambda n: n + 1.5 * took[n])
        return "\n".join(f"{'x' * (n + 1)} {score(answers[n])} {took[n]}" for n in order)

    return program


@pytest.mark.parametrize("failed", [(), {3}])
def test_small_chances_fail_no_request_and_one_that_has_failed_already_takes_no_other_along(failed):
    for seed in range(4):
        assert effects(concurrent(seed), failed, failed=failed)[0].changes == {}
        assert effects(concurrent(seed), LOST, failed=failed)[0].changes.keys() == LOST - {*failed}


def test_the_reason_has_both_lines():
    changes = effects(by_line(PARSING["a marker"]), {7})[0].changes

    assert changes == {7: 'the program printed "claim 7: hold", and not "claim 7: refuse"'}


def test_a_line_that_many_requests_lose_among_lines_that_are_alike_is_put_down_to_just_those():
    lost, clock = {n for n in range(REQUESTS) if n % 7 in (1, 2, 4)}, count(1000)

    def line(n, answer):
        return f"{next(clock)} [{'leak' if n % 7 < 5 else 'door'}] {answer}" + "\nESCALATE" * ("DECISION" in answer)

    (changes, _), runs = effects(by_line(line), lost)

    assert changes == dict.fromkeys(lost, 'the program did not print "ESCALATE"')
    assert runs <= 16


def test_changes_that_leave_the_totals_as_they_were_are_found():
    def swapped(n):
        return (
            reworded(n).replace("pay", "refuse")
            if n == 2
            else reworded(n).replace("refuse", "pay")
            if n == 5
            else reworded(n)
        )

    assert effects(by_line(lambda _, a: decision(a)), now=swapped)[0].changes.keys() == {2, 5}


def test_a_total_is_put_down_to_its_causes():
    def total(answers):
        return f"{sum(decision(each) == 'hold' for each in answers)} held"

    def both(answers):
        return by_line(PARSING["a marker"])(answers) + "\n" + total(answers)

    assert effects(both, LOST)[0].changes.keys() == LOST
    assert effects(total, {9})[0].changes.keys() == {9}
    assert effects(total, LOST)[0].changes.keys() >= LOST


def test_json_that_cannot_be_read_any_more_is_found_and_its_reworded_fields_are_not():
    def line(n, answer):
        try:
            return "{} {title} | {text} | {team}".format(n, **json.loads(answer))
        except ValueError:
            return f"{n} unread"

    def before(n):
        return json.dumps({"team": "sales", "title": "Late parcel", "text": f"Parcel {n} has not come yet."})

    def now(n):
        fields = json.dumps({"title": f"Parcel {n} is delayed", "text": "It is still on its way.", "team": "sales"})
        return f"Here it is: {fields}" if n in LOST else fields

    assert effects(by_line(line), before=before, now=now)[0].changes.keys() == LOST


def test_a_first_line_that_is_no_label_any_more_is_found_though_every_word_is_printed():
    program = by_line(lambda _, a: "\t".join(a.split("\n", 1)))

    def before(n):
        return f"pay\nClaim {n} is in order, we think."

    def now(n):
        return "Sure\n" * (n in LOST) + f"pay\nNothing is wrong with claim {n}."

    assert effects(program, before=before, now=now)[0].changes.keys() == LOST


def test_a_short_answer_hides_no_word_of_the_programs_own():
    def before(n):
        return ("Pay", "Refuse")[n % 2]

    def now(n):
        return "I would not refuse" if n == 2 else f"{before(n)} it"

    program = by_line(lambda n, a: f"{n} {'refuse' if 'refuse' in a.lower() else 'pay'}")

    assert effects(by_line(lambda _, a: a), before=before, now=now)[0].changes == {}
    assert effects(program, before=before, now=now)[0].changes.keys() == {2}


def test_the_printed_parts_of_an_answer_are_given_for_a_judge():
    changes, excerpts = effects(by_line(lambda _, a: a.splitlines()[1]))[0]

    parts = "You will hear from us within a week", "The papers of claim 6 are complete, and nothing more is needed"
    assert (changes, excerpts[captured(6), reworded(6)]) == ({}, parts)
