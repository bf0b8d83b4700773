"""Commands that sign results, and check them."""

from contextlib import nullcontext
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from pact.errors import refusal
from pact_grid.cli import flags
from pact_grid.cli.output import end, fields_of, print_result, show_json, tell
from pact_grid.cli.where import Project
from pact_grid.protocol.text import counted, escape_controls, percent, span

if TYPE_CHECKING:
    from rich.text import Text

    from pact_grid.evidence.findings import Verification
    from pact_grid.evidence.sealed_files import Subject

_Target = Annotated[
    str | None,
    Argument(metavar="[RUN|FILE]", help="A run, a bundle, `pact.lock` or a campaign's file. By default, the last run."),
]


class RetentionChoice(StrEnum):
    COMPLETE = "complete"
    HASH_ONLY = "hash-only"


def keygen(
    output: Annotated[Path, Option("-o", "--output", metavar="KEY", help="Also writes KEY.pub.")],
    as_json: flags.Json = False,
) -> None:
    """Make an Ed25519 key to sign with."""
    from pact.evidence import keys

    public = keys.keygen(output)
    if as_json:
        show_json({"key": str(output), "public_key_file": f"{output}.pub", "public_key": public})
    else:
        print(public)
        tell(f"Keep {output} secret, and out of git. Give {output}.pub to those who check your results.")


def seal(
    *,
    key: Annotated[Path, Option("--key", metavar="KEY", help="From `pact keygen`.")],
    target: _Target = None,
    output: Annotated[Path | None, Option("-o", "--output", metavar="FILE", help="Also write a bundle.")] = None,
    retention: Annotated[
        RetentionChoice, Option("--retention", help="What a bundle keeps of prompts.")
    ] = RetentionChoice.COMPLETE,
    where: flags.Around,
    as_json: flags.Json = False,
) -> None:
    """Sign a run, a lock or a campaign; or add a signature to a bundle."""
    from pact.evidence.keys import read_signer
    from pact_grid.evidence import sealing
    from pact_grid.evidence.verifying import HASH_ONLY
    from pact_grid.workspaces import require_outside_workspace

    signer = read_signer(key)
    subject, complete = _subject(where, target), retention is RetentionChoice.COMPLETE
    if output:
        require_outside_workspace(where.folder, output)
        if output.exists() and output.samefile(key):
            raise refusal("-o", "that is the key", "would-overwrite", "choose another path")
    if isinstance(subject, Path):
        if not complete:
            raise refusal("--retention", "a bundle's retention cannot be changed", "bad-flag", "seal its run anew")
        sealed, output = sealing.countersign(subject, signer, output), output or subject
    else:
        sealed = sealing.seal(subject, signer, output, "complete" if complete else "hash-only")
        if subject.kind == "run" and not subject.store.report(subject.name).finished:
            tell("warning: the run is not finished, and resuming it will break the seal")
    if not complete:
        tell(f"note: {HASH_ONLY}. No reader's `pact verify` will call it trusted.")
    if as_json:
        show_json(fields_of(sealed) | {"bundle": output})
    else:
        certificate, signatures = sealed.certificate, counted(len(sealed.signatures), "signature")
        what = f"{certificate.kind} {certificate.subject}: {counted(len(certificate.artifacts), 'artifact')}"
        print(escape_controls(f"sealed {what}, {signatures}" + f"; wrote {output}" * bool(output)))


def verify(
    *,
    target: _Target = None,
    trust: Annotated[Path | None, Option("--trust", metavar="FILE", help="A KEY.pub, or a trust policy.")] = None,
    where: flags.Around,
    as_json: flags.Json = False,
) -> None:
    """Check what was sealed, and replay it. Exits with 0 only if it can be trusted."""
    from pact.evidence.trust import read_trust
    from pact_grid.evidence import verifying
    from pact_grid.evidence.sealed_files import opened_bundle

    policy = read_trust(trust) if trust else None
    subject = _subject(where, target)
    with opened_bundle(subject) if isinstance(subject, Path) else nullcontext(subject.exhibit()) as exhibit:
        found = verifying.verify(exhibit, policy, where.folder.absolute())
    print_result(found, as_json, _as_text)
    end(negative=found.adoption != "trusted")


def _subject(where: Project, target: str | None) -> "Subject | Path":
    """A path is that of a bundle."""
    from pact_grid.evidence.certificate import SEAL
    from pact_grid.evidence.sealed_files import Subject, subject_at

    if target and (path := next((each for each in _paths(where, target) if each.is_file()), None)):
        return subject_at(path, where.store_folder) or path
    if target and any((each / SEAL).is_file() for each in _paths(where, target)):
        raise refusal(target, "this is a folder", "bad-bundle", "name the bundle as it was sent, or a run by its id")
    if target and (Path(target).suffix or "/" in target):
        raise refusal(target, "there is no such file", "unreadable", "check the path")
    return Subject("run", where.find_readable(target), where.folder, where.store())


def _paths(where: Project, target: str) -> tuple[Path, Path]:
    return where.folder / target, Path(target)


def _as_text(found: "Verification") -> "Text":
    from rich.text import Text

    from pact_grid.report.terminal import look_lines, table

    said = {"authorization": ", ".join(found.signers), "semantic": f"{counted(found.replayed, 'trial')} replayed"}
    rows = [["", "", ""]]
    for fact in ("integrity", "authorization", "semantic"):
        remarks = [f"{f'{it.place}: ' * bool(it.place)}{it.cause}" for it in found.findings if it.fact == fact]
        first, *more = remarks or [said.get(fact, "")]
        rows += [[fact, getattr(found, fact), first], *(["", "", each] for each in more)]
    lines = [Text(escape_controls(found.subject), "bold"), *table([*rows, ["adoption", found.adoption, ""]])[1:]]
    if found.adoption == "trusted":
        names = ("agent", "variant", "model", "adapter", "suite", "verdict")
        cells = [[*(cell[name] for name in names), *_figures(cell)] for cell in found.cells]
        lines += [Text(), *table([[*names, "score", "interval", "cases", ""], *cells])]
        lines += [Text(escape_controls(f"warning: {text}"), "yellow") for text in found.warnings]
        lines += [
            Text(escape_controls(line))
            for line in look_lines((cell["suite"], cell["test_looks"]) for cell in found.cells)
        ]
    return Text("\n").join(lines)


def _figures(cell: dict[str, Any]) -> tuple[str, str, str, str]:
    """A score alone would hide the trials that it leaves out, and a verdict that rests on something else."""
    score, bar, notes = cell["score"], cell["min_score"], [*cell["reasons"]]
    if cell["verdict"] in ("PASS", "FAIL"):
        notes += [f"{cell['errors']:,} in error"] * bool(cell["errors"])
        notes += [f"{cell['pending']:,} not run"] * bool(cell["pending"])
        notes += (
            [] if cell["proven"] or cell["proven_in_lock"] else [": ".join(["not proven", *cell["doubts"].values()])]
        )
        notes += ["not proven as one of the lock's candidates"] * (cell["proven"] and cell["proven_in_lock"] is False)
    shown = "–" if score is None else f"{percent(score, bar)}, needs {bar * 100:g}%"
    return shown, span(cell["interval"]) if cell["interval"] else "–", f"{cell['cases']:,}", "; ".join(notes)
