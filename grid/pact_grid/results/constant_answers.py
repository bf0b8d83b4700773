"""Takes the proof from a PASS that a constant answer would have earned too."""

from collections import defaultdict
from collections.abc import Sequence

from pact.verdicts.constant import is_no_better_than, is_no_better_than_a_label, sufficient_answer
from pact.verdicts.tally import Tally
from pact_grid.protocol.axes import CandidateKey
from pact_grid.protocol.plan import Plan
from pact_grid.results.history import CellHistory
from pact_grid.results.report import CellReport


def with_constant_doubts(plan: Plan, cells: Sequence[CellReport], pasts: Sequence[CellHistory]) -> list[CellReport]:
    """The cells, with that doubt added. A suite may ask for one answer if the option passes another with others."""
    bars = [max(cell.min_score, planned.baseline_bar or 0) for cell, planned in zip(cells, plan.cells, strict=True)]
    passes = [number for number, cell in enumerate(cells) if cell.verdict == "PASS"]
    constants = {n: _sufficient(pasts[n], bars[n]) for n in passes}
    by_option: dict[tuple[str, CandidateKey], set[int | None]] = defaultdict(set)
    for number in passes:
        by_option[_option(cells[number])].add(constants[number])
    found = list(cells)
    for number in passes:
        cell, tally = cells[number], pasts[number].tally
        # No number of cases would prove a score that is below the commonest label's.
        trails = (cell.score or 0) < tally.settings.sample.constant_score
        if not (cell.proven or cell.doubts or trails):
            continue
        sample, is_shown_to_vary = tally.settings.sample, len(by_option[_option(cell)]) > 1
        idle, held = bytes.fromhex(plan.cells[number].passed_by_nothing or ""), _held(tally, bars[number])
        if held and all(is_no_better_than(part, idle, least) for part, least in held):
            doubt = "doing nothing meets the bar, and it is not shown to do better"
        elif is_no_better_than_a_label(tally, bars[number]):
            doubt = f"a constant answer scores {sample.constant_score:.0%}, and it is not shown to do better"
        elif constants[number] is not None and (sample.commonest or not is_shown_to_vary):
            doubt = "it passes with a constant answer, whatever the input; add cases that need another"
        else:
            continue
        doubts, more = {"constant": doubt} | cell.doubts, None if trails else cell.cases_to_prove
        found[number] = cell.model_copy(update={"proven": False, "doubts": doubts, "cases_to_prove": more})
    return found


def _held(tally: Tally, bar: float) -> list[tuple[Tally, float]]:
    """What a PASS rests on: the suite's bar; or if only its checks have bars, all of those."""
    return [(tally, bar)] if bar else [(part, own.min_score) for own, part in tally.bars_alone()]


def _sufficient(past: CellHistory, bar: float) -> int | None:
    """An answer that alone meets those bars."""
    answers = {sufficient_answer(tally, past.answers, least) for tally, least in _held(past.tally, bar)}
    return answers.pop() if len(answers) == 1 else None


def _option(cell: CellReport) -> tuple[str, CandidateKey]:
    return cell.agent, CandidateKey.of(cell)
