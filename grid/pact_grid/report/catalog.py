"""The catalogue, as text for a terminal and as JSON."""

from collections.abc import Mapping, Sequence
from typing import Any

from rich.text import Text

from pact.errors import suggestion
from pact.ir.facts import fact_names, facts_of
from pact.ir.model import FigureProvenance, Model
from pact.ir.predicates import Fact, parse_predicate
from pact_catalog.listing import CatalogRow
from pact_grid.protocol.text import counted, dollars, escape_controls
from pact_grid.report.terminal import stacked, styled, table

_ALWAYS_SHOWN = ("context", "parameters", "cost.input", "cost.output")


def entry_json(entry: CatalogRow) -> dict[str, Any]:
    """A model's fields, figures and price, with the reasons why it is excluded."""
    price, facts = entry.model.price(), facts_of(entry.model).values()
    found = {"figures": {fact.name: fact.value for fact in facts}, "price": price and price.model_dump()}
    return {"id": entry.id, **entry.model.data(), **found, "reasons": entry.excluded}


def show_entries(entries: Sequence[CatalogRow], where: str | None) -> Text:
    """The models that satisfy `where`, with the figures that it reads; then why each other does not."""
    read = {name.casefold(): name for name in parse_predicate(where).names()} if where else {}
    asked = {key: name for key, name in read.items() if key not in _ALWAYS_SHOWN}
    rows = [["model", "source", "parameters", "context", "$ per million in / out", *asked.values()]]
    for entry in (entry for entry in entries if not entry.excluded):
        model, facts = entry.model, facts_of(entry.model)
        sizes = [_short(model.parameters), facts["context"].shown if "context" in facts else "unknown"]
        figures = [facts[key].shown if key in facts else "unknown" for key in asked]
        rows.append([entry.id, _source(model), *sizes, _price(model), *figures])
    lines = table(rows, right=[2, 3]) if len(rows) > 1 else [Text("No model satisfies it.")]
    if excluded := [[entry.id, "; ".join(entry.excluded)] for entry in entries if entry.excluded]:
        lines += [Text(), *table([["excluded", "why"], *excluded])]
    share = f"{len(rows) - 1:,} of " if where else ""
    lines += [Text(), Text(f"{share}{counted(len(entries), 'model')}.")]
    known = fact_names(entry.model for entry in entries)
    # A statistic such as `e2e.p95` is known by its figure.
    for key in (key for key in asked if {key, key.partition(".")[0]}.isdisjoint(map(str.casefold, known))):
        lines.append(styled(f"No model has the figure `{asked[key]}`; {suggestion(key, known)}", "yellow"))
    return stacked(lines)


def show_entry(entry: CatalogRow, verdicts: Mapping[str, Sequence[str]]) -> Text:
    """One model's figures. `verdicts` say why it does not satisfy each predicate, by that predicate's place."""
    model = entry.model
    lines = [styled(f"{entry.id}: {_source(model)}", "bold")]
    lines += [Text(escape_controls(model.description, keep="\n"))] if model.description else []
    facts = sorted(facts_of(model).values(), key=lambda fact: fact.name in model.benchmarks)
    rows = [[fact.name, fact.shown, _provenance(model, fact)] for fact in facts]
    lines += [Text(), *table([["figure", "value", "provenance"], *rows]), Text()]
    lines.append(Text(f"US dollars per million tokens in / out: {_price(model)}."))
    for place, reasons in verdicts.items():
        lines.append(styled(f"Excluded by {place}: {'; '.join(reasons)}." if reasons else f"Satisfies {place}."))
    return stacked(lines)


def _provenance(model: Model, fact: Fact) -> str:
    speeds = model.slo if fact.name.partition(".")[0] in type(model.slo).model_fields else None
    figure: FigureProvenance | None = model.benchmarks.get(fact.name, speeds)
    if figure is None:
        return ""
    parts = [figure.source, figure.date, figure.harness, getattr(figure, "contamination", None)]
    return "; ".join(filter(None, [*parts, f"no {', '.join(fact.lacks)}" if fact.lacks else None]))


def _source(model: Model) -> str:
    if model.lora:
        return f"{model.weights} + {model.lora}"
    return model.weights or model.endpoint or ("a host's, not bound" if model.host else f"LiteLLM: {model.provider}")


def _price(model: Model) -> str:
    price, hourly = model.price(), model.cost.hourly if model.cost else None
    if hourly is None:
        return f"{price.input:g} / {price.output:g}" if price else "unknown"
    basis = f"{dollars(hourly)} an hour"
    return f"– / {price.output:.3g} ({basis})" if price else f"unknown ({basis}, and no throughput)"


def _short(count: int | None) -> str:
    return "unknown" if count is None else f"{count / 1e9:.3g}B" if count >= 1e9 else f"{count / 1e6:.3g}M"
