"""What the authors of a run's suites say that its verdicts do not show."""

from pact_grid.protocol.plan import Plan


def caveats_of(plan: Plan) -> dict[str, str]:
    """Each suite's `caveat`, for the suites that have one."""
    found = {name: suite.caveat or _in_warnings(plan, name) for name, suite in plan.suites.items()}
    return {name: caveat for name, caveat in found.items() if caveat}


def _in_warnings(plan: Plan, suite: str) -> str | None:
    """The first release logged a caveat only as a warning, and no other warning opens as that does."""
    opening = f"`{suite}`: "
    return next((text.removeprefix(opening) for text in plan.warnings if text.startswith(opening)), None)
