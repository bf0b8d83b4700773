"""Which models judge a suite."""

from pact.errors import refusal
from pact.evals.check import JudgedCheck, build_check
from pact.ir.suite import CheckUse, SuiteSettings
from pact.loader import LoadedWorkspace


def with_judges(loaded: LoadedWorkspace, name: str, settings: SuiteSettings, judge: str | None) -> SuiteSettings:
    """Every judged check with its judges named: `judge`, else its own, else the workspace's."""
    checks = []
    for use in settings.checks or ():
        if isinstance(check := build_check(use), JudgedCheck):
            default = loaded.workspace.models.judge
            if not (names := [judge] if judge else list(dict.fromkeys(check.judge)) or ([default] if default else [])):
                fix = "name one under `models: {judge: ID}` or in the check, or pass `--judge ID`"
                place = loaded.tree.place_of(("evals", name, "checks"))
                raise refusal(place, f"`{use.metric}` needs a judge", "no-judge", fix)
            use = CheckUse.model_validate(use.data() | {"judge": names})
        checks.append(use)
    return settings.model_copy(update={"checks": tuple(checks)})


def judges_of(settings: SuiteSettings) -> list[str]:
    checks = (check for check in map(build_check, settings.checks or ()) if isinstance(check, JudgedCheck))
    return list(dict.fromkeys(name for check in checks for name in check.judge))
