"""Commands that bring agents in and take them away."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from pact.edits import editing, replacing
from pact.errors import refusal
from pact_grid.cli import flags
from pact_grid.cli.output import NEGATIVE, show_json, tell
from pact_grid.protocol.text import clipped, escape_controls

if TYPE_CHECKING:
    from pact.exchange.loss import LossReport

_MOST_SHOWN = 25


def import_(
    source: Annotated[str, Argument(metavar="FILE|MODULE:NAME", help="Naming an object runs its code.")],
    dest: Annotated[Path, Option("--dest", metavar="DIR", help="A new folder, or a workspace to add to.")],
    format: Annotated[str | None, Option("--from", metavar="FORMAT", help="By default, it is recognised.")] = None,
    name: Annotated[str | None, Option("--name", metavar="NAME", help="For what the source leaves unnamed.")] = None,
    allow_loss: Annotated[
        bool, Option("--allow-loss", help="Import it though a permission or guardrail is not enforced.")
    ] = False,
    allow_dirs: Annotated[
        list[Path] | None, Option("--allow-dir", metavar="DIR", help="Also read the files that it names in there.")
    ] = None,
    allow_keys: Annotated[bool, Option("--allow-keys", help="Copy texts that seem to hold a key.")] = False,
    as_json: flags.Json = False,
) -> None:
    """Bring in an agent or evals from another format, and report what does not carry over."""
    from pact_grid.exchange.importing import import_source

    report = import_source(
        source, dest, format, name, allow_loss=allow_loss, allow_dirs=allow_dirs or (), allow_keys=allow_keys
    )
    if as_json:
        show_json(report.data())
    else:
        print(
            *map(escape_controls, _lines(report)),
            escape_controls(f"wrote {len(report.files)} files to {dest}"),
            sep="\n",
        )


def export(
    *,
    format: Annotated[str, Option("--to", metavar="FORMAT", help="Such as a2a, ossa, goose-recipe or python.")],
    named: Annotated[str | None, Argument(metavar="[AGENT]", help="By default, the only one.")] = None,
    agent: Annotated[str | None, Option("--agent", metavar="NAME", help="The same.")] = None,
    output: Annotated[Path | None, Option("-o", "--output", metavar="FILE", help="By default, stdout.")] = None,
    variant: Annotated[str | None, Option("--variant", metavar="NAME", help="By default, the locked one.")] = None,
    model: Annotated[str | None, Option("--model", metavar="ID", help="By default, the locked one.")] = None,
    adapter: Annotated[str | None, Option("--adapter", metavar="NAME", help="For python: the framework.")] = None,
    url: Annotated[str | None, Option("--url", metavar="URL", help="Where the agent will be served.")] = None,
    allow_loss: Annotated[bool, Option("--allow-loss", help="Write it though something is lost.")] = False,
    where: flags.Around,
    profile: flags.ProfileName = None,
    as_json: flags.Json = False,
) -> None:
    """Write an agent in another format, and report what that cannot hold."""
    from pact_grid.exchange.exporting import ExportChoice, export_agent
    from pact_grid.workspaces import require_outside_workspace

    if output:
        require_outside_workspace(where.folder, output)
    choice = ExportChoice(flags.either(named, agent, "--agent"), variant, model, adapter, url, where.store())
    exported = export_agent(where.load(profile, gradable=False), format, choice, allow_loss)
    report, text = exported.report, exported.text
    if output and text is not None:
        beside = output.with_name(f"{output.name}.loss.json")
        report = report.model_copy(update={"files": (output.name, *exported.files, beside.name)})
        _write_beside(output, exported.files)
        with replacing(output) as file, replacing(beside) as account:
            file.write(text.encode())
            account.write(report.text().encode())
    elif text is not None and exported.files:
        cause = f"the result has further files, such as `{min(exported.files)}`"
        raise refusal("--output", cause, "bad-flag", "name its main file with `-o`; the others go beside it")
    if as_json:
        show_json(report.data() | ({"text": text} if text and not output else {}))
    else:
        print("" if output else text or "", end="")
        for line in _lines(report):
            tell(line)
    if text is None:
        tell("nothing was written: pass `--allow-loss` to go without what is lost")
        raise typer.Exit(NEGATIVE)


def _write_beside(output: Path, files: dict[str, bytes]) -> None:
    """They replace what is there only where `output` does, as an earlier export's."""
    with editing() as edit:
        for name, content in files.items():
            if not (output.exists() and (output.parent / name).is_file()):
                edit.create(output.parent / name, content)
            else:
                with replacing(output.parent / name) as file:
                    file.write(content)


def _lines(report: "LossReport") -> list[str]:
    counts = ", ".join(f"{len(getattr(report, word)):,} {word}" for word in ("mapped", "preserved", "lost"))
    lines = [f"{report.format}: {counts}"]
    for word, fates in (("preserved", report.preserved), ("lost", report.lost)):
        for fate in sorted(fates, key=lambda fate: not fate.reason)[:_MOST_SHOWN]:
            why = f": {fate.reason}" if fate.reason else ""
            lines.append(f"  {word:<9} {clipped((fate.file or '') + fate.path, 100)}{why}")
        lines += [f"  and {len(fates) - _MOST_SHOWN:,} more {word}; see `--json`"] * (len(fates) > _MOST_SHOWN)
    return lines + [f"note: {note}" for note in report.notes]
