"""The conformance matrix and the wire diffs, for a terminal and as Markdown."""

from collections.abc import Iterator, Sequence

from pact.harness.adapter import FEATURES
from pact_grid.conformance.result import AdapterResult, Conformance, RawResult
from pact_grid.protocol.text import counted
from pact_grid.report.sections import Sections
from pact_grid.results.report import Comparison

_SHOWN = 110


def _summary(result: Conformance) -> str:
    reached = sum((adapter.level or "") >= result.tested for adapter in result.adapters)
    level = f"{result.tested} or above" if result.tested < "L4" else result.tested
    line = f"{reached} of {counted(len(result.adapters), 'adapter')} at {level}."
    if result.model:
        model = f"{result.model} under {result.engine}" if result.engine else result.model
        line += f" L2 is on {model}, with ε = {result.epsilon:g} and {counted(result.model_calls, 'model call')}."
    return line if result.finished else f"{line} Not finished."


def conformance_sections(result: Conformance) -> Sections:
    """What `conform` found of each adapter, as a summary and tables."""
    sections = {
        "Levels": [
            ["adapter", "level", "against reference", "against its native", "not native"],
            *map(_level_row, result.adapters),
        ],
        "What stops an adapter": [
            ["adapter", "cause"],
            *([each.adapter, cause] for each in result.adapters for cause in each.stopped_by),
        ],
        "Declared limits": [["adapter", "feature", "what happens"], *_limits(result.adapters)],
        "Wire diffs": [["adapter", "change", "reference", "sent", "reaches the model"], *_changes(result.adapters)],
        "Against the raw model": [["agent", "variant", "score", "raw", ""], *map(_raw_row, result.against_raw)],
        "Not installed": [["adapter", "install with"], *map(list, result.not_installed.items())],
    }
    return Sections(_summary(result), sections)


def _level_row(adapter: AdapterResult) -> list[str]:
    named = {
        how: [feature for feature in FEATURES if adapter.lattice.get(feature) == how]
        for how in ("emulated", "degraded", "unsupported")
    }
    limits = "; ".join(f"{how}: {', '.join(features)}" for how, features in named.items() if features)
    against = map(_compared, (adapter.against_reference, adapter.against_native))
    return [adapter.adapter, adapter.level or "none", *against, limits]


def _raw_row(result: RawResult) -> list[str]:
    remark = "worse than raw" if result.worse else ""
    return [result.agent, result.variant, _share(result.score), _share(result.raw_score), remark]


def _compared(comparisons: Sequence[Comparison]) -> str:
    better, worse, cases = (sum(getattr(each, name) for each in comparisons) for name in ("better", "worse", "cases"))
    return f"+{better} −{worse} of {cases}" if comparisons else ""


def _limits(adapters: Sequence[AdapterResult]) -> Iterator[list[str]]:
    for adapter in adapters:
        faults = {each.feature: each.faults[0] for each in adapter.probes if each.claim == "degraded" and each.faults}
        yield from ([adapter.adapter, feature or "", fault] for feature, fault in faults.items())


def _changes(adapters: Sequence[AdapterResult]) -> Iterator[list[str]]:
    for adapter in adapters:
        for change in adapter.wire:
            texts = (text or "" for text in (change["reference"], change["sent"]))
            shown = [f"{text[:_SHOWN]}…" if len(text) > _SHOWN else text for text in texts]
            reaches_model = "no" if change["harmless"] else "yes"
            yield [adapter.adapter, f"{change['change']} {change['path']}", *shown, reaches_model]


def _share(score: float | None) -> str:
    return "–" if score is None else f"{score:.0%}"
