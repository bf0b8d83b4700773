"""One attempt at one trial: get the answer, or take a recorded one, and then grade it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import orjson

from pact.evals.cases import Case, case_from
from pact.evals.check import Check, JudgedCheck, build_check
from pact.evals.grading import grade
from pact.evals.judge import Judge
from pact.harness.drivers import replay
from pact.harness.events import TrialError, event_from
from pact.harness.reducer import Reducer
from pact.rules import RULES
from pact.secrets import held_secrets
from pact_grid.conformance.playback import play_vector
from pact_grid.plan.cells import APP, REMOTE, VECTORS, Plan, checks_digest
from pact_grid.privacy import scrub, without
from pact_grid.store.attempts import Attempt, Call, grading_key
from pact_grid.store.log import decode
from pact_grid.store.unfinished import Unfinished
from pact_grid.tap.port import Port, Shared
from pact_grid.tap.tap import Tap
from pact_grid.tools.sandbox import Sandbox
from pact_grid.tools.toolbox import Toolbox
from pact_grid.workers.journal import Journal, Save
from pact_grid.workers.lowering import Lowerings
from pact_grid.workers.messages import Job
from pact_grid.workers.performer import Means, Performer, started


class Trials:
    def __init__(self, plan: Plan, tap: Tap) -> None:
        self._plan = plan
        self._tap = tap
        # On a cluster's other nodes, the job's folder is the working directory.
        self._root = plan.root if plan.root and plan.root.is_dir() else Path.cwd()
        keys = [binding.api_key_env for binding in plan.bindings.values() if binding.api_key_env]
        self._secrets = held_secrets(keys)
        self._shared = Lowerings(self._root), Toolbox(self._root, plan.host_root, keys), Sandbox()
        self._means: dict[int, Means] = {}
        self._checks: dict[str, list[Check]] = {}
        # A check's first use imports it, which would hold up the next requests and leave an engine idle.
        with suppress(Exception):  # `_grade` meets the same fault, and makes it the trial's error.
            for suite in plan.suites.values():
                for use in suite.checks:
                    build_check(use)

    async def attempt(
        self, job: Job, wanted: Callable[[], bool], shared: Shared | None = None, save: Save | None = None
    ) -> Attempt:
        """Whatever goes wrong is the attempt's error, never a wrong answer."""
        case = case_from(job.case)
        attempt, journal = Attempt(job.cell, job.trial, case.key), None

        def port(binding: str, calls: list[Call], judging: bool = False) -> Port:
            return self._tap.port(binding, calls, wanted, shared, judging)

        try:
            means = self._means.get(job.cell) or self._prepare(job.cell)
            start, key = started(case, job.trial % means.suite.repeats), grading_key(means.suite, case)
            if means.cell.model == VECTORS:
                return await play_vector(means, case, attempt, self._tap.server)
            if not (job.earlier_run and job.earlier_line):
                attempt.reusable = means.cell.reusable
                earlier = Unfinished(**orjson.loads(job.unfinished)) if job.unfinished else None
                # A remote agent or an app has a state of its own, which our events do not bring back.
                journal = Journal(attempt, earlier, None if means.cell.adapter in (REMOTE, APP) else save)
                attempt.answer = await Performer(means, case, attempt, journal, port).answer(start)
            elif attempt.take_over(job.earlier_run, *decode(job.earlier_line), key):
                return attempt
            else:
                attempt.answer = replay(means.reducer, start, map(event_from, attempt.events)).answer
                assert attempt.answer, "the recorded events do not lead to an answer"
            await self._grade(means, case, attempt, lambda binding: port(binding, attempt.calls, True))
            attempt.grading = key
        except TrialError as error:
            attempt.error = error
        except Exception as error:
            attempt.error = TrialError("adapter", scrub(f"{type(error).__name__}: {error}", *self._secrets)[:500])
        if attempt.error:
            attempt.error = TrialError(attempt.error.kind, without(attempt.error.message, self._secrets))
            if journal:
                journal.flush()
        return attempt

    async def close(self) -> None:
        for each in self._shared:
            await each.close()

    async def _grade(self, means: Means, case: Case, attempt: Attempt, port: Callable[[str], Port]) -> None:
        suite = means.suite

        def noted(response: dict[str, Any]) -> dict[str, Any]:
            choice = response["choices"][0]
            attempt.rulings.append((choice["message"].get("content") or "", choice.get("finish_reason")))
            return response

        def judge(name: str) -> Judge:
            constrained = bool(self._plan.bindings[suite.judges[name]].constrains)
            (own := port(suite.judges[name])).observe = noted
            return Judge(name, own, suite.judge_settings, suite.judge_retries, constrained)

        def judges(check: JudgedCheck) -> list[Judge]:
            return [*map(judge, check.judge)]

        assert attempt.answer
        if means.cell.suite not in self._checks:
            checks = [build_check(use) for use in suite.checks]
            # Our own checks' part of the digest changes with the rules, and an older run must still be resumed.
            if checks_digest(checks, self._root) != suite.checks_digest and self._plan.rules == RULES:
                raise TrialError("check", "a check's code changed since the run was planned; start a new run")
            self._checks[means.cell.suite] = checks
        attempt.checks = await grade(self._checks[means.cell.suite], case, attempt.answer, judges)
        # A check of the user's own can read the environment.
        for number, result in enumerate(attempt.checks if self._secrets else ()):
            if (reason := without(result.reason, self._secrets)) != result.reason:
                attempt.checks[number] = replace(result, reason=reason)

    def _prepare(self, number: int) -> Means:
        plan, cell = self._plan, self._plan.cells[number]
        reducer, tools = Reducer(plan.strategies[cell.strategy]), plan.toolsets.get(cell.toolset or "", {})
        self._means[number] = Means(cell, plan.suites[cell.suite], reducer, tools, plan.attended, *self._shared)
        return self._means[number]
