"""Runs another project's optimiser, which prints as it goes and scores our exceptions as wrong answers."""

import io
import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import TextIO

from pact.evals.cases import Case
from pact.harness.events import Message
from pact.ir.learning import Edit
from pact_grid.optimize.optimizer import Rollout, Task


class _Escape(BaseException):
    """Carries its cause past a library's `except Exception`."""


class GuardedTask:
    """A task's calls, made from inside `guarding`: with the caller's streams and logging, and no exception lost."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._streams = sys.stdout, sys.stderr, logging.root.manager.disable

    def roll_out(self, batches: Sequence[tuple[Edit, Sequence[Case]]]) -> list[list[Rollout]]:
        with self._outside():
            return self._task.roll_out(batches)

    def reflect(self, conversations: Sequence[Sequence[Message]]) -> list[str | None]:
        with self._outside():
            return self._task.reflect(conversations)

    @property
    def rollouts_left(self) -> int:
        """About how many the budget still pays for, at the calls that one has taken so far."""
        return int(self._task.calls_left / max(self._task.calls_per_rollout, 1))

    @contextmanager
    def _outside(self) -> Iterator[None]:
        try:
            with _redirected(*self._streams):
                yield
        except BaseException as error:
            raise _Escape(error) from None


@contextmanager
def guarding(task: Task) -> Iterator[GuardedTask]:
    """Silences all printing and logging within it, and raises again whatever the task raised."""
    guarded = GuardedTask(task)
    try:
        with _redirected(io.StringIO(), io.StringIO(), logging.CRITICAL):
            yield guarded
    except _Escape as escape:
        raise escape.args[0] from None


@contextmanager
def _redirected(out: TextIO, err: TextIO, unlogged: int) -> Iterator[None]:
    before = logging.root.manager.disable
    logging.disable(unlogged)
    try:
        with redirect_stdout(out), redirect_stderr(err):
            yield
    finally:
        logging.disable(before)
