"""Commands that fill a workspace from what a model, a run or production did."""

from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from pact.errors import refusal
from pact_grid import api
from pact_grid.cli import flags, next_command
from pact_grid.cli.invocation import Typed
from pact_grid.cli.output import end, print_next, print_result, showing_progress

_Status = Literal["failed", "error", "passed"]


def label(
    *,
    model: Annotated[
        str | None,
        Option(
            "--from",
            metavar="MODEL",
            help="The model whose answers become `expected`; `remote` for a remote agent. Without it, no model is "
            "called, and the rows on which earlier runs disagreed are moved to the top.",
        ),
    ] = None,
    suites: flags.Suites = None,
    agent: Annotated[
        str | None, Option("--agent", metavar="NAME", help="The agent that answers. By default, the suite's only one.")
    ] = None,
    variant: flags.OneVariant = None,
    precision: flags.OnePrecision = None,
    adapter: flags.OneAdapter = None,
    output: Annotated[
        Path | None, Option("-o", "--output", metavar="FILE.xlsx", help="Write here, and leave the suite as it is.")
    ] = None,
    engine: flags.EngineName = "auto",
    overrides: flags.Overrides = None,
    profile: flags.ProfileName = None,
    allowed_tools: flags.AllowedTools = None,
    fresh: flags.Fresh = False,
    options: flags.OptionFlags,
    project: flags.ProjectFlags,
    as_json: flags.Json = False,
    typed: Typed,
) -> None:
    """Fill in the cases' missing answers from a model, in a workbook for you to correct."""
    agents, variants, adapters = map(flags.listed, (agent, variant, adapter))
    selection = flags.selection_of(
        agents,
        variants,
        flags.listed(model),
        flags.listed(precision),
        adapters,
        suites,
        engine,
        overrides,
        None,
        allowed_tools,
        fresh,
    )
    loaded = project.load(profile, gradable=False)
    with showing_progress(with_scores=False) as progress:
        result = api.label(loaded, project.store(), selection, options, progress, output)
    print_result(result, as_json, api.show_labelled)
    print_next(next_command.after_label(typed, result), as_json)
    end(result.finished)


def trace(
    *,
    run: flags.RunId = None,
    case: Annotated[
        str | None, Option("--case", metavar="ID", help="A case's id, the start of one, or words of its input.")
    ] = None,
    repeat: Annotated[
        int | None, Option("--repeat", min=0, metavar="N", help="Which repeat of the case, counted from 0.")
    ] = None,
    status: Annotated[
        _Status | None, Option("--status", help="A trial that ended so. By default, the first of these that there is.")
    ] = None,
    selection: flags.AxisFlags,
    full: Annotated[bool, Option("--full", help="Shorten no text, and repeat each request's earlier turns.")] = False,
    otlp: Annotated[
        str | None,
        Option(
            "--otlp", metavar="FILE|URL", help="Export it as OpenTelemetry spans. They hold text only with `--full`."
        ),
    ] = None,
    project: flags.ProjectFlags,
    as_json: flags.Json = False,
) -> None:
    """Show one trial step by step; by default, one that failed."""
    found = api.trace(project.store(), project.find_readable(run), selection, case, repeat, status)
    if otlp:
        project.require_outside(Path(otlp))
        api.export_spans(api.spans_of(found, full), otlp)
    print_result(found, as_json, partial(api.show_trace, full=full), verbatim=True)


def promote(
    *,
    sources: Annotated[
        list[str] | None, Argument(metavar="[RUN | FILE...]", help="A run, by default the latest; or files of traces.")
    ] = None,
    to: Annotated[
        str | None,
        Option(
            "--to",
            metavar="SUITE",
            help="The suite, old or new, that gets the cases. By default, `SUITE-regressions` for a run's, and the "
            "only suite for traces.",
        ),
    ] = None,
    cases: Annotated[list[str] | None, Option("--case", metavar="ID", help="Only this case. Repeatable.")] = None,
    selection: flags.AxisFlags,
    failed: Annotated[
        bool,
        Option(
            "--failed", help="Only traces that ended in an error, were cut off or filtered, or were graded as failed."
        ),
    ] = False,
    with_answers: Annotated[
        bool,
        Option("--with-answers", help="Take the answers of traces that did not fail as model-labelled `expected`."),
    ] = False,
    project: flags.ProjectFlags,
    as_json: flags.Json = False,
    typed: Typed,
) -> None:
    """Turn failing trials, or OpenTelemetry traces, into redacted cases."""
    files = [Path(source) for source in sources or ()]
    loaded = project.load(gradable=False)
    if len(files) > 1 or any(file.suffix or len(file.parts) > 1 or file.exists() for file in files):
        if cases or selection != api.Selection():
            fix = "leave it out; `--to SUITE` says where the cases go"
            raise refusal("FILE", "a flag that chooses trials cannot choose traces", "bad-flag", fix)
        result = api.promote_traces(loaded, project.store(), files, to, failed, with_answers)
    elif with_answers:
        raise refusal("--with-answers", "a failing trial's answer is never `expected`", "bad-flag", "leave it out")
    else:
        run = project.find_readable(sources[0] if sources else None)
        result = api.promote_trials(loaded, project.store(), run, selection, to, cases or ())
    print_result(result, as_json, api.show_promoted)
    print_next(next_command.after_promotion(typed, result), as_json)


def record(
    *,
    run: flags.RunId = None,
    tools: Annotated[list[str] | None, Option("--tool", metavar="NAME", help="Only this tool. Repeatable.")] = None,
    replace: Annotated[bool, Option("--replace", help="Replace a recording that is there.")] = False,
    selection: flags.AxisFlags,
    project: flags.ProjectFlags,
    as_json: flags.Json = False,
    typed: Typed,
) -> None:
    """Save a run's live tool results, so that evals need no live system."""
    loaded, run = project.load(gradable=False), project.find_readable(run)
    result = api.record(loaded, project.store(), run, selection, tools or (), replace)
    print_result(result, as_json, api.show_recordings)
    print_next(next_command.after_recording(typed), as_json)
