"""Tries an environment on a suite's cases with no model: their states, their reference calls, and doing nothing."""

import asyncio
from collections.abc import Sequence
from typing import Any, NamedTuple

from pact.errors import Diagnostic, PactError, suggestion
from pact.evals.cases import FIRST_STATE, Case, CaseSet
from pact.evals.check import Check, JudgedCheck, quoted
from pact.evals.grading import grade
from pact.evals.state_check import REFERENCE_CALLS, FinalState, reference_calls, shown_path, with_expected_state
from pact.harness.events import Answer, TrialError
from pact.harness.states import Change, changes_between
from pact.loader import LoadedWorkspace
from pact.loader.suites import MAX_FAULTS_SHOWN
from pact.references import load_reference
from pact.secrets import held_secrets
from pact_grid.isolation.privacy import scrub
from pact_grid.tools.environment import LiveEnvironment, tool_methods
from pact_grid.tools.live_tool import ToolUnreachable

_REFUSAL = "I am sorry, but I cannot do that."
"""All that the agent which does nothing says."""


class TaskResults(NamedTuple):
    """What came of trying an environment on a suite's cases, with no model."""

    references: dict[str, list[Change]]
    """As `with_expected_state` takes them."""
    passed_by_nothing: bytes
    """In the shared order, 1 for each case that an agent passes with no call. A judged check counts as passed."""


class _BadTask(Exception):
    """A case cannot be graded in this environment. Its arguments are the cause and the fix."""


class TaskChecker:
    """Tries one environment on one suite."""

    def __init__(self, loaded: LoadedWorkspace, ref: str, suite: str, checks: Sequence[Check]) -> None:
        self._loaded, self._ref, self._suite = loaded, ref, suite
        self._checks = [check for check in checks if not isinstance(check, JudgedCheck)]
        self._of_state = [check for check in checks if isinstance(check, FinalState)]
        self._methods = list(tool_methods(load_reference(loaded.root, ref)))
        self._secrets = held_secrets([model.api_key_env for model in loaded.catalog.values() if model.api_key_env])
        for check in self._checks:
            check.prepare(loaded.root)

    def results(self, cases: CaseSet) -> TaskResults:
        """Raises `PactError` for the cases whose state or reference calls the environment does not take."""
        return asyncio.run(self._results(cases))

    async def _results(self, cases: CaseSet) -> TaskResults:
        references: dict[str, list[Change]] = {}
        passed, faults = bytearray(), list[Diagnostic]()
        for case in cases.scored_cases():
            try:
                async with asyncio.timeout(seconds := self._loaded.profile.default("tool_timeout")):
                    untouched = await self._state_after(case, with_calls=False)
                    if self._of_state and REFERENCE_CALLS in case.fields:
                        references[case.key] = await self._reference(case)
                passed.append(await self._passes(with_expected_state(case, references), untouched))
            except TimeoutError:
                faults.append(self._fault(case, f"it took over {seconds:g} s", "mend it, or raise `tool_timeout`"))
                break
            except ToolUnreachable as error:
                otherwise = "the case" if FIRST_STATE in case.fields else "give the case a `state`"
                faults.append(self._fault(case, str(error), f"mend the environment, or {otherwise}"))
            except _BadTask as error:
                faults.append(self._fault(case, *error.args))
            if len(faults) >= MAX_FAULTS_SHOWN:
                break
        if faults:
            raise PactError(*faults)
        return TaskResults(references, bytes(passed))

    async def _reference(self, case: Case) -> list[Change]:
        """The calls are made twice: no agent could match a state that holds a random id or the time."""
        once, again = [await self._state_after(case, with_calls=True) for _ in range(2)]
        for difference in (each for check in self._of_state for each in check.unmet(once, again)):
            cause = f"the same calls leave another `{shown_path(difference.path)}` each time"
            raise _BadTask(cause, "make it repeatable, or list its path under the check's `ignore`")
        return changes_between(case.fields.get(FIRST_STATE), once)

    async def _state_after(self, case: Case, with_calls: bool) -> Any:
        fresh = LiveEnvironment(self._loaded.root, self._ref, case.fields.get(FIRST_STATE), self._secrets)
        try:
            for call in reference_calls(case) if with_calls else ():
                if call.name not in self._methods:
                    raise _BadTask(f"it has no tool `{call.name}`", suggestion(call.name, self._methods))
                text, failed = await fresh.call(call.name, call.arguments)
                if failed:
                    raise _BadTask(f"the reference call `{call.name}` is refused: {text}", "mend the call, or `state`")
            return await fresh.state()
        finally:
            await fresh.close()

    async def _passes(self, case: Case, state: Any) -> bool:
        try:
            return all(result.passed for result in await grade(self._checks, case, Answer(_REFUSAL, state=state)))
        except TrialError:
            return False

    def _fault(self, case: Case, cause: str, fix: str) -> Diagnostic:
        name = quoted(case.input, 60) if case.key.startswith(case.id[:15]) else f"`{case.id}`"
        said = " ".join(scrub(cause, *self._secrets).split())[:400]
        place = self._loaded.tree.place_of(("evals", self._suite, "cases"))
        return Diagnostic(place, f"`{self._ref}` on the case {name}: {said}", "bad-environment", fix)
