"""`pact run`."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from pact.errors import refusal
from pact_grid import api
from pact_grid.cli import flags
from pact_grid.cli.chat import converse
from pact_grid.cli.output import end, show_json, showing_progress, tell
from pact_grid.protocol.text import escape_controls

_OF_A_NEW_RUN = ("text", "variant", "model", "precision", "adapter", "attachments", "values", "overrides", "profile")


def ask(
    context: typer.Context,
    *,
    agent: Annotated[
        str | None, Argument(metavar="AGENT", help="An agent's name, file or folder. With `--resume`, a run's id.")
    ] = None,
    text: Annotated[
        str | None, Argument(metavar="INPUT", help="What to ask it; `-` reads standard input. Leave it out to chat.")
    ] = None,
    variant: flags.LockedVariant = None,
    model: flags.LockedModel = None,
    precision: flags.OnePrecision = None,
    adapter: flags.OneAdapter = None,
    attachments: Annotated[
        list[Path] | None, Option("--attach", metavar="FILE", help="An image, audio, video or other file. Repeatable.")
    ] = None,
    values: Annotated[
        list[str] | None, Option("--var", metavar="NAME=VALUE", help="The value of one of its `variables`. Repeatable.")
    ] = None,
    kept: Annotated[
        Path | None, Option("--conversation", metavar="FILE", help="Go on with the conversation in FILE, or start it.")
    ] = None,
    no_lock: Annotated[bool, Option("--no-lock", help="Ignore `pact.lock`.")] = False,
    stream: Annotated[
        bool, Option("--stream", help="Print each reply as it arrives; with `--json`, on standard error.")
    ] = False,
    resume: Annotated[bool, Option("--resume", help="Go on with a run that paused; by default, the latest.")] = False,
    approve: Annotated[bool, Option("--approve", help="With `--resume`: approve what the run waits for.")] = False,
    deny: Annotated[bool, Option("--deny", help="With `--resume`: deny what the run waits for.")] = False,
    repeat: Annotated[
        bool, Option("--repeat", help="With `--resume`: repeat the tool call whose outcome is unknown.")
    ] = False,
    result: Annotated[
        str | None, Option("--result", metavar="TEXT", help="With `--resume`: the result of that call, if you know it.")
    ] = None,
    cancel: Annotated[bool, Option("--cancel", help="With `--resume`: end the run.")] = False,
    engine: flags.EngineName = "auto",
    overrides: flags.Overrides = None,
    profile: flags.ProfileName = None,
    project: flags.ProjectFlags,
    as_json: flags.Json = False,
) -> None:
    """Give one input to one agent and print its answer, or hold a conversation with it.

    It exits with 1 if the answer is empty or cut off, or the agent ended without a proper one.
    """
    out = sys.stderr if as_json else sys.stdout
    decisions = {"approve": approve, "deny": deny, "repeat": repeat, "result": result is not None, "cancel": cancel}
    choices = [choice for choice, given in decisions.items() if given]
    if len(choices) > (1 if resume else 0):
        raise refusal(f"--{choices[-1]}", "one such flag goes with `--resume`", "bad-flag", "pass just those two")

    def write(piece: str) -> None:
        print(escape_controls(piece, keep="\n\t") if out.isatty() else piece, end="", file=out, flush=True)

    def show(response: "api.AskResult", store: "api.Store") -> None:
        if as_json:
            show_json({name: value for name, value in vars(response).items() if name != "conversation"})
        elif response.output is not None and (resume or not stream):
            write(f"{response.output}\n")
        for flag in response.flags:
            tell(f"the {'conversation' if kept or is_typed else 'answer'} is flagged: {flag}")
        if response.cause:
            tell(response.cause)
        if response.output is None:
            for line in api.resume_hints(response, store.path, kept):
                tell(line)
        elif response.conversation is None and (kept or is_typed):
            tell("this turn was not answered properly, so the conversation goes on without it")
        elif response.conversation and kept:
            api.save_conversation(response.conversation, kept)

    earlier = api.read_conversation(kept) if kept else None
    if kept:
        project.require_outside(kept)
    is_typed = not resume and text is None and sys.stdin.isatty()
    if resume:
        if any(context.params[name] for name in _OF_A_NEW_RUN):
            raise refusal("--resume", "a run goes on as it was started", "bad-flag", "leave out its input and choices")
        store = api.Store(project.store_folder) if project.store_folder else project.store()
        decision = api.Decision(choices[0], result or "") if choices else None
        with showing_progress(with_counts=False) as progress:
            response = api.resume_ask(store, agent, decision, progress)
        if earlier and response.conversation and not response.conversation.follows(earlier):
            tell(f"warning: this run did not start from the conversation in {kept}, which is left as it is")
            kept = None
    elif agent is None or (text is None and not is_typed):
        raise refusal("INPUT" if agent else "AGENT", "it is missing", "bad-flag", "write `pact run AGENT INPUT`")
    else:
        variants, models, precisions, adapters = map(flags.listed, (variant, model, precision, adapter))
        selection = flags.selection_of(None, variants, models, precisions, adapters, engine=engine, overrides=overrides)
        files, variables = attachments or (), dict(map(_name_and_value, values or ()))
        bound = api.bind_agent(project, agent, selection, profile, not no_lock)
        for warning in bound.warnings:
            tell(f"warning: {warning}")
        store, relay = project.store_in(bound.loaded.root), write if stream else None
        with (
            showing_progress(with_counts=False) as progress,
            api.open_chat(bound.loaded, bound.name, bound.selection, progress, relay, store) as chat,
        ):
            if text is None:
                converse(chat, earlier, files, variables, partial(show, store=store))
                return
            response = chat.ask(sys.stdin.read().rstrip("\n") if text == "-" else text, files, variables, earlier or ())
    show(response, store)
    end(finished=response.output is not None, negative=not (response.is_proper or cancel))


def _name_and_value(written: str) -> tuple[str, str]:
    name, equals, value = written.partition("=")
    if not equals:
        raise refusal("--var", f"`{written[:80]}` has no `=`", "bad-flag", "write it like `--var today=2031-05-04`")
    return name, value
