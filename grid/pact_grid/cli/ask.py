"""`pact run`."""

import os
import shlex
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from pact.errors import refusal
from pact_grid.cli import flags
from pact_grid.cli.output import NOT_FINISHED, show_json, tell
from pact_grid.protocol.text import escape_controls

if TYPE_CHECKING:
    from pact_grid.asking import AskResult

_OF_A_NEW_RUN = ("text", "variant", "model", "adapter", "attachments", "overrides", "profile")


def ask(
    context: typer.Context,
    *,
    agent: Annotated[
        str | None, Argument(metavar="AGENT", help="An agent's name, file or folder. With --resume, a run.")
    ] = None,
    text: Annotated[str | None, Argument(metavar="INPUT", help="What to ask it; `-` reads standard input.")] = None,
    variant: flags.OneVariant = None,
    model: Annotated[str | None, Option("--model", metavar="ID", help="By default, the lock's or its own.")] = None,
    adapter: flags.OneAdapter = None,
    attachments: Annotated[
        list[Path] | None, Option("--attach", metavar="FILE", help="An image, audio, video or other file. Repeatable.")
    ] = None,
    no_lock: Annotated[bool, Option("--no-lock", help="Ignore `pact.lock`.")] = False,
    stream: Annotated[bool, Option("--stream", help="Print the answer as it arrives.")] = False,
    resume: Annotated[bool, Option("--resume", help="Go on with a run that paused; by default, the latest.")] = False,
    approve: Annotated[bool, Option("--approve", help="With --resume: say yes.")] = False,
    deny: Annotated[bool, Option("--deny", help="With --resume: say no.")] = False,
    repeat: Annotated[bool, Option("--repeat", help="With --resume: make the call in doubt again.")] = False,
    result: Annotated[
        str | None, Option("--result", metavar="TEXT", help="With --resume: what that call gave.")
    ] = None,
    cancel: Annotated[bool, Option("--cancel", help="With --resume: end the run.")] = False,
    engine: flags.EngineName = "auto",
    overrides: flags.Overrides = None,
    profile: flags.ProfileName = None,
    where: flags.Around,
    as_json: flags.Json = False,
) -> None:
    """Give one input to one agent, and print its answer."""
    from pact_grid import asking
    from pact_grid.asking.pauses import Decision
    from pact_grid.cli.progress import TerminalProgress
    from pact_grid.resolve.staleness import under_lock
    from pact_grid.store.store import Store
    from pact_grid.workspaces import STORE, open_agent

    out = sys.stderr if as_json else sys.stdout
    said = {"approve": approve, "deny": deny, "repeat": repeat, "result": result is not None, "cancel": cancel}
    if len(choices := [choice for choice, given in said.items() if given]) > resume:
        raise refusal(f"--{choices[-1]}", "one such flag goes with `--resume`", "bad-flag", "pass just those two")

    def write(piece: str) -> None:
        print(escape_controls(piece, keep="\n\t") if out.isatty() else piece, end="", file=out, flush=True)

    if resume:
        if any(context.params[name] for name in _OF_A_NEW_RUN):
            raise refusal("--resume", "a run goes on as it was started", "bad-flag", "leave out its input and choices")
        runs = Store(where.store_folder) if where.store_folder else where.store()
        with TerminalProgress(with_counts=False) as display:
            response = asking.resume(runs, agent, Decision(choices[0], result or "") if choices else None, display)
    elif agent is None or text is None:
        raise refusal("INPUT" if agent else "AGENT", "it is missing", "bad-flag", "write `pact run AGENT INPUT`")
    else:
        loaded, name = open_agent(where.folder, agent, profile, where.store_folder)
        runs = Store(where.store_folder or loaded.root / STORE)
        variants, models, adapters = ([choice] if choice else [] for choice in (variant, model, adapter))
        selection = flags.selection_of(None, variants, models, adapters, engine=engine, overrides=overrides)
        if not no_lock:
            loaded, selection, warnings, _ = under_lock(loaded, name, selection, profile)
            for warning in warnings:
                tell(f"warning: {warning}")
        text = sys.stdin.read().rstrip("\n") if text == "-" else text
        with TerminalProgress(with_counts=False) as display:
            relay = write if stream else None
            response = asking.ask(loaded, name, text, selection, display, relay, attachments or (), runs)
    if as_json:
        show_json(asdict(response))
    elif response.output is not None and (resume or not stream):
        write(f"{response.output}\n")
    for flag in response.flags:
        tell(f"the answer is flagged: {flag}")
    if response.output is None:
        _tell_how_to_go_on(response, runs.path)
        raise typer.Exit(NOT_FINISHED)


def _tell_how_to_go_on(response: "AskResult", store: Path) -> None:
    from pact_grid.asking.pauses import CHOICES
    from pact_grid.workspaces import STORE

    elsewhere = f" --store {shlex.quote(os.path.relpath(store))}" * (os.path.relpath(store) != STORE)
    command, pause = f"pact run --resume {response.run}{elsewhere}", response.waiting
    if pause is None:
        tell(f"no answer from {response.model}: {response.error}" + f"; `{command}` goes on" * bool(response.run))
        return
    doubt = "this call may or may not have taken effect"
    tell(f"{'waiting for approval' if pause.kind == 'approval' else doubt}: {pause.question}")
    for choice in CHOICES[pause.kind]:
        tell(f"  {command} --{choice}" + " TEXT" * (choice == "result"))
