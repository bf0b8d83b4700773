"""Grades the answers that a suite's training cases give with no language model: the commonest, and the nearest."""

import asyncio
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import orjson

from pact import __version__
from pact.digests import digest_bytes
from pact.evals.cases import Case, CaseSet, user_texts
from pact.evals.check import Check, JudgedCheck, build_check
from pact.evals.grading import grade
from pact.evals.python_check import Python
from pact.evals.state_check import FinalState
from pact.harness.drivers import replay
from pact.harness.events import Answer, Found, TrialError
from pact.harness.neighbours import answer_key
from pact.harness.reducer import Reducer
from pact.ir.settings import Settings
from pact.ir.strategy import Picking, Strategy, built_in_graph
from pact.loader import LoadedWorkspace
from pact.loader.example_pools import ExamplePool, example_pool
from pact_grid.protocol.controls import SuiteControls
from pact_grid.protocol.plan import CellKind, Plan
from pact_grid.runner.nearest_control import NoControl, nearest_to
from pact_grid.store.store import Store
from pact_grid.workers.effect_handler import started
from pact_grid.workers.isolated_checks import IsolatedChecks

Examples = Sequence[Mapping[str, Any] | None]
"""The fields of the example that answers each case."""


def with_controls(
    plan: Plan,
    loaded: LoadedWorkspace,
    suites: Mapping[str, CaseSet],
    store: Store,
    is_online: bool,
    say: Callable[[str], None],
) -> Plan:
    """The plan, with controls for each suite that has training cases and whose own test it runs.

    Only a run that `is_online` for its own models downloads an embedder that the workspace does not name.
    """
    controls = {}
    for name in dict.fromkeys(cell.suite for cell in plan.cells if cell.kind != CellKind.GIVEN):
        whole, suite = loaded.cases.get(name), plan.suites[name]
        if not (whole and suite.checks and (suite.part_of or suite.cases_digest == whole.digest)):
            continue
        if whole.total > len(whole) and (pool := example_pool([whole], [whole])).lines:
            grader = _ControlGrader(plan, loaded, name, suites[name], store)
            controls[name] = asyncio.run(grader.controls(pool, is_online, say))
    return plan.model_copy(update={"controls": controls})


class _ControlGrader:
    """Grades examples as the answers to one suite's cases. No tool is run, and no judge is asked."""

    def __init__(self, plan: Plan, loaded: LoadedWorkspace, suite: str, cases: CaseSet, store: Store) -> None:
        self._loaded, self._cases, self._store, self._fresh = loaded, cases, store, plan.fresh
        self._checks = [build_check(use) for use in plan.suites[suite].checks]
        self._isolated = IsolatedChecks(loaded.root)
        for use, check in zip(plan.suites[suite].checks, self._checks, strict=True):
            self._isolated.add(use, check)
        strategies = (plan.strategies[cell.strategy] for cell in plan.cells if cell.suite == suite)
        functions = {
            name: tool for top in strategies for _, each in top.walk() for name, tool in each.functions.items()
        }
        picking = Picking.model_validate({"nearest": 1, "answer": "nearest"})
        loop = built_in_graph("direct")
        strategy = Strategy(loop=loop, max_steps=1, settings=Settings(), functions=functions, picking=picking)
        self._reducer = Reducer(strategy)
        versions = __version__, plan.rules, plan.harness_version
        self._grading = (*versions, plan.suites[suite].checks_digest, cases.digest, strategy.model_dump_json())
        """All that the marks depend on, besides the examples."""

    async def controls(self, pool: ExamplePool, is_online: bool, say: Callable[[str], None]) -> SuiteControls:
        passes: dict[str, str] = {}
        try:
            self._prepare()
            passes["constant"] = await self._passes([_commonest(pool)] * len(self._cases))
            questions = [_question(case) for case in self._cases.scored_cases()]
            passes["nearest"] = await self._passes(await nearest_to(self._loaded, pool, questions, is_online, say))
        except NoControl as why:
            return SuiteControls(passes=passes, lacking=str(why))
        finally:
            await self._isolated.close()
        return SuiteControls(passes=passes)

    def _prepare(self) -> None:
        if self._cases.scripted:
            raise NoControl("an example cannot answer a simulated user")
        for check in self._checks:
            if needed := _needed_by(check):
                raise NoControl(
                    f"`{check.metric}` {needed}; to score the examples, write a variant with their `answer`"
                )
            check.prepare(self._loaded.root)

    async def _passes(self, examples: Examples) -> str:
        """From the store, where an earlier run has graded the same answers in the same way."""
        key = digest_bytes(orjson.dumps([self._grading, examples]))
        passed = None if self._fresh else self._store.control_passes(key)
        if passed is None or len(passed) != len(examples):
            self._store.keep_control_passes(key, passed := await self._graded(examples))
        return passed.hex()

    async def _graded(self, examples: Examples) -> bytes:
        passed = bytearray()
        for case, example in zip(self._cases.scored_cases(), examples, strict=True):
            try:
                results = await grade(self._checks, case, self._answer(case, example), isolated=self._isolated.result)
            except TrialError:
                raise NoControl("a check gives no mark to an example's answer") from None
            passed.append(all(result.passed for result in results))
        return bytes(passed)

    def _answer(self, case: Case, example: Mapping[str, Any] | None) -> Answer:
        """A conversation gets the same example at each of its turns."""
        start, picked = started(case, 0), [dict(example)] if example else []
        turns = range(len(start.turns) or 1)
        for count in turns:
            events = (Found((), picked, [1] * len(picked), id=number) for number in turns[: count + 1])
            if answer := replay(self._reducer, start, events).answer:
                return answer
        raise AssertionError("each turn takes one search")


def _needed_by(check: Check) -> str | None:
    """What keeps a check from grading further answers for nothing."""
    if isinstance(check, JudgedCheck):
        return "would have to ask a judge"
    if isinstance(check, FinalState):
        return "would have to run the tools"
    if isinstance(check, Python) or not type(check).__module__.startswith("pact.") or check.slow:
        return "would have to run code that may be slow, or have effects"
    return None


def _commonest(pool: ExamplePool) -> Mapping[str, Any]:
    keys = [answer_key(orjson.loads(line)) for line in pool.lines]
    example: Mapping[str, Any] = orjson.loads(pool.lines[keys.index(Counter(keys).most_common(1)[0][0])])
    return example


def _question(case: Case) -> str:
    asked = user_texts(case)
    return asked[-1] if asked else case.input
