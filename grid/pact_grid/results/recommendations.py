"""What to ship for each agent of a run, and the fewest models that would serve them all."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean

from pact.ir.agent import BASE
from pact.ir.precision import BITS
from pact.ir.quantities import show_size
from pact_grid.protocol.axes import CandidateKey
from pact_grid.protocol.plan import REFERENCE, AgentPlan, CellKind, Plan, cell_kind
from pact_grid.protocol.text import counted, dollars, percent, span
from pact_grid.results.report import CellReport, Option, Recommendation

_COVERS_KEPT = 5000


def recommend(plan: Plan, cells: Sequence[CellReport]) -> tuple[tuple[Recommendation, ...], dict[str, tuple[str, ...]]]:
    """One recommendation for each agent; and for each of the fewest models, the agents that pass on it."""
    advice, fit = [], {}
    for agent, groups in _grouped(plan, cells).items():
        about = plan.agents[agent]
        options = [_option(group, cells, about) for group in groups.values()]
        passes = [option for option in options if option.passes]
        proven = [option for option in passes if option.proven]
        chosen = min(proven, key=_cheapest_first) if proven else min(passes, key=_best_first, default=None)
        as_written = (each for each in options if (each.variant, each.model) == (BASE, about.model))
        today = min(as_written, key=_plainest_first, default=None)
        sentence = _ship(chosen, cells, len(options)) if chosen else _why_none(options, cells, about)
        advice.append(Recommendation(agent=agent, sentence=sentence, chosen=chosen, today=today, volume=about.volume))
        if passes:
            # A team that needs several models is covered by no one of them.
            needs = (
                (each.model, *cells[each.cells[0]].other_models)
                for each in sorted(proven or passes, key=_cheapest_first)
            )
            fit[agent] = list(dict.fromkeys(map(" + ".join, needs)))
    return tuple(advice), fewest_models(fit)


def contenders(plan: Plan, cells: Sequence[CellReport], advice: Sequence[Recommendation]) -> list[list[str]]:
    """For each recommendation, the labels of the options that open trials could still put in its place."""
    grouped = _grouped(plan, cells)
    return [_contenders(grouped[each.agent].values(), cells, plan.agents[each.agent], each.chosen) for each in advice]


def _contenders(
    groups: Iterable[Sequence[int]], cells: Sequence[CellReport], about: AgentPlan, chosen: Option | None
) -> list[str]:
    found = []
    for numbers in groups:
        option, own = _option(numbers, cells, about), [cells[number] for number in numbers]
        # A FAIL holds whatever the open trials would give.
        can_pass = all(cell.verdict == "PASS" or (cell.verdict == "UNDECIDED" and _is_open(cell)) for cell in own)
        is_whole = {cell.suite for cell in own if not cell.part_of} >= set(about.suites)
        is_priced = all(cell.cases for cell in own)
        is_dearer = chosen and chosen.proven and is_priced and _cheapest_first(option)[:2] > _cheapest_first(chosen)[:2]
        if can_pass and is_whole and any(map(_is_open, own)) and option != chosen and not is_dearer:
            found.append(option.label)
    return found


def _is_open(cell: CellReport) -> bool:
    return bool(cell.pending or cell.errors)


def _grouped(plan: Plan, cells: Sequence[CellReport]) -> dict[str, dict[CandidateKey, list[int]]]:
    """For each agent and each of its options, the places of its cells."""
    grouped: dict[str, dict[CandidateKey, list[int]]] = defaultdict(lambda: defaultdict(list))
    for number, cell in enumerate(cells):
        kind = cell_kind(model=cell.model, adapter=cell.adapter)
        if kind not in (CellKind.GIVEN, CellKind.VECTORS) and cell.agent in plan.agents:
            grouped[cell.agent][CandidateKey.of(cell)].append(number)
    return grouped


def fewest_models(fit: Mapping[str, Sequence[str]]) -> dict[str, tuple[str, ...]]:
    """The fewest models that serve every agent, each with its agents.

    `fit` has each agent's models, the preferred first. It is exact unless a round has over 5,000 partial covers.
    """
    served: dict[str, set[str]] = defaultdict(set)
    for agent, models in fit.items():
        for model in models:
            served[model].add(agent)
    hardest_first = sorted(fit, key=lambda agent: len(fit[agent]))
    covers: dict[frozenset[str], tuple[str, ...]] = {frozenset(): ()}
    while frozenset(fit) not in covers:
        grown: dict[frozenset[str], tuple[str, ...]] = {}
        for covered, models in covers.items():
            for model in fit[next(agent for agent in hardest_first if agent not in covered)]:
                grown.setdefault(covered | served[model], (*models, model))
        covers = dict(sorted(grown.items(), key=lambda cover: -len(cover[0]))[:_COVERS_KEPT])
    return {model: tuple(agent for agent in fit if agent in served[model]) for model in covers[frozenset(fit)]}


def _option(numbers: Sequence[int], cells: Sequence[CellReport], about: AgentPlan) -> Option:
    own = [cells[number] for number in numbers]
    passes = all(cell.verdict == "PASS" for cell in own) and {cell.suite for cell in own} >= set(about.suites)
    costs = [cell.cost_per_trial_usd for cell in own if cell.cost_per_trial_usd is not None]
    scores = [cell.score for cell in own if cell.score is not None]
    return Option(
        **CandidateKey.of(own[0])._asdict(),
        cells=tuple(numbers),
        passes=passes,
        proven=passes and all(cell.proven for cell in own),
        score=fmean(scores) if scores else None,
        cost_per_request_usd=fmean(costs) if len(costs) == len(own) else None,
        peak_bytes=max(cell.peak_bytes for cell in own) or None,
    )


def _plainest_first(option: Option) -> tuple[bool, float]:
    return option.adapter != REFERENCE, -BITS.get(option.precision or "", 0)


def _cheapest_first(option: Option) -> tuple[float, float, float]:
    """A sort key, by which what is unknown is never cheap."""
    cost = math.inf if option.cost_per_request_usd is None else option.cost_per_request_usd
    return cost, option.peak_bytes or math.inf, -(option.score or 0)


def _best_first(option: Option) -> tuple[float, ...]:
    return -(option.score or 0), *_cheapest_first(option)


def _ship(chosen: Option, cells: Sequence[CellReport], among: int) -> str:
    own = [cells[number] for number in chosen.cells]
    needs = [f"needs {show_size(chosen.peak_bytes)} of memory"] if chosen.peak_bytes else []
    if chosen.cost_per_request_usd is not None:
        needs.append(f"costs {dollars(chosen.cost_per_request_usd * 1000)} for 1,000 requests")
    if shares := [cell.escalated for cell in own if cell.escalated is not None]:
        needs.append(f"hands {fmean(shares):.1%} on to {', then '.join(own[0].escalates_to)}")
    needs += [f"also runs {name}" for name in own[0].other_models if name not in own[0].escalates_to]
    needs += [f"degrades {name}" for name in dict.fromkeys(name for cell in own for name in cell.degraded)]
    facts = f"it scores {', and '.join(map(_scored, own))}" + "".join(f", and {need}" for need in needs)
    if chosen.proven:
        return f"Ship {chosen.label}: {facts}. The pass is proven."
    return f"The best pass is {chosen.label}: {facts}. It is not proven: {_why_unproven(own, among)}."


def _why_unproven(own: Sequence[CellReport], among: int) -> str:
    """Of an option's cells. It is the best of `among` in the run, and there may have been more before."""
    ever, more = max(cell.candidates or 0 for cell in own), max(cell.cases_to_prove or 0 for cell in own)
    settling = f"about {counted(more, 'more case')} would settle it"
    if not (kinds := {kind for cell in own for kind in cell.doubts}):
        # The figure allows for the other candidates only in a run whose plan counts them.
        is_alone = among > 1 and not (ever and all(cell.judge_error is None for cell in own))
        as_best = f" by itself, and more as the best of {among:,}" if is_alone else ""
        return settling + as_best if more else "it could be luck"
    doubts = list(dict.fromkeys(text for cell in own for text in cell.doubts.values()))
    if kinds == {"selection"} and among >= max(ever, 2):
        doubts = [f"as the best of {among:,} it could be luck"]
    return "; ".join([*doubts, settling] if more and kinds <= {"selection", "chance"} else doubts)


def _why_none(options: Sequence[Option], cells: Sequence[CellReport], about: AgentPlan) -> str:
    best = min(options, key=lambda each: (each.score is None, *_best_first(each)))
    own = [cells[number] for number in best.cells]
    if not (short := next((cell for cell in own if cell.verdict != "PASS"), None)):
        missing = ", ".join(suite for suite in about.suites if all(cell.suite != suite for cell in own))
        return f"No recommendation: {best.label} passes what was run, but the contract also needs {missing}."
    why = "; ".join(short.reasons) or f"it scores {_scored(short)}"
    return f"No recommendation: nothing has passed. The nearest is {best.label}, which is {short.verdict}: {why}."


def _scored(cell: CellReport) -> str:
    measure = " agreement with a model's labels" if cell.measures == "agreement" else ""
    spread = f"likely {span(cell.interval or (0, 1))}; {cell.min_score * 100:g}% is needed"
    return f"{percent(cell.score or 0, cell.min_score)}{measure} on {cell.suite} ({spread})"
