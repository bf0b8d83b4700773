"""Runs a cell's suite, and then, on the same engine, requests that fill the stated context."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from pact.evals.cases import FIRST_STATE, VARIABLES, CaseSetBuilder, case_from
from pact.ir.contract import Slo
from pact.ir.profile import overlay
from pact.ir.settings import Settings
from pact.verdicts.tally import Outcome, Tally
from pact_grid.coordinator.environment import RunEnvironment
from pact_grid.coordinator.progress import Progress
from pact_grid.measure.planning import NO_RAY
from pact_grid.plan.survey import NodeSurvey, room_on
from pact_grid.protocol.pace import Countdown
from pact_grid.protocol.plan import Plan, checks_digest
from pact_grid.results.history import History
from pact_grid.results.report import Report
from pact_grid.results.report_builder import build_report
from pact_grid.runner.runs import execute_run
from pact_grid.store.store import Store
from pact_hardware.host import probe_host

_FILLER = " the"
"""One token in the tokenizers of chat models. How far the requests really got is read from the log."""
_ANSWER = 8
SPARE_TOKENS = 32
"""For a filled request's answer, and the number that it starts with."""


class _LogsOnly(Store):
    """A store that writes no tables, since the memory that those take is no part of the runtime's."""

    def report(self, run: str) -> Report:
        return build_report(History(self.log(run)).fold())


class _ToFile(Progress):
    """Writes how far a run has come to a file, for the process that measures this one to show."""

    def __init__(self, path: str, doing: str) -> None:
        self._path, self._countdown = Path(path), Countdown(self._write, doing)

    def tick(self, plan: Plan, tallies: Sequence[Tally]) -> None:
        outcomes = b"".join(tally.counted() for tally in tallies)
        if done := len(outcomes) - outcomes.count(Outcome.PENDING):
            self._countdown.reach(done, len(outcomes))

    def _write(self, line: str) -> None:
        with self._path.open("a", encoding="utf-8") as file:
            file.write(f"{line}\n")


def put_under_load(store: str, run: str, filling: str, context: int | None, concurrency: int, lines: str) -> None:
    """Executes `run`, and then a second run with the id `filling`, whose requests fill the context.

    Its progress is appended to the file `lines`.
    """
    logs, host = _LogsOnly(Path(store)), probe_host()
    # The plan has been placed. Inside a ceiling, it is for the kernel to say that there is no room.
    nodes = [
        NodeSurvey("this machine", host.cpus, 2**62, tuple(gpu.id for gpu in host.gpus), gpu_room=room_on(host.gpus))
    ]
    with closing(RunEnvironment(nodes, keep=True)) as environment:
        if execute_run(logs, run, nodes, NO_RAY, _ToFile(lines, "running its cases"), environment).finished and context:
            _plan_filling(logs, run, filling, context, concurrency)
            execute_run(logs, filling, nodes, NO_RAY, _ToFile(lines, "filling its context"), environment)


def _plan_filling(store: Store, run: str, filling: str, context: int, concurrency: int) -> None:
    """Writes the second run's plan. The first tells how many tokens a case takes, so no tokenizer is needed."""
    history = History(store.log(run))
    tokens, trial = min((each.calls[0].input_tokens or 0, each.trial) for each in history.attempts() if each.calls)
    plan, cell = history.plan, history.plan.cells[0]
    suite, strategy = plan.suites[cell.suite], plan.strategies[cell.strategy]
    case = case_from(history.cases(cell.suite)[trial // suite.repeats])
    builder, values = (
        CaseSetBuilder(),
        {name: case.fields[name] for name in (VARIABLES, FIRST_STATE) if name in case.fields},
    )
    for number in range(concurrency):
        # Each starts differently, or they would share one place in the engine's cache.
        builder.add(f"{number}{_FILLER * (context - tokens - SPARE_TOKENS)} {case.input}", fields=values)
    cases = builder.finish()
    sized = {"cases": concurrency, "cases_digest": cases.digest, "repeats": 1, "looks": None}
    sized |= {"checks": (), "checks_digest": checks_digest((), Path())}
    brief = {"settings": overlay(strategy.settings, Settings(max_tokens=_ANSWER)), "output_retries": 0}
    changed = {
        "cells": (cell.model_copy(update={"key": f"filling {cell.key}", "slo": Slo(), "reusable": False}),),
        "suites": {cell.suite: suite.model_copy(update=sized)},
        "strategies": {cell.strategy: strategy.model_copy(update=brief)},
    }
    store.create(filling, plan.model_copy(update=changed), {cell.suite: cases}, store.local(run))
