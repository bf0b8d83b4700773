"""Digests of the rules and the checks that a seal was made with. A change that keeps their behaviour keeps these."""

from collections.abc import Iterable
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from pact.digests import digest, digest_bytes
from pact.evals.check import NEGATION, UnknownCheck, check_class
from pact.harness.reducer import HARNESS_VERSION
from pact.plugins import plugin_module
from pact.rules import RULES
from pact_grid.protocol.plan import Plan


@cache
def _source_digest(module: str) -> str:
    spec = find_spec(module)
    assert spec and spec.origin
    origin = Path(spec.origin)
    files = origin.parent.rglob("*") if spec.submodule_search_locations else [origin]
    named = {file.relative_to(origin.parent).as_posix(): file for file in files if file.suffix in (".py", ".yaml")}
    return digest({name: digest_bytes(file.read_text("utf-8").encode()) for name, file in named.items()})


def reducer_digest() -> str:
    return digest({"harness": HARNESS_VERSION, "rules": RULES})


def family_of(metric: str) -> str:
    return metric.removeprefix(NEGATION).partition(":")[0]


def _module_of(metric: str) -> str:
    return plugin_module("checks", family_of(metric))


def is_all_ours(metric: str) -> bool:
    """Whether PACT's rules alone decide the marks of an installed check: no plug-in, library or workspace code does."""
    library = isinstance(check_class(metric).version, str)
    return _module_of(metric).startswith("pact.evals.") and not library and family_of(metric) != "python"


def check_digest(metric: str) -> str | None:
    """The digest of a check's code, or None if it is not installed. PACT's own checks share one, but for libraries."""
    try:
        version = check_class(metric).version
    except UnknownCheck:
        return None
    module = _module_of(metric)
    plug_in = None if module.startswith("pact.evals.") else _source_digest(module)
    return digest([RULES, plug_in, version if isinstance(version, str) else None])


def check_digests(plans: Iterable[Plan]) -> dict[str, str | None]:
    """The `check_digest` of each family of checks that the plans use."""
    metrics = {use.metric for plan in plans for suite in plan.suites.values() for use in suite.checks}
    return {family_of(metric): check_digest(metric) for metric in sorted(metrics)}
