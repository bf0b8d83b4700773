"""Commands that move suites between teams."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from pact.edits import replacing
from pact.errors import PactError, refusal
from pact_grid.cli import flags
from pact_grid.cli import pack_views as views
from pact_grid.cli.flag_sets import FlagSet
from pact_grid.cli.output import NEGATIVE, complain, diagnostics_json, end
from pact_grid.protocol.text import counted

if TYPE_CHECKING:
    from pact.packs.members import SizeLimits
    from pact.packs.verification import PackReader, VerifiedPack

PackFile = Annotated[Path, Argument(metavar="FILE", help="A pack.")]
IndexFile = Annotated[Path, Argument(metavar="INDEX", help="An index of packs.")]
Output = Annotated[Path, Option("-o", "--output", metavar="FILE", help="The file to write.")]
Trust = Annotated[Path | None, Option("--trust", metavar="FILE", help="A public key, or a trust policy.")]
SignatureFile = Annotated[Path | None, Option("--signature", metavar="FILE", help="By default, FILE.sig.json.")]
BaseDir = Annotated[Path | None, Option("--base-dir", metavar="DIR", help="By default, the index's own folder.")]
DryRun = Annotated[bool, Option("--dry-run", help="Show the writes and collisions, and make none.")]
Force = Annotated[bool, Option("--force", help="Overwrite files that are there.")]
FileSize = Annotated[str, Option("--max-file-size", metavar="SIZE", help="The limit for one file, unpacked.")]
PackSize = Annotated[str, Option("--max-pack-size", metavar="SIZE", help="The limit for all files, unpacked.")]

_FILE, _PACK = "5MiB", "50MiB"


def _limits(file_size: FileSize = _FILE, pack_size: PackSize = _PACK) -> "SizeLimits":
    from pact.packs.members import SizeLimits

    return SizeLimits(_size(file_size, "--max-file-size"), _size(pack_size, "--max-pack-size"))


def _size(text: str, flag: str) -> int:
    from pydantic import TypeAdapter

    from pact.ir.quantities import Size

    try:
        return TypeAdapter[int](Size).validate_python(int(text) if text.isdecimal() else text)
    except (ValueError, OverflowError):
        raise refusal(flag, f"`{text}` is no size", "invalid-value", "write it like `20MiB`, or in bytes") from None


def _reader(trust: Trust = None, file_size: FileSize = _FILE, pack_size: PackSize = _PACK) -> "PackReader":
    from pact.evidence.trust import read_trust
    from pact.packs.verification import PackReader
    from pact_catalog import built_in_models

    return PackReader(built_in_models(), read_trust(trust) if trust else None, _limits(file_size, pack_size))


Limits = Annotated["SizeLimits", FlagSet(_limits)]
Reading = Annotated["PackReader", FlagSet(_reader, without=("trust",))]
Trusting = Annotated["PackReader", FlagSet(_reader)]


def export(
    *,
    output: Output,
    suites: flags.Suites = None,
    docs: Annotated[bool, Option("--include-docs", help="Add READMEs, licences and docs/*.md.")] = False,
    version: Annotated[str, Option("--pack-version", metavar="TEXT", help="For the manifest.")] = "1",
    source: Annotated[str | None, Option("--source", metavar="TEXT", help="Where it comes from.")] = None,
    commit: Annotated[str | None, Option("--source-commit", metavar="TEXT", help="The commit it is made of.")] = None,
    limits: Limits,
    where: flags.AtPath,
    as_json: flags.Json = False,
) -> None:
    """Pack the workspace, or some suites with what they need."""
    from pact.packs.exporting import export_pack
    from pact.packs.packer import PackOrder
    from pact_catalog import built_in_models
    from pact_grid.workspaces import require_outside_workspace

    require_outside_workspace(where.folder, output)
    order = PackOrder(tuple(suites or ()), docs, version, source, commit, limits)
    outputs = tuple(filter(None, (where.store_folder, output)))
    exported = export_pack(where.folder, built_in_models(), order, outputs)
    with replacing(output) as file:
        file.write(exported.content)
    data = views.data_of(exported.pack, exported.review) | {"file": str(output), "left_out": exported.left_out}
    left_out = (f"left out, as {why}: {name}" for name, why in exported.left_out.items())
    views.print_as(
        as_json, data, [*views.heading(exported.pack), *views.for_review(exported.review), *left_out, f"wrote {output}"]
    )


def inspect(*, pack: PackFile, reader: Reading, as_json: flags.Json = False) -> None:
    """Show what a pack holds, and what it would run or call."""
    from pact.packs.archive import read_pack
    from pact.packs.contents import examine

    opened = read_pack(pack, reader.limits)
    lines = [*views.heading(opened), *(f"  {f.sha256[:12]} {f.size:>10,}  {f.path}" for f in opened.manifest.files)]
    try:
        review = examine(opened, reader.built_in).review
    except PactError as error:
        views.print_as(as_json, views.data_of(opened, None) | {"diagnostics": diagnostics_json(error)}, lines)
        raise
    views.print_as(as_json, views.data_of(opened, review), [*lines, *views.for_review(review)])


def verify(*, pack: PackFile, signature: SignatureFile = None, reader: Trusting, as_json: flags.Json = False) -> None:
    """Check a pack's files, manifest and signatures. Exits with 1 if it is not to be imported."""
    from pact.packs.archive import require_file
    from pact.packs.verification import verify_pack

    for given in filter(None, (pack, signature)):
        require_file(given)
    try:
        checked = verify_pack(pack, reader, signature)
    except PactError as error:
        complain(error)
        views.print_as(as_json, views.refused(error), [f"not ok: {pack}"])
        raise typer.Exit(NEGATIVE) from None
    views.print_as(as_json, views.accepted(checked), [*views.account(checked), f"ok: {pack}"])


def import_(
    *,
    pack: PackFile,
    dest: Annotated[Path, Option("--dest", metavar="DIR", help="A new folder, or a workspace to add to.")],
    dry_run: DryRun = False,
    force: Force = False,
    signature: SignatureFile = None,
    reader: Trusting,
    as_json: flags.Json = False,
) -> None:
    """Verify a pack, and write all of its files or none. Runs no code."""
    from pact.packs.verification import verify_pack

    _import(verify_pack(pack, reader, signature), dest, reader, force, dry_run, as_json)


def sign(
    *,
    pack: PackFile,
    key: Annotated[Path, Option("--key", metavar="KEY", help="A private key, from `pact keygen`.")],
    signature: SignatureFile = None,
    reader: Reading,
    as_json: flags.Json = False,
) -> None:
    """Verify a pack, and add your signature to those beside it."""
    from pact.evidence.keys import read_signer
    from pact.packs.archive import read_pack
    from pact.packs.contents import examine
    from pact.packs.signing import beside, signed

    signer = read_signer(key)
    examine(opened := read_pack(pack, reader.limits), reader.built_in)
    signatures, dropped = signed(opened, signer, path := signature or beside(pack))
    with replacing(path) as file:
        file.write(signatures.to_bytes())
    signers = [each.key for each in signatures.signatures]
    data = {"pack_id": opened.manifest.pack_id, "digest": opened.digest, "file": str(path), "signers": signers}
    lines = [f"dropped {counted(dropped, 'signature')} on an earlier pack"] * bool(dropped)
    views.print_as(
        as_json, data | {"dropped": dropped}, [*lines, f"wrote {path}, with {counted(len(signers), 'signature')}"]
    )


def create_index(
    *,
    output: Output,
    packs: Annotated[list[Path] | None, Argument(metavar="FILE...", help="The packs to list.")] = None,
    more: Annotated[list[Path] | None, Option("--pack", metavar="FILE", help="The same. Repeatable.")] = None,
    signatures: Annotated[
        list[Path] | None, Option("--signature", metavar="FILE", help="One for each pack. By default, beside it.")
    ] = None,
    base: BaseDir = None,
    reader: Reading,
    as_json: flags.Json = False,
) -> None:
    """Verify packs, and list them with their digests."""
    from pact.packs import index

    given = [*(packs or ()), *(more or ())]
    if output.suffix.lower() not in (".yaml", ".yml", ".json") or output.name.endswith(".sig.json"):
        raise refusal(str(output), "an index is a YAML or JSON file", "bad-flag", "call it `index.yaml`")
    made = index.create_index(given, base or output.parent, reader, signatures or ())
    with replacing(output) as file:
        file.write(made.to_bytes(output))
    views.print_as(as_json, made.data(), [*(f"{entry.id}  {entry.path}" for entry in made.packs), f"wrote {output}"])


def verify_index(*, index: IndexFile, base: BaseDir = None, reader: Trusting, as_json: flags.Json = False) -> None:
    """Verify every pack of an index. Exits with 1 if any is not to be imported."""
    from pact.packs.index import read_index, verify_entry

    results, lines = [], []
    for entry in read_index(index).packs:
        try:
            checked = verify_entry(entry, base or index.parent, reader)
            results.append(views.accepted(checked))
            lines.append(f"ok: {entry.id}, {views.standing(checked)}")
        except PactError as error:
            complain(error)
            results.append({"pack_id": entry.id} | views.refused(error))
            lines.append(f"not ok: {entry.id}")
    views.print_as(as_json, {"ok": (ok := all(result["ok"] for result in results)), "packs": results}, lines)
    end(negative=not ok)


def install(
    *,
    index: IndexFile,
    named: Annotated[str | None, Argument(metavar="[PACK]", help="Its id or name. By default, the only one.")] = None,
    pack: Annotated[str | None, Option("--pack", metavar="PACK", help="The same.")] = None,
    dest: Annotated[Path | None, Option("--dest", metavar="DIR", help="By default, a new folder here.")] = None,
    dry_run: DryRun = False,
    force: Force = False,
    base: BaseDir = None,
    reader: Trusting,
    as_json: flags.Json = False,
) -> None:
    """Verify one pack of an index, and import it."""
    from pact.packs.index import install_target, read_index, verify_entry

    entry = read_index(index).entry(flags.either(named, pack, "--pack"))
    checked = verify_entry(entry, base or index.parent, reader)
    _import(checked, dest or install_target(entry, Path()), reader, force, dry_run, as_json)


def _import(
    checked: "VerifiedPack", dest: Path, reader: "PackReader", force: bool, dry_run: bool, as_json: bool
) -> None:
    from pact.packs.importing import import_pack

    done = import_pack(checked, dest, reader.built_in, force, dry_run)
    data = views.accepted(checked) | {"ok": not done.collisions, "dest": str(dest), "written": done.written}
    data |= {"steps": [step.data() for step in done.steps], "collisions": [step.path for step in done.collisions]}
    shown = (step for step in done.steps if dry_run or step.action != "create")
    steps = (f"  {step.action:<9}  {step.path}" + (f": {step.why}" if step.why else "") for step in shown)
    files = counted(sum(step.action in ("create", "overwrite") for step in done.steps), "file")
    last = f"wrote {files} to {dest}" if done.written else f"a dry run: would write {files} to {dest}"
    last = f"a dry run: would be refused for {counted(len(done.collisions), 'collision')}" if done.collisions else last
    views.print_as(
        as_json,
        data | {"notes": done.notes},
        [*views.account(checked), *steps, *(f"note: {n}" for n in done.notes), last],
    )
