"""Which models of a catalogue satisfy a predicate, and why the others do not."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from pact.errors import refusal, suggestion
from pact.ir.facts import fact_names, facts_of
from pact.ir.model import Model
from pact.ir.predicates import Predicate, PredicateError, parse_predicate
from pact_catalog.hosted import described, models_of, providers


@dataclass(frozen=True)
class CatalogRow:
    """One model of a listing, and whether it satisfies the predicate."""

    id: str
    model: Model
    """With what LiteLLM's table knows of it."""
    excluded: tuple[str, ...]
    """Why it does not satisfy the predicate. Empty if it does."""


def shortfalls(model: Model | None, predicate: str | None, strict: bool = False) -> tuple[str, ...]:
    """Why `model` does not satisfy `predicate`; nothing if it does. None is a model of which nothing is known."""
    if not predicate:
        return ()
    truth = parse_predicate(predicate).on(facts_of(described(model)) if model else {}, strict)
    return () if truth.holds else truth.reasons


def read_where(catalog: Mapping[str, Model], where: str) -> Predicate:
    """A predicate as it was typed after `--where`."""
    try:
        predicate = parse_predicate(where)
    except PredicateError as error:
        raise refusal("--where", error.args[0], "bad-predicate", error.args[1]) from None
    for name, meant in predicate.misspelt(fact_names(catalog.values())):
        raise refusal("--where", f"no model has the figure `{name}`", "unknown-figure", f"did you mean `{meant}`?")
    return predicate


def hosted_by(names: Iterable[str], flag: str) -> list[str]:
    """The ids of these providers' models."""
    for name in names:
        if name not in providers():
            raise refusal(flag, f"unknown provider `{name}`", "unknown-provider", suggestion(name, providers()))
    return [model for name in names for model in models_of(name)]


def list_models(
    catalog: Mapping[str, Model], where: str | None = None, strict: bool = False, hosts: Sequence[str] = ()
) -> list[CatalogRow]:
    """The catalogue's models, then those of the providers `hosts`."""
    if where is not None:
        read_where(catalog, where)
    names = dict.fromkeys((*catalog, *hosted_by(hosts, "--provider")))
    return [CatalogRow(name, described(catalog[name]), shortfalls(catalog[name], where, strict)) for name in names]


def find_model(catalog: Mapping[str, Model], name: str, where: str | None = None, strict: bool = False) -> CatalogRow:
    if name not in catalog:
        known = [*catalog, *models_of(name.partition("/")[0])] if "/" in name else catalog
        raise refusal("ID", f"unknown model `{name}`", "unknown-model", suggestion(name, known))
    if where is not None:
        read_where(catalog, where)
    return CatalogRow(name, described(catalog[name]), shortfalls(catalog[name], where, strict))
