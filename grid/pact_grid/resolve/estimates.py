"""What a candidate will cost and how fast it will be, as far as that is known before it runs."""

import math
from collections.abc import Iterator
from dataclasses import replace

from pact.ir.contract import Slo
from pact.ir.model import Model, Speed
from pact.ir.strategy_builder import variant_of
from pact.loader import LoadedWorkspace
from pact.verdicts.slo import judge_slo
from pact_catalog.hosted import described
from pact_grid.measure.records import Measurement
from pact_grid.plan.calls import calls_of
from pact_grid.plan.estimate import USUAL_ANSWER
from pact_grid.plan.matrix import Candidate
from pact_grid.plan.tokens import prompt_tokens

_UNKNOWN_SHARE = 0.5
"""What a stage is taken to hand on, where no fit has measured that."""


def _stage_shares(loaded: LoadedWorkspace, candidate: Candidate) -> dict[str | None, float]:
    """The share of the inputs that each model of a cascade is asked. None stands for the candidate's own."""
    strategy, learned = candidate.strategy, variant_of(loaded.workspace, candidate.agent, candidate.variant).learned
    fitted = {len(strategy.escalate): learned.escalated} if learned and learned.escalated is not None else {}
    stages = enumerate(strategy.model_stages(), 1 if strategy.answers_by_example else 0)
    return {stage.model: fitted.get(place, _UNKNOWN_SHARE**place) for place, stage in stages}


def input_tokens(loaded: LoadedWorkspace, candidate: Candidate) -> float:
    """The input tokens of one call, in the suite where they are most."""
    suites = loaded.workspace.agents[candidate.agent].contract.evals
    sizes = (prompt_tokens(candidate.strategy, loaded.cases[name]) for name in suites if len(loaded.cases[name]))
    return max(sizes, default=0)


def cost_per_trial(loaded: LoadedWorkspace, candidate: Candidate, model: Model, measured: Measurement | None) -> float:
    """Dollars, as measured, or with answers at `max_tokens` or of usual length. An unknown cost is infinite."""
    if measured and measured.trials_per_second and model.cost and model.cost.hourly is not None:
        return model.cost.hourly / 3600 / measured.trials_per_second
    cost, shares = 0.0, _stage_shares(loaded, candidate)
    for calls in calls_of(candidate.strategy):
        if own := calls.strategy.model:
            price = described(loaded.catalog[own]).price()
        else:
            price = model.price(measured.tokens_per_second if measured else None)
        if price is None:
            return math.inf
        read = input_tokens(loaded, replace(candidate, strategy=calls.strategy))
        share = shares.get(own, 1) if calls.strategy.escalate else 1
        cost += share * calls.usual * price.of(round(read), calls.max_tokens or USUAL_ANSWER)
    return cost


def seconds_per_trial(
    loaded: LoadedWorkspace, candidate: Candidate, model: Model, measured: Measurement | None
) -> float:
    """Seconds, as measured or by the catalogue. An unknown time is infinite."""
    if measured and measured.trial_seconds:
        return measured.trial_seconds
    shares, tokens = _stage_shares(loaded, candidate), _longest(loaded, candidate)
    each = (
        share * _seconds_per_call(described(loaded.catalog[name]) if name else model, tokens)
        for name, share in shares.items()
        if share
    )
    return candidate.strategy.usual_calls() / (len(shares) or 1) * sum(each)


def _seconds_per_call(model: Model, tokens: int) -> float:
    ttft, tpot, e2e, throughput = map(model.slo.typical, ("ttft", "tpot", "e2e", "throughput"))
    return e2e or (tokens / throughput if throughput else (ttft or 0) + tokens * (tpot or 0)) or math.inf


def _longest(loaded: LoadedWorkspace, candidate: Candidate) -> int:
    return candidate.strategy.settings.max_tokens or loaded.profile.settings.max_tokens or USUAL_ANSWER


def slo_misses(loaded: LoadedWorkspace, candidate: Candidate, model: Model, strict: bool) -> Iterator[str]:
    """Says where the catalogue's figures show that a candidate cannot keep the SLO. No figure rules nothing out."""
    slo = loaded.workspace.agents[candidate.agent].contract.slo
    if not (strict and model.slo.lacks()):
        yield from _too_slow(loaded, slo, model.slo, "the catalogue")
    if slo.cost and (price := model.price()):
        least = price.of(round(input_tokens(loaded, candidate)), 1)
        for statistic, limit in slo.cost.items():
            if _rank(statistic) >= 50 and not (result := judge_slo("cost", statistic, limit, [least], 1)).met:
                yield f"contract.slo: for the prompt alone, {result}"


def measured_misses(loaded: LoadedWorkspace, slo: Slo, measured: Measurement) -> Iterator[str]:
    decoding = measured.decode_tokens_per_second
    speed = Speed(
        ttft=measured.first_token_seconds or None,
        tpot=1 / decoding if decoding else None,
        e2e=measured.trial_seconds or None,
        concurrency=measured.concurrency,
    )
    yield from _too_slow(loaded, slo, speed, f"the measurement {measured.run}")


def _too_slow(loaded: LoadedWorkspace, slo: Slo, speed: Speed, source: str) -> Iterator[str]:
    if speed.concurrency > (slo.concurrency or loaded.profile.slo_concurrency or 1):
        return  # Under less load it may be faster.
    for figure, statistic, limit in slo.limits():
        own = _bounding(speed, figure, statistic) if figure != "cost" else []
        bounds = own + (_bounding(speed, "ttft", statistic) if figure == "e2e" else [])
        if bounds and not (result := judge_slo(figure, "worst", limit, bounds, len(bounds))).met:
            yield f"contract.slo: by {source}, {str(result).replace('worst', statistic, 1)}"


def _bounding(speed: Speed, figure: str, statistic: str) -> list[float]:
    """The estimates that `statistic` can be no better than: a p95 is no better than the median."""
    typical = speed.typical(figure)
    known = speed.statistics(figure) or ({"p50": typical} if typical else {})
    return [value for name, value in known.items() if _rank(name) <= _rank(statistic)]


def _rank(statistic: str) -> float:
    return {"mean": 50.0, "worst": 100.0}.get(statistic) or float(statistic[1:])
