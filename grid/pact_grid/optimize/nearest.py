"""The first stages of `auto`: the nearest examples answer, are shown to the model, or answer unless they are unsure."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from pact.harness.example_values import copied_slots
from pact.harness.neighbours import answer_key
from pact.ir.escalation import Escalation
from pact.ir.learning import Edit, Example, NearestExamples
from pact.loader.example_pools import example_in
from pact_grid.optimize.edits import name_of
from pact_grid.optimize.examples import ShowableCases
from pact_grid.optimize.optimizer import Case, Task
from pact_grid.optimize.racing import lead_of, race
from pact_grid.optimize.result import ModelAlone
from pact_grid.optimize.splits import labels_of
from pact_grid.optimize.threshold import Observation, best_threshold

_FIRST_UNSURE = 32
_CLEAR = 2
"""How many times its noise a cascade must lead the examples alone by. The best of many thresholds often has once."""


def ways_by_example(task: Task) -> list[NearestExamples]:
    """The ways for examples to answer alone: the nearest one, a vote of each size that the profile names, and slots."""
    sizes = task.profile.default("search.nearest")
    votes = (NearestExamples(nearest=size, answer="vote") for size in sizes)
    return [NearestExamples(nearest=1, answer="nearest"), *votes, *_by_slots(task, max(sizes))]


def answer_by_example(task: Task, start: Edit) -> None:
    """Races the best way for the examples to answer alone, where answers recur or copy from their inputs."""
    answers, ways = list(map(answer_key, _examples(task))), ways_by_example(task)
    if not 0 < len(set(answers)) <= len(answers) // 2:
        ways = [way for way in ways if way.answer == "slots"]
    race(task, _best_on_train(task, start, ways)[:1])


def score_by_examples(task: Task) -> float | None:
    """The best score on validation of the candidates in which the examples give every answer."""
    alone = (edit for edit in task.candidates() if _is_by_example(edit) and not task.strategy_of(edit).escalate)
    return max(map(task.score, _fully_validated(task, alone)), default=None)


def best_by_model(task: Task) -> ModelAlone | None:
    """The best on validation of the candidates in which the target model gives every answer."""
    strategies = ((edit, task.strategy_of(edit)) for edit in _fully_validated(task, task.candidates()))
    alone = [(edit, each) for edit, each in strategies if not (each.answers_by_example or each.escalate)]
    if not alone:
        return None
    edit, strategy = max(alone, key=lambda pair: task.score(pair[0]))
    nearest = strategy.picking.shown if strategy.picking else None
    return ModelAlone(validation=task.score(edit), nearest=nearest, is_baseline=edit == Edit())


def _fully_validated(task: Task, edits: Iterable[Edit]) -> Iterator[Edit]:
    keys = {case.key for case in task.validation}
    return (edit for edit in edits if keys <= task.passes(edit).keys())


def _examples(task: Task) -> Iterator[dict[str, Any]]:
    return filter(None, map(example_in, task.train))


def _by_slots(task: Task, shown: int) -> list[NearestExamples]:
    """Slot filling, if the examples copy any value. A model that is handed the input is `shown` so many of them."""
    sample = map(Example.model_validate, islice(_examples(task), task.profile.default("search.left_out")))
    way = NearestExamples(nearest=max(task.profile.default("search.slots"), shown), answer="slots", show=shown)
    return [way] if copied_slots(sample) else []


def show_nearest(task: Task, start: Edit, member: str = "") -> Edit | None:
    """Races several numbers of nearest examples, with a shortlist and without. Gives the best of them."""
    most = ShowableCases(task, start, member).most
    sizes = [min(size, most) for size in task.profile.default("search.nearest")] if most else []
    tools = {call["name"] for each in _examples(task) for call in each.get("tool_calls", ())}
    shortlists = (True, False) if len(tools or labels_of(task.train)) > 1 else (False,)
    edits = (
        start.for_member(member, examples=NearestExamples(nearest=size), shortlist=shortlist)
        for shortlist in shortlists
        for size in sizes
    )
    return race(task, list(edits))


def hand_on_unsure(task: Task, asking: Edit) -> None:
    """Lets the examples that `asking` shows answer first, and asks the model only where it does better than they do."""
    if not (isinstance(shown := asking.examples, NearestExamples) and any(map(_is_by_example, task.candidates()))):
        return
    leader, ways = task.best(), [shown.model_copy(update={"answer": how}) for how in ("nearest", "vote")]
    ways += _by_slots(task, shown.nearest)
    if not (ranked := _best_on_train(task, asking.but(shortlist=None), ways)):
        return
    # No case is its own example, so the training cases are fair to all that learned nothing else from them.
    cases = [*task.validation, *(_left_out(task, ranked) if _is_by_example(leader) else ())]
    first, _ = task.roll_out([(ranked[0], cases), (leader, cases)])
    task.choose(leader)
    margins = {each.case.key: next(iter(each.confidences), 0) or 0 for each in first}
    kept = task.passes(ranked[0])
    asked = dict(_asked(task, asking, sorted(cases, key=lambda case: margins[case.key]), ranked[0]))
    task.choose(leader)
    seen = {key: Observation(margin, kept[key], asked.get(key, kept[key])) for key, margin in margins.items()}
    below = best_threshold(list(seen.values())).below
    foreseen = {key: each.handed_on if each.confidence < below else each.kept for key, each in seen.items()}
    cascade = asking.but(
        examples=ranked[0].examples, escalate=[Escalation(below=below), *task.strategy_of(asking).escalate]
    )
    lead = lead_of(foreseen, task.passes(leader), [cases])
    needed = lead.noise * (_CLEAR if _is_by_example(leader) else 1)
    if any(margin < below for margin in margins.values()) and lead.cases > needed:
        task.roll_out([(cascade, task.validation)])
        task.choose(cascade)


def _asked(task: Task, asking: Edit, unsure_first: Sequence[Case], first: Edit) -> Iterator[tuple[str, bool]]:
    """How the model does on ever surer cases, for as long as it gains on the examples' answer and the budget lasts."""
    kept, done = task.passes(first), 0
    while True:
        spare = int(task.calls_left / task.calls_for(asking)) - len(task.validation)
        band = unsure_first[done : done + max(min(done or _FIRST_UNSURE, spare), 0)]
        (rollouts,) = task.roll_out([(asking, band)])
        yield from ((each.case.key, each.passed) for each in rollouts)
        if sum(each.passed - kept[each.case.key] for each in rollouts) <= 0:
            return
        done += len(band)


def _is_by_example(edit: Edit) -> bool:
    return isinstance(edit.examples, NearestExamples) and bool(edit.examples.answer)


def _left_out(task: Task, edits: Sequence[Edit]) -> Sequence[Case]:
    """The training cases to try answers by example on. Where a judge grades them, they take a part of the budget."""
    most, calls = task.profile.default("search.left_out"), sum(map(task.calls_for, edits))
    return task.train[: min(most, int(task.calls_left / calls / 4)) if calls else most]


def _best_on_train(task: Task, start: Edit, ways: Sequence[NearestExamples]) -> list[Edit]:
    """Ranks ways to answer by example on the training cases, which are many more than validation has."""
    barred = {name_of(each.edit) for each in task.rejected}
    edits = [edit for way in ways if name_of(edit := start.but(examples=way)) not in barred]
    cases = _left_out(task, edits) if len(edits) > 1 else ()
    task.roll_out([(edit, cases) for edit in edits])
    passes = [task.passes(edit) for edit in edits]
    passed = [sum(each[case.key] for case in cases) for each in passes]
    return [edit for _, edit in sorted(zip(passed, edits, strict=True), key=lambda pair: -pair[0])]
