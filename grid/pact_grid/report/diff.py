"""`pact.diff/v1`: two runs, cell by cell and case by case."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal

from pydantic import Field

from pact.errors import PactError, refusal
from pact.ir.precision import DTYPES
from pact.verdicts.paired import DiffVerdict, PairedComparison, holm, verdict_on
from pact_grid.protocol.axes import CELL_AXES, CandidateKey
from pact_grid.protocol.plan import BoundTool, FrozenModel
from pact_grid.report.check_diffs import CheckDiff, check_diffs
from pact_grid.report.uncompared import CellPair, DiffedCell, DiffedRun, uncompared
from pact_grid.results.report import CellReport
from pact_grid.store.sql import connected
from pact_grid.store.store import Store, has_purpose

_MAY_DIFFER = [
    (*axes, *of_precision)
    for axes in ((), ("model",), ("adapter",), ("variant", "model", "adapter"), ("suite",))
    for of_precision in ((), ("precision",), ("precision", "quantisation"))
]
"""What is left unpaired may differ in the next of these, so that an agent that moved to another model is compared."""
FLIPS_KEPT = 100

# With unequal repeats the sign of a difference is not symmetric when nothing changed, so both sides use the fewer.
# The copies of one input tend to flip together, so they are one case, whose gain is their mean.
_PAIRED_CASES = """
CREATE TEMP TABLE paired AS
WITH sides AS (
    SELECT pair, side, case_id, content, input, any_value(repeats) AS repeats, any_value(expected) AS expected,
        count_if(status = 'passed') AS passed, arg_min(output, (status = 'passed', repeat_index)) AS output,
        arg_min(if(len(failed_checks) > 0, failed_checks, flags), (status = 'passed', repeat_index)) AS failed
    FROM _trials JOIN pairs USING (run, cell) JOIN _cases USING (run, suite, position)
    ANTI JOIN lost USING (pair, side, position)
    WHERE repeat_index < repeats AND position < counted AND status != 'error'
    GROUP BY pair, side, position, case_id, content, input HAVING count(*) = any_value(repeats)
), copies AS (
    SELECT pair, case_id, content, input, b.expected, a.output AS before, b.output AS after,
        if(b.passed > a.passed, a.failed, b.failed) AS failed, b.passed - a.passed AS own_gain,
        avg(b.passed - a.passed) OVER (PARTITION BY pair, content) / a.repeats AS gain
    FROM (FROM sides WHERE side = 0) a JOIN (FROM sides WHERE side = 1) b USING (pair, case_id, content, input)
)
SELECT * EXCLUDE (content, own_gain) FROM copies
QUALIFY row_number() OVER (PARTITION BY pair, content ORDER BY own_gain * sign(gain) DESC, case_id) = 1
"""
_SUMS = "SELECT pair, count(*), count_if(gain > 0), count_if(gain < 0), avg(gain) FROM paired GROUP BY pair"
_FLIPS = f"""
SELECT * EXCLUDE (gain), gain > 0 AS better FROM paired WHERE gain != 0
QUALIFY row_number() OVER (PARTITION BY pair, gain > 0 ORDER BY case_id) <= {FLIPS_KEPT} ORDER BY pair, better, case_id
"""


class ConfigEdit(FrozenModel):
    """One field of an agent, a model or a suite that differs between the runs."""

    where: str
    path: str
    before: Any
    after: Any


class Flip(FrozenModel):
    """A case that did better or worse in the later run, with both answers."""

    case_id: str
    input: str
    expected: str
    before: str
    after: str
    better: bool
    failed: tuple[str, ...]
    """The checks that the worse side failed, or where it names none, its flags."""


class CellDiff(FrozenModel):
    """One cell in both runs, with the paired test on the cases that they share."""

    before: CellReport
    after: CellReport
    cases: int
    """Those that both runs graded in full, and that were not edited. The copies of one input count once."""
    better: int
    worse: int
    difference: float
    p_value: float
    adjusted_p: float
    """By Holm's method, over all the pairs of cells."""
    change: DiffVerdict
    """A regression also where only one of `checks` is."""
    flipped: tuple[Flip, ...]
    checks: tuple[CheckDiff, ...] = ()
    """Where the suite has several checks or fields: those on which some case flipped."""


class Diff(FrozenModel):
    """What changed from one run to another."""

    format: Literal["pact.diff/v1"] = Field(alias="schema")
    before: str
    after: str
    finished: bool
    """Whether both runs are. If not, a regression may be hidden."""
    regressions: int
    """The cells whose `change` is one, and those in `displaced`."""
    uncompared: tuple[str, ...]
    """Each change behind which a regression may be hidden, such as other checks or deleted cases."""
    changes: tuple[ConfigEdit, ...]
    cells: tuple[CellDiff, ...]
    removed: tuple[CellReport, ...]
    added: tuple[CellReport, ...]
    displaced: tuple[CellReport, ...]
    """Those of `removed` that passed, where cells of the same agent or suite were added and none of them passes."""
    caveats: dict[str, str]
    """By suite, what its author says that its verdicts do not show: in the later run, or else in the earlier."""


def diff_runs(store: Store, before: str, after: str) -> Diff:
    """Compares two runs. A gate may pass only on `finished`, with no `regressions` and nothing `uncompared`."""
    old, new = DiffedRun(store, before), DiffedRun(store, after)
    pairs = [
        CellPair(old.side(first), new.side(second)) for first, second in _paired(old.report.cells, new.report.cells)
    ]
    sums, flips, checks = _tallied(store, pairs) if pairs else ([], {}, {})
    chances = [pair.p_value(tally) for pair, tally in zip(pairs, sums, strict=True)]
    cells = tuple(
        CellDiff(
            before=pair.before.result,
            after=pair.after.result,
            **vars(tally),
            p_value=chance,
            adjusted_p=adjusted,
            change=_change(pair, tally, adjusted, checks[number]),
            checks=tuple(checks[number]),
            flipped=tuple(flips[number]),
        )
        for number, (pair, tally, chance, adjusted) in enumerate(zip(pairs, sums, chances, holm(chances), strict=True))
    )
    edits = {(edit.where, edit.path): edit for pair in pairs for edit in _edits(pair)}
    were, are = {pair.before.number for pair in pairs}, {pair.after.number for pair in pairs}
    removed = tuple(cell for number, cell in enumerate(old.report.cells) if number not in were)
    added = tuple(cell for number, cell in enumerate(new.report.cells) if number not in are)
    displaced = tuple(cell for cell in removed if _is_displaced(cell, added))
    return Diff(
        schema="pact.diff/v1",
        before=before,
        after=after,
        finished=old.report.finished and new.report.finished,
        regressions=sum(cell.change == "regression" for cell in cells) + len(displaced),
        uncompared=uncompared(old, new, pairs, [tally.cases for tally in sums]),
        changes=tuple(edits.values()),
        cells=cells,
        removed=removed,
        added=added,
        displaced=displaced,
        caveats=old.plan.caveats() | new.plan.caveats(),
    )


def run_before(store: Store, run: str) -> str:
    """The last run before `run` that has a cell to compare with one of its own."""
    cells = store.report(run).cells
    for earlier in (each for each in reversed(store.runs()) if each < run and not has_purpose(each)):
        with suppress(PactError):  # A damaged log is passed over.
            if _paired(store.report(earlier).cells, cells):
                return earlier
    cause = f"no run before {run} has a cell like one of its own"
    raise refusal("RUN", cause, "no-runs", "change something and use `pact grid run` again, or name two runs")


def _paired(old: Sequence[CellReport], new: Sequence[CellReport]) -> list[tuple[int, int]]:
    pairs: list[tuple[int, int]] = []
    for differing in _MAY_DIFFER:
        alike: dict[tuple[str | None, ...], tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        for side, cells in enumerate((old, new)):
            for number in set(range(len(cells))) - {pair[side] for pair in pairs}:
                shared = (name for axis, name in _names(cells[number]).items() if axis not in differing)
                alike[tuple(shared)][side].append(number)
        pairs += [(first[0], second[0]) for first, second in alike.values() if len(first) == len(second) == 1]
    return sorted(pairs)


def _names(cell: CellReport) -> dict[str, str | None]:
    precision = cell.served_precision
    names = {axis: getattr(cell, axis) for axis in CELL_AXES}
    return names | {"precision": precision, "quantisation": None if precision in DTYPES else precision}


def _tallied(
    store: Store, pairs: Sequence[CellPair]
) -> tuple[list[PairedComparison], Mapping[int, list[Flip]], Mapping[int, list[CheckDiff]]]:
    """For each pair, its sums, flipped cases and checks. Cells that were graded differently have no case in common."""
    import pyarrow as pa

    rows = [
        {"pair": number, "side": side, "run": each.run.report.run, "cell": each.number, "suite": each.cell.suite}
        | {"repeats": min(pair.before.suite.repeats, pair.after.suite.repeats)}
        | {"counted": each.counted if pair.graded_alike else 0}
        for number, pair in enumerate(pairs)
        for side, each in enumerate((pair.before, pair.after))
    ]
    lost = [{"pair": number, "side": 0, "position": at} for number, pair in enumerate(pairs) for at in pair.lost]
    columns = pa.schema((name, pa.int64()) for name in ("pair", "side", "position"))
    flips: dict[int, list[Flip]] = defaultdict(list)
    runs = [side.run.report.run for side in (pairs[0].before, pairs[0].after)]
    with connected(store, runs, ["cases", "attempts"]) as tables:
        tables.register("pairs", pa.Table.from_pylist(rows))
        tables.register("lost", pa.Table.from_pylist(lost, columns))
        tables.execute(_PAIRED_CASES)
        sums = {number: PairedComparison(*figures) for number, *figures in tables.sql(_SUMS).fetchall()}
        for row in tables.sql(_FLIPS).to_arrow_table().to_pylist():
            flips[row["pair"]].append(Flip(**row))
        checks = check_diffs(tables, pairs)
    return [sums.get(number, PairedComparison(0, 0, 0, 0.0)) for number in range(len(pairs))], flips, checks


def _change(pair: CellPair, tally: PairedComparison, chance: float, checks: Sequence[CheckDiff]) -> DiffVerdict:
    before, after = pair.before.result, pair.after.result
    if after.verdict == "UNSUPPORTED":
        return "none" if before.verdict == "UNSUPPORTED" else "regression"
    if pair.has_a_part and not _lost_pass(before, after):
        return "unknown"  # Its cases may have been chosen for how they did before.
    if _lost_pass(before, after) or any(check.change == "regression" for check in checks):
        return "regression"
    if not pair.graded_alike:
        return "unknown"
    if before.verdict == "UNSUPPORTED":
        return "improvement" if after.cases else "regression"
    return verdict_on(tally, chance)


def _lost_pass(before: CellReport, after: CellReport) -> bool:
    """A cell that open trials or unchosen cases leave undecided has lost nothing yet. No gate passes its run."""
    still_open = after.verdict == "UNDECIDED" and bool(after.errors or after.pending or after.part_of)
    return before.verdict == "PASS" and after.verdict != "PASS" and not still_open


def _is_displaced(removed: CellReport, added: Sequence[CellReport]) -> bool:
    """Whether a pass was lost where several cells took its place, or its agent was renamed."""
    of_its_suite = [cell for cell in added if cell.suite == removed.suite]
    of_its_agent = [cell for cell in added if cell.agent == removed.agent]
    successors = [cell for cell in of_its_suite if cell.agent == removed.agent] or of_its_suite + of_its_agent
    return bool(successors) and all(_lost_pass(removed, cell) for cell in successors)


def _edits(pair: CellPair) -> Iterator[ConfigEdit]:
    for (_, first), (where, second) in zip(_parts(pair.before), _parts(pair.after), strict=True):
        yield from (
            ConfigEdit(where=where, path=path, before=was, after=now) for path, was, now in _leaves(first, second)
        )


def _parts(side: DiffedCell) -> list[tuple[str, Any]]:
    plan, cell, suite = side.run.plan, side.cell, side.suite
    strategy = plan.strategies[cell.strategy].model_dump(mode="json")
    strategy["tools"] = {name: _tool(each) for name, each in side.tools.items()}
    graded = {"min_score", "confidence", "repeats", "checks_digest", "judge_settings", "cases", "cases_digest"}
    judges = {name: plan.bindings[key].identity() for name, key in suite.judges.items()}
    checks, uses = {}, Counter[str]()
    for use in suite.checks:
        uses[use.metric] += 1
        checks[f"{use.metric} {uses[use.metric]}" if uses[use.metric] > 1 else use.metric] = use.data()
    grading = {"name": cell.suite, "checks": checks, "judges": judges, "caveat": plan.caveats().get(cell.suite)}
    grading["user"] = side.user
    names = CandidateKey.of(cell)._replace(precision=side.result.served_precision)._asdict()
    return [
        (f"{cell.agent} {cell.variant}", strategy),
        (f"{cell.agent} {cell.variant} on {cell.model}", names),
        (f"{cell.agent}'s contract", cell.model_dump(mode="json", include={"slo", "hardware_limit"})),
        (f"model {cell.model}", plan.bindings[cell.binding].identity()),
        (f"suite {cell.suite}", grading | suite.model_dump(mode="json", include=graded)),
    ]


def _tool(bound: BoundTool) -> dict[str, Any]:
    """A tool's fields, with the digest of its code under the name of the file."""
    file = str(bound.tool.ref).rpartition(":")[0]
    return {f"code in {file}" if name == "code" else name: value for name, value in bound.identity().items()}


def _leaves(before: Any, after: Any, path: str = "") -> Iterator[tuple[str, Any, Any]]:
    if isinstance(before, dict) and isinstance(after, dict):
        for name in before | after:
            yield from _leaves(before.get(name), after.get(name), f"{path}.{name}" if path else name)
    elif before != after:
        yield path, before, after
