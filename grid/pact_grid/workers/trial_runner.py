"""One attempt at one trial: get the answer, or take a recorded one, and then grade it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from pact.evals.cases import Case, case_from
from pact.evals.check import Check, build_check
from pact.evals.grading import grade
from pact.evals.judge import Judge
from pact.evals.marking_process import CHANGED
from pact.evals.state_check import with_expected_state
from pact.harness.events import Started, TrialError
from pact.secrets import held_secrets, without_secrets
from pact_grid.isolation.privacy import scrub
from pact_grid.protocol.messages import TrialJob
from pact_grid.protocol.plan import CellKind, Plan, are_planned_checks
from pact_grid.runlog.attempts import Attempt, grading_key
from pact_grid.runlog.chain import attempt_in
from pact_grid.runlog.records import ModelCall, Role
from pact_grid.runlog.unfinished import TrialProgress
from pact_grid.tap.port import SharedCalls, TapPort
from pact_grid.tap.tap import Tap
from pact_grid.tools.state import NO_STATE
from pact_grid.workers.app_calls import require_seen
from pact_grid.workers.cell_contexts import CellContexts
from pact_grid.workers.effect_handler import CellContext, EffectHandler, started
from pact_grid.workers.isolated_checks import IsolatedChecks
from pact_grid.workers.journal import Save, StepJournal
from pact_grid.workers.missing_results import deciding, made_calls, missing_result
from pact_grid.workers.steps import SteppedApp, StepsHandler, program_in_use
from pact_grid.workers.vector_playback import play_vector

_MISSING_FLAGS = {"no-canned-result", "no-approval"}


class TrialRunner:
    """Makes the attempts of one worker in one run."""

    def __init__(self, plan: Plan, tap: Tap, on_isolated: Callable[[], None]) -> None:
        """`on_isolated` is told when a trial begins to wait for an isolated check."""
        self._plan = plan
        self._prices = {binding.model: binding.cost for binding in plan.bindings.values()}
        self._tap = tap
        self._contexts = CellContexts(plan)
        self._root, self._secrets = self._contexts.root, held_secrets(self._contexts.keys)
        self.isolated = IsolatedChecks(self._root, on_isolated)
        self._apps: dict[int, SteppedApp] = {}
        self._checks: dict[str, list[Check]] = {}
        self._working: set[tuple[int, str]] = set()
        """Each cell and tool of which a live call has worked."""
        # A check's first use imports it, which would hold up the next requests and leave an engine idle.
        with suppress(Exception):  # `_grade` meets the same fault, and makes it the trial's error.
            for suite in plan.suites.values():
                for use in suite.checks:
                    build_check(use)

    async def attempt(
        self, job: TrialJob, wanted: Callable[[], bool], shared: SharedCalls | None = None, save: Save | None = None
    ) -> Attempt:
        """Answers and grades one trial. Whatever goes wrong is the attempt's error, never a wrong answer."""
        case = case_from(job.case)
        attempt, journal, session = Attempt(job.cell, job.trial, case.key), None, None

        def port(binding: str, calls: list[ModelCall], role: Role = Role.AGENT) -> TapPort:
            return self._tap.port(binding, calls, wanted, shared, role)

        try:
            context = self._contexts.of(job.cell)
            start, key = started(case, job.trial % context.suite.repeats), grading_key(context.suite, case)
            if (kind := context.cell.kind) == CellKind.VECTORS:
                return await play_vector(context, case, attempt, self._tap.server)
            session = context.toolbox.session(context.state) if context.state != NO_STATE else None
            case = with_expected_state(case, self._plan.references.get(context.cell.references or "", {}))
            if not (job.earlier_run and job.earlier_line):
                attempt.reusable = context.cell.reusable
                earlier = TrialProgress.from_json(job.unfinished) if job.unfinished else None
                # A remote agent or an app has a state of its own, which our events do not bring back.
                journal = StepJournal(attempt, earlier, None if kind.is_external else save)
                embedder = partial(self._tap.embedder, wanted=wanted)
                handler = self._handler_for(job.cell)(context, case, attempt, journal, port, session, embedder)
                attempt.answer = await handler.answer(start)
            elif attempt.take_over(job.earlier_run, attempt_in(job.earlier_line), key, self._prices):
                self._note_tools(attempt)
                return attempt
            else:
                attempt.answer = context.replayed(start, attempt.events).answer
                assert attempt.answer, "the recorded events do not lead to an answer"
            checks = self._checks_of(context)
            if kind == CellKind.APP and not context.attended:
                require_seen(attempt.answer, context.reducer.compiled.strategy, checks, case)
            await self._check_missing_results(context, case, start, attempt, checks)
            checks = session.bind(checks, self._root) if session else checks
            await self._grade(context, case, attempt, checks, lambda binding: port(binding, attempt.calls, Role.JUDGE))
            attempt.grading = key
        except TrialError as error:
            attempt.error = error
        except Exception as error:
            attempt.error = TrialError("adapter", scrub(f"{type(error).__name__}: {error}", *self._secrets)[:500])
        finally:
            if session:
                await session.close()
        if attempt.error:
            attempt.error = TrialError(attempt.error.kind, without_secrets(attempt.error.message, self._secrets))
            if journal:
                journal.flush()
        return attempt

    async def close(self) -> None:
        await self._contexts.close()
        await self.isolated.close()

    def _handler_for(self, cell: int) -> Callable[..., EffectHandler]:
        strategy = (context := self._contexts.of(cell)).reducer.compiled.strategy
        if not (strategy.app and (strategy.members or program_in_use.get())):
            return EffectHandler
        if cell not in self._apps:
            self._apps[cell] = SteppedApp(context, self._plan, partial(self._checks_of, context), self.isolated)
        return partial(StepsHandler, app=self._apps[cell])

    async def _check_missing_results(
        self, context: CellContext, case: Case, start: Started, attempt: Attempt, checks: Sequence[Check]
    ) -> None:
        """Raises `TrialError` where the mark would rest on a result or an approval that the workspace lacks.

        Notes the live tools on whose failures it would rest.
        """
        answer, failed = attempt.answer, {name for name, said in attempt.tools.items() if said is not None}
        assert answer
        attempt.worked = dict.fromkeys(attempt.tools.keys() - failed, True)
        if not context.attended and (failed or not _MISSING_FLAGS.isdisjoint(answer.flags)):
            past = context.replayed(start, attempt.events)
            calls = list(made_calls(past, context.reducer.compiled, context.tools, case))
            lacking = [call for call in calls if call.source in ("missing", "unapproved")]
            for call in await deciding(lacking, checks, case, answer, context.cell.has_policy):
                raise missing_result(call)
            refused = [call for call in calls if call.source == "live" and call.key in failed]
            for call in await deciding(refused, checks, case, answer, context.cell.has_policy):
                attempt.worked[call.key] = False
        self._note_tools(attempt)

    def _note_tools(self, attempt: Attempt) -> None:
        """Keeps an attempt from being reused if a tool of its has yet to work, and so may be broken."""
        for name, worked in attempt.worked.items():
            if worked:
                self._working.add((attempt.cell, name))
            attempt.reusable &= (attempt.cell, name) in self._working

    def _checks_of(self, context: CellContext) -> Sequence[Check]:
        if context.cell.suite not in self._checks:
            checks = [build_check(use) for use in context.suite.checks]
            if not are_planned_checks(self._plan, context.cell.suite, checks, self._root):
                raise TrialError("check", CHANGED)
            for use, check in zip(context.suite.checks, checks, strict=True):
                self.isolated.add(use, check)
            self._checks[context.cell.suite] = checks
        return self._checks[context.cell.suite]

    async def _grade(
        self,
        context: CellContext,
        case: Case,
        attempt: Attempt,
        checks: Sequence[Check],
        port: Callable[[str], TapPort],
    ) -> None:
        suite = context.suite

        def noted(response: dict[str, Any]) -> dict[str, Any]:
            choice = response["choices"][0]
            attempt.rulings.append((choice["message"].get("content") or "", choice.get("finish_reason")))
            return response

        def judge(name: str) -> Judge:
            binding = self._plan.bindings[suite.judges[name]]
            constrained = bool(binding.constrains) or binding.may_constrain
            (own := port(suite.judges[name])).observe = noted
            own.default_temperatures, own.settings_place = suite.default_temperatures, "the profile's `judge_settings`"
            return Judge(name, own, suite.judge_settings, suite.judge_retries, constrained)

        assert attempt.answer
        attempt.checks = await grade(
            checks, case, attempt.answer, lambda check: [*map(judge, check.judge)], self.isolated.result
        )
        # A check of the user's own can read the environment.
        for number, result in enumerate(attempt.checks if self._secrets else ()):
            if (reason := without_secrets(result.reason, self._secrets)) != result.reason:
                attempt.checks[number] = replace(result, reason=reason)
