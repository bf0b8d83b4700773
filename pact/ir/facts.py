"""What a predicate can ask of a model."""

from collections.abc import Iterable, Iterator

from pact.ir.model import SPEEDS, Model
from pact.ir.predicates import Fact, Facts

_OF_EVERY_MODEL = ("context", "parameters", "self_hosted", "cost.input", "cost.output", "cost.hourly", *SPEEDS)
_COMMON = ("tool_calling", "structured_output", "vision", "audio", "video", "documents", "thinking", "reasoning")


def facts_of(model: Model) -> Facts:
    """A model's facts. A field of the model wins over a capability of its name, and that over a benchmark."""
    return {fact.name.casefold(): fact for fact in _facts(model)}


def fact_names(models: Iterable[Model]) -> set[str]:
    return {
        *_OF_EVERY_MODEL,
        *_COMMON,
        *(name for model in models for name in (*model.capabilities, *model.benchmarks)),
    }


def _facts(model: Model) -> Iterator[Fact]:
    yield from (Fact(name, figure.score, figure.lacks()) for name, figure in model.benchmarks.items())
    for name, value in model.capabilities.items():
        is_switch = name == "tool_calling" and isinstance(value, bool)
        yield Fact(name, ("native" if value else "prompt") if is_switch else value)
    yield Fact("self_hosted", bool(model.weights))
    cost, speed = model.cost, model.slo
    stated = {
        "context": min(filter(None, (model.context, model.serving.context))) if model.context else None,
        "parameters": model.parameters,
    }
    stated_costs = {f"cost.{part}": getattr(cost, part, None) for part in ("input", "output", "hourly")}
    yield from (Fact(name, value) for name, value in (stated | stated_costs).items() if value is not None)
    if cost and cost.output is None and (price := model.price()):
        yield Fact("cost.output", price.output, speed.lacks())
    for figure in SPEEDS:
        yield from (Fact(f"{figure}.{name}", value, speed.lacks()) for name, value in speed.statistics(figure).items())
        if (typical := speed.typical(figure)) is not None:
            yield Fact(figure, typical, speed.lacks())
