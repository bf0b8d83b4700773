"""Commands that bring agents in and take them away."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pact.errors import refusal
from pact_grid import api
from pact_grid.cli import flags, next_command
from pact_grid.cli.invocation import Typed
from pact_grid.cli.output import end, print_as, print_next, show_json, showing_progress, tell
from pact_grid.protocol.text import clipped, counted, first_few

_MOST_SHOWN = 25


def import_(
    *,
    source: Annotated[
        str,
        Argument(
            metavar="FILE|MODULE:NAME", help="A file, or a framework's object. Importing an object runs its code."
        ),
    ],
    dest: Annotated[Path, Option("--dest", metavar="DIR", help="A new folder, or a workspace to add to.")],
    format: Annotated[
        str | None,
        Option(
            "--from",
            metavar="FORMAT",
            help="The source's format, such as promptfoo or bfcl. By default, it is detected.",
        ),
    ] = None,
    name: Annotated[
        str | None,
        Option("--name", metavar="NAME", help="The name for an agent or suite that the source leaves unnamed."),
    ] = None,
    allow_loss: Annotated[
        bool, Option("--allow-loss", help="Import it even if a permission or guardrail would not be enforced.")
    ] = False,
    allow_dirs: Annotated[
        list[Path] | None,
        Option("--allow-dir", metavar="DIR", help="Also copy the files that it names in this folder. Repeatable."),
    ] = None,
    allow_keys: Annotated[bool, Option("--allow-keys", help="Also copy texts that seem to hold an API key.")] = False,
    as_json: flags.Json = False,
    typed: Typed,
) -> None:
    """Bring in an agent or evals from another format, and report what does not carry over."""
    report = api.import_source(
        source, dest, format, name, allow_loss=allow_loss, allow_dirs=allow_dirs or (), allow_keys=allow_keys
    )
    lines = [*_loss_lines(report), *(f"note: {note}" for note in report.notes)]
    print_as(as_json, report.data(), [*lines, f"wrote {len(report.files)} files to {dest}"])
    print_next(next_command.after_import(typed, dest), as_json)


def export(
    *,
    format: Annotated[
        str, Option("--to", metavar="FORMAT", help="The format, such as python, a2a, ossa, goose-recipe or training.")
    ],
    named: Annotated[
        str | None, Argument(metavar="[AGENT]", help="The agent to export. By default, the only one.")
    ] = None,
    agent: Annotated[str | None, Option("--agent", metavar="NAME", help="The same as AGENT.")] = None,
    output: Annotated[
        Path | None, Option("-o", "--output", metavar="FILE", help="The file to write. By default, standard output.")
    ] = None,
    variant: flags.LockedVariant = None,
    model: flags.LockedModel = None,
    precision: flags.OnePrecision = None,
    adapter: Annotated[
        str | None, Option("--adapter", metavar="NAME", help="For `--to python`: the framework that the program uses.")
    ] = None,
    url: Annotated[
        str | None, Option("--url", metavar="URL", help="Where the agent will be served, for a format that names it.")
    ] = None,
    allow_loss: Annotated[
        bool, Option("--allow-loss", help="Write it even if the format cannot hold all of the agent.")
    ] = False,
    suites: Annotated[
        list[str] | None,
        Option("--suite", metavar="NAME", help="For `--to training`: only this suite's cases. Repeatable."),
    ] = None,
    ask: Annotated[bool, Option("--ask", help="For `--to training`: first run the model on the train cases.")] = False,
    options: flags.OptionFlags,
    project: flags.ProjectFlags,
    profile: flags.ProfileName = None,
    as_json: flags.Json = False,
) -> None:
    """Write an agent as a Python program or in another format, and report what is lost."""
    if output:
        project.require_outside(output)
    agent = flags.either(named, agent, "--agent")
    if format == "training":
        if not output:
            raise refusal("--output", "training rows go to a file", "bad-flag", "name it, as in `-o train.jsonl`")
        agents, variants, models, adapters = map(flags.listed, (agent, variant, model, adapter))
        selection = api.Selection(agents, variants, models, adapters, suites or (), precisions=flags.listed(precision))
        loaded = project.load(profile)
        with showing_progress(with_scores=False) as progress:
            result = api.export_training(loaded, project.store(), output, selection, options if ask else None, progress)
        print_as(as_json, asdict(result), _training_lines(result, output))
        end(result.finished)
    if suites or ask:
        raise refusal("--ask" if ask else "--suite", "it is only for `--to training`", "bad-flag", "leave it out")
    choice = api.ExportChoice(agent, variant, model, adapter, url, project.store(), precision)
    exported = api.export_agent(project.load(profile, gradable=False), format, choice, allow_loss)
    if not output and exported.text is not None and exported.files:
        cause = f"the result has further files, such as `{min(exported.files)}`"
        raise refusal("--output", cause, "bad-flag", "name its main file with `-o`; the others go beside it")
    report = api.save_export(exported, output) if output else exported.report
    text = None if output else exported.text
    if as_json:
        show_json(report.data() | ({"text": text} if text else {}))
    else:
        print(text or "", end="")
        for line in _export_lines(exported, report, output):
            tell(line)
    if exported.text is None:
        tell("nothing was written: pass `--allow-loss` to go without what is lost")
        end(negative=True)
    if output:
        print_next(next_command.after_export(format, output), as_json, on_stderr=True)


def _export_lines(exported: "api.ExportedAgent", report: "api.LossReport", output: Path | None) -> list[str]:
    """The notes come first, since a program's verdict is the first of them."""
    lines = [*report.notes, *_loss_lines(report)]
    if output and report.files:
        lines.append(f"wrote {first_few([str(output.parent / name) for name in report.files])}")
    if exported.text is not None and exported.local_commands:
        lines.append("The docstring's commands name programs that are not on PATH. This machine has them here:")
        lines += [f"  for `{named}`, use `{own}`" for named, own in exported.local_commands.items()]
    return lines


def _training_lines(result: "api.TrainingExport", output: Path) -> list[str]:
    sources = f"{result.from_transcripts:,} from passing trials of {result.model}, {result.from_cases:,} as written"
    lines = [f"wrote {counted(result.rows, 'row')} to {output}; of their cases, {sources}"]
    lines += [f"  left out {counted(count, 'case')}: {why}" for why, count in result.left_out.items()]
    lines += [f"  redacted {counted(result.redacted, 'value')}, by `policies.redact`"] if result.redacted else []
    lines += [] if result.finished else [f"the run {result.run} is unfinished; export again to go on"]
    later = "commit it. Later runs score only its test part."
    return lines + [f"wrote evals/{suite}/splits.csv: {later}" for suite in result.locked]


def _loss_lines(report: "api.LossReport") -> list[str]:
    counts = ", ".join(f"{len(getattr(report, word)):,} {word}" for word in ("mapped", "preserved", "lost"))
    lines = [f"{report.format}: {counts}"]
    for word, fates in (("preserved", report.preserved), ("lost", report.lost)):
        for fate in sorted(fates, key=lambda fate: not fate.reason)[:_MOST_SHOWN]:
            why = f": {fate.reason}" if fate.reason else ""
            lines.append(f"  {word:<9} {clipped((fate.file or '') + fate.path, 100)}{why}")
        if len(fates) > _MOST_SHOWN:
            lines.append(f"  and {len(fates) - _MOST_SHOWN:,} more {word}; see `--json`")
    return lines
