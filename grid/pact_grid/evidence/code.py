"""Digests of the code that a replay rests on, as it is installed here."""

from collections.abc import Iterable
from functools import cache
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path

from pact.digests import digest, digest_bytes
from pact.evals.check import NEGATION, UnknownCheck, check_class
from pact_grid.plan.cells import Plan

_REDUCER = (
    *("pact.harness", "pact.ir", "pact.verdicts", "pact_adapters.reference", "pact_grid.tap.emulation"),
    *("pact_grid.workers.performer", "pact_grid.tools.toolbox"),
    *("pact_grid.store.attempts", "pact_grid.store.history", "pact_grid.store.timings"),
    *("pact_grid.report.advice", "pact_grid.report.baselines", "pact_grid.report.build", "pact_grid.report.model"),
)
"""All that leads from events to requests and answers, and from marks to verdicts."""


@cache
def _source_digest(module: str) -> str:
    spec = find_spec(module)
    assert spec and spec.origin
    origin = Path(spec.origin)
    files = origin.parent.rglob("*") if spec.submodule_search_locations else [origin]
    named = {file.relative_to(origin.parent).as_posix(): file for file in files if file.suffix in (".py", ".yaml")}
    return digest({name: digest_bytes(file.read_text("utf-8").encode()) for name, file in named.items()})


def reducer_digest() -> str:
    return digest([*map(_source_digest, _REDUCER)])


def family_of(metric: str) -> str:
    return metric.removeprefix(NEGATION).partition(":")[0]


def check_digest(metric: str) -> str | None:
    """The same for all checks that come with PACT and need no other library. None where it is not installed."""
    try:
        version = check_class(metric).version
    except UnknownCheck:
        return None
    module = entry_points(group="pact.checks")[family_of(metric)].module
    own = [] if module.startswith("pact.evals.") else [_source_digest(module)]
    return digest([_source_digest("pact.evals"), *own, *[version] * isinstance(version, str)])


def check_digests(plans: Iterable[Plan]) -> dict[str, str]:
    metrics = {use.metric for plan in plans for suite in plan.suites.values() for use in suite.checks}
    return {family_of(metric): found for metric in sorted(metrics) if (found := check_digest(metric))}
