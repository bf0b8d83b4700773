"""Decides, for each kind of result, the one command that makes sense next. It is None where none does."""

import shlex
from collections.abc import Sequence
from itertools import count
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from pact_grid import api
from pact_grid.cli.invocation import Invocation

SMALL_MODEL = "smollm2-360m"
"""The built-in model that a new user is pointed to."""
_AXES = ("--agent", "--variant", "--model", "--precision", "--adapter", "--suite")
_CHOICES = (*_AXES, "--set", "--judge")
_BUDGETS = ("--max-calls", "--max-cost")


class NextCommand(NamedTuple):
    """A command line, and what it is for, in words that follow "Next,"."""

    purpose: str
    line: str


def after_init(root: Path) -> NextCommand:
    enter = "" if root == Path() else f"cd {shlex.quote(str(root))} && "
    return NextCommand("score the agent on its cases", f"{enter}pact grid run")


def after_import(typed: Invocation, dest: Path) -> NextCommand:
    return NextCommand("see what the workspace now holds", typed.at(dest).command("check"))


def after_capture(typed: Invocation, result: "api.Captured") -> NextCommand | None:
    if result.too_few:
        return None
    line = typed.at(Path(result.dest)).having("--model", SMALL_MODEL).command("resolve", keeping=["--model"])
    return NextCommand("find the steps that can move to this small model, or to one that you name", line)


def after_recording(typed: Invocation) -> NextCommand:
    return NextCommand("score the agents with the recorded results", typed.command("grid run"))


def after_promotion(typed: Invocation, result: "api.Promoted") -> NextCommand | None:
    if not any(each.added > each.waiting and not each.unused for each in result.suites):
        return None
    return NextCommand("score the agents with the new cases", typed.command("grid run"))


def after_label(typed: Invocation, result: "api.Labelled") -> NextCommand | None:
    if not result.finished:
        return _go_on(typed, result.model_calls, "label the remaining rows")
    if "-o" in typed.given:
        return None
    return NextCommand("once you have reviewed the labels, score the agents on them", typed.command("grid run"))


def after_plan(typed: Invocation, estimate: "api.Estimate") -> NextCommand:
    if all(cell.unsupported for cell in estimate.cells):
        return _find_what_is_missing(typed)
    return NextCommand("run it", typed.command("grid run", keeping=typed.given))


def after_report(typed: Invocation, report: "api.Report") -> NextCommand | None:
    if not report.finished:
        typed, budget = _with_room(typed, report.model_calls)
        return NextCommand(f"finish the run{budget}", typed.command("grid resume", report.run))
    if typed.name not in ("grid run", "grid submit"):
        typed = _with_axes_of(typed, report)
    if passes := {each.agent: each.chosen for each in report.recommendations if each.chosen}:
        proven = [agent for agent, chosen in passes.items() if chosen.proven]
        typed = typed.having("--agent", *(proven or passes))
        if proven:
            return NextCommand("lock the cheapest proven pass", typed.command("resolve", keeping=_AXES))
        line = typed.command("resolve", "--allow-unproven", keeping=_AXES)
        return NextCommand("add cases to prove the pass, or lock it unproven", line)
    if failing := [cell for cell in report.cells if cell.failed and cell.verdict != "PASS"]:
        best = max(failing, key=lambda cell: cell.score or 0)
        # Only the axes that tell it from the run's other cells.
        varying = [flag for flag in _AXES if len({getattr(cell, flag[2:]) for cell in report.cells}) > 1]
        words = [word for flag in varying if (value := getattr(best, flag[2:])) for word in (flag, value)]
        return _see_a_failure(typed, report.run, *words)
    if any(cell.part_of for cell in report.cells):
        return NextCommand("run every case", typed.command("grid run", keeping=_CHOICES))
    if all(cell.verdict == "UNSUPPORTED" for cell in report.cells):
        return _find_what_is_missing(typed)
    if "--suite" in typed.given and report.passes_gate:
        return NextCommand("run every suite", typed.without("--suite").command("grid run", keeping=_CHOICES))
    return None


def _with_axes_of(typed: Invocation, report: "api.Report") -> Invocation:
    """As if the run's models, precisions and adapters had been typed, which the workspace may not name at all."""
    from pact_grid.protocol.plan import REFERENCE, CellKind

    if not any(cell.input_tokens for cell in report.cells):  # An agent that calls no model names its embedder as one.
        return typed
    axes = {"--model": ("agent", "variant"), "--precision": ("agent", "model"), "--adapter": ("agent",)}
    for flag, owner in axes.items():
        pairs = {(attrgetter(*owner)(cell), getattr(cell, flag[2:])) for cell in report.cells}
        owners, values = {each for each, _ in pairs}, {value for _, value in pairs}
        is_shared = len(pairs) == len(owners) * len(values)  # A flag gives the same to all.
        if is_shared and values != {REFERENCE} and values.isdisjoint({None, *(kind.value for kind in CellKind)}):
            typed = typed.having(flag, *sorted(values))
    return typed


def after_status(typed: Invocation, status: "api.RemoteStatus") -> NextCommand:
    # The run remembers its cluster and its store there.
    typed = typed.without("--address", "--store")
    if status.state in ("waiting", "running"):
        return NextCommand("follow it", typed.command("grid logs", status.run, "--follow"))
    if status.state == "finished":
        return NextCommand("bring it here, and see its report", typed.command("grid fetch", status.run))
    purpose = "finish it, if the cluster still has its store" if status.state == "lost" else "finish it"
    return NextCommand(purpose, typed.command("grid resume", status.run))


def after_campaign(typed: Invocation, campaign: "api.Campaign") -> NextCommand:
    if not campaign.finished:
        if campaign.stop_reason and campaign.stop_reason.is_budget and typed.name == "optimize":
            typed = typed.having("--budget", 2 * campaign.budget)
            for cost in typed.given.get("--max-cost", ()):
                typed = typed.having("--max-cost", 2 * float(str(cost)))
            return NextCommand("go on with twice the budget", typed.again())
        return NextCommand("finish the search", typed.again())
    typed = typed.having("--agent", campaign.agent)
    tests = [(each, each.after if each.accepted else each.before) for each in campaign.targets]
    if passing := [each for each, test in tests if test and test.verdict == "PASS"]:
        typed = typed.having("--model", *(each.model for each in passing))
        kept = ("--agent", "--model", "--precision")
        if any(each.accepted for each in passing):
            line = typed.command("resolve", "--accept-learned", keeping=kept)
            return NextCommand("review the new variant, and lock it if it is proven", line)
        return NextCommand("lock a variant that you have, if it is proven", typed.command("resolve", keeping=kept))
    for target, test in tests:
        if target.test_run and test and test.passed < test.trials:
            return _see_a_failure(typed, target.test_run)
    typed = typed.having("--model", *(each.model for each in campaign.targets))
    line = typed.command("grid run", keeping=("--agent", "--model", "--precision", "--suite"))
    return NextCommand("score the variants that you have", line)


def after_resolution(
    typed: Invocation, loaded: "api.LoadedWorkspace", resolution: "api.Resolution", lock: "api.Lock | None"
) -> NextCommand | None:
    if lock:
        return _use_the_lock(typed, loaded, lock, resolution.agents[0].agent)
    if not resolution.finished:
        return _go_on(typed, resolution.model_calls, "go on with the search")
    found = next((each for each in resolution.agents if not each.chosen), None)
    if found is None:
        return None
    if found.recommended in found.hearings:
        return NextCommand("review the learned variant, and lock it", typed.having("--accept-learned").again())
    if found.recommended and "--model" in typed.given:
        line = typed.having("--agent", found.agent).having("--model", found.recommended.model).again()
        return NextCommand("lock the model that passes", line)
    if found.best and found.best.verdict == "PASS" and "--allow-unproven" not in typed.given:
        used = [found.best.variant, *(step.variant for step in found.best.steps.values())]
        return _lock_unproven(typed, any(each.accepted and each.variant in used for each in resolution.campaigns))
    variants = loaded.workspace.agents[found.agent].variants
    has_learned = any(variants[each.variant].learned for each in found.excluded if each.variant in variants)
    if has_learned and "--accept-learned" not in typed.given:
        return NextCommand("review the learned variant, and try it too", typed.having("--accept-learned").again())
    if (found.best or found.program) and "--optimize" not in typed.given:
        return NextCommand("search for a variant that passes", typed.having("--optimize").again())
    if found.best and (found.best.score or 0) < 1:
        return _see_a_failure(typed, found.best.run, "--variant", found.best.variant, "--model", found.best.model)
    return None


def _lock_unproven(typed: Invocation, is_learned: bool) -> NextCommand:
    """Locks the best pass as it stands, so with no further search."""
    typed = typed.having("--allow-unproven").without("--optimize", "--budget")
    if not is_learned:
        return NextCommand("add cases to prove the pass, or lock it unproven", typed.again())
    purpose = "add cases to prove the pass, or review the learned variant and lock it as it is"
    return NextCommand(purpose, typed.having("--accept-learned").again())


def _use_the_lock(typed: Invocation, loaded: "api.LoadedWorkspace", lock: "api.Lock", agent: str) -> NextCommand:
    binding, written = lock.binding(agent), loaded.workspace.agents[agent]
    assert binding
    if binding.steps and written.app:
        apps = [each for each in lock.bindings if each.steps]
        line = typed.command("exec", *(["--agent", agent] if len(apps) > 1 else []))
        app = written.app
        if app.batch and not app.stdin and (loaded.root / (app.folder or "")).resolve() == Path.cwd():
            return NextCommand("run your program with its steps moved", f"{line} -- {shlex.join(app.command)}")
        return NextCommand("run your program, in place of COMMAND, with its steps moved", f"{line} -- COMMAND")
    if written.app or written.remote:
        return NextCommand(
            "have CI check that the lock stays fresh", typed.only_located().command("resolve", "--check")
        )
    names = (f"{agent}_agent{number if number > 1 else ''}.py" for number in count(1))
    profile = ["--profile", binding.profile] if binding.profile else []
    output = next(name for name in names if not Path(name).exists())
    line = typed.only_located().command("export", agent, "--to", "python", "-o", output, *profile)
    return NextCommand("export what is locked as a program", line)


def after_export(format: str, output: Path) -> NextCommand | None:
    if format != "python":
        return None
    line = shlex.join(["python", str(output), "INPUT"])
    return NextCommand("set up what its docstring lists, and run it with a message in place of INPUT", line)


def after_measurements(typed: Invocation, found: Sequence["api.Measurement"], finished: bool) -> NextCommand | None:
    if not finished or all(each.fits is False for each in found):
        return None
    line = typed.command("resolve", "--prefer", "memory", keeping=_AXES)
    return NextCommand("lock the smallest model that passes", line)


def after_conformance(typed: Invocation, result: "api.Conformance") -> NextCommand | None:
    return None if result.finished else _go_on(typed, result.model_calls, "test them again")


def after_seal(typed: Invocation, target: str | Path | None, key: Path) -> NextCommand:
    line = typed.command("verify", *([target] if target else []), "--trust", f"{key}.pub")
    return NextCommand("check it as a reader would", line)


def _see_a_failure(typed: Invocation, run: str, *choice: str) -> NextCommand:
    # What a cluster ran has been fetched into the workspace's own store.
    typed = typed.without("--store") if "--address" in typed.given and typed.name != "grid fetch" else typed
    return NextCommand("see why a case failed", typed.command("trace", run, *choice))


def _find_what_is_missing(typed: Invocation) -> NextCommand:
    return NextCommand("see what this machine and its models lack", typed.command("doctor"))


def _go_on(typed: Invocation, calls: int, purpose: str) -> NextCommand:
    typed, budget = _with_room(typed, calls)
    return NextCommand(purpose + budget, typed.again())


def _with_room(typed: Invocation, calls: int) -> tuple[Invocation, str]:
    """Keeps the user's budget, unless it did not allow one call. The text says which, where there is a budget."""
    if not any(flag in typed.given for flag in _BUDGETS):
        return typed, ""
    return (typed, ", with as much budget again") if calls else (typed.without(*_BUDGETS), ", without a budget")
