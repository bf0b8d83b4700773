"""Commands that move suites between teams."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from pact.errors import PactError
from pact_grid import api
from pact_grid.cli import flags
from pact_grid.cli.flag_sets import FlagSet
from pact_grid.cli.output import diagnostics_json, end, print_as, print_error
from pact_grid.protocol.text import counted

PackFile = Annotated[Path, Argument(metavar="FILE", help="A pack's zip file.")]
IndexFile = Annotated[Path, Argument(metavar="INDEX", help="An index of packs.")]
Output = Annotated[Path, Option("-o", "--output", metavar="FILE", help="The file to write.")]
Trust = Annotated[
    Path | None,
    Option("--trust", metavar="FILE", help="Require the signatures that this public key or trust policy names."),
]
SignatureFile = Annotated[
    Path | None,
    Option("--signature", metavar="FILE", help="The pack's signatures. By default, its name and `.sig.json`."),
]
BaseDir = Annotated[
    Path | None,
    Option("--base-dir", metavar="DIR", help="The folder that the index's paths start from. By default, its own."),
]
DryRun = Annotated[bool, Option("--dry-run", help="Show the writes and collisions, and make none.")]
Force = Annotated[bool, Option("--force", help="Overwrite files that are there.")]
FileSize = Annotated[str, Option("--max-file-size", metavar="SIZE", help="The limit for one file, unpacked.")]
PackSize = Annotated[str, Option("--max-pack-size", metavar="SIZE", help="The limit for all files, unpacked.")]

_FILE, _PACK = "5MiB", "50MiB"


def _limits(file_size: FileSize = _FILE, pack_size: PackSize = _PACK) -> "api.SizeLimits":
    return api.SizeLimits(api.parse_size(file_size, "--max-file-size"), api.parse_size(pack_size, "--max-pack-size"))


def _reader(trust: Trust = None, file_size: FileSize = _FILE, pack_size: PackSize = _PACK) -> "api.PackReader":
    return api.PackReader(
        api.built_in_models(), api.read_trust(trust) if trust else None, _limits(file_size, pack_size)
    )


LimitFlags = Annotated["api.SizeLimits", FlagSet(_limits)]
ReaderFlags = Annotated["api.PackReader", FlagSet(_reader, without=("trust",))]
ReaderWithTrust = Annotated["api.PackReader", FlagSet(_reader)]


def export(
    *,
    output: Output,
    suites: flags.Suites = None,
    docs: Annotated[bool, Option("--include-docs", help="Add READMEs, licences and docs/*.md.")] = False,
    version: Annotated[str, Option("--pack-version", metavar="TEXT", help="The version, for the manifest.")] = "1",
    source: Annotated[
        str | None, Option("--source", metavar="TEXT", help="Where it comes from, for the manifest.")
    ] = None,
    commit: Annotated[
        str | None, Option("--source-commit", metavar="TEXT", help="The commit that it is made of, for the manifest.")
    ] = None,
    limits: LimitFlags,
    project: flags.ProjectAtPath,
    as_json: flags.Json = False,
) -> None:
    """Pack the workspace, or some suites with what they need."""
    order = api.PackOrder(tuple(suites or ()), docs, version, source, commit, limits)
    exported = api.save_pack(project.folder, output, order, project.store_folder)
    data = _pack_json(exported.pack, exported.review) | {"file": str(output), "left_out": exported.left_out}
    lines = [*_heading(exported.pack), *_review_lines(exported.review)]
    lines += [f"left out, as {why}: {name}" for name, why in exported.left_out.items()]
    print_as(as_json, data, [*lines, f"wrote {output}"])


def inspect(*, pack: PackFile, reader: ReaderFlags, as_json: flags.Json = False) -> None:
    """Show what a pack holds, and what it would run or call."""
    found = api.inspect_pack(pack, reader)
    lines = _heading(found.pack)
    lines += [f"  {file.sha256[:12]} {file.size:>10,}  {file.path}" for file in found.pack.manifest.files]
    if isinstance(found.review, PactError):
        print_as(as_json, _pack_json(found.pack, None) | {"diagnostics": diagnostics_json(found.review)}, lines)
        raise found.review
    print_as(as_json, _pack_json(found.pack, found.review), [*lines, *_review_lines(found.review)])


def verify(
    *, pack: PackFile, signature: SignatureFile = None, reader: ReaderWithTrust, as_json: flags.Json = False
) -> None:
    """Check a pack's files, manifest and signatures. Exits with 1 if it is not to be imported."""
    checked = api.check_pack(pack, reader, signature)
    if isinstance(checked, PactError):
        print_error(checked)
        print_as(as_json, _refused_json(checked), [f"not ok: {pack}"])
        end(negative=True)
    print_as(as_json, _accepted_json(checked), [*_verified_lines(checked), f"ok: {pack}"])


def import_(
    *,
    pack: PackFile,
    dest: Annotated[Path, Option("--dest", metavar="DIR", help="A new folder, or a workspace to add to.")],
    dry_run: DryRun = False,
    force: Force = False,
    signature: SignatureFile = None,
    reader: ReaderWithTrust,
    as_json: flags.Json = False,
) -> None:
    """Verify a pack, and write all of its files or none. Runs no code."""
    checked, done = api.take_pack(pack, dest, reader, signature, force, dry_run)
    _print_import(checked, done, dest, dry_run, as_json)


def sign(
    *,
    pack: PackFile,
    key: Annotated[Path, Option("--key", metavar="KEY", help="A private key, from `pact keygen`.")],
    signature: SignatureFile = None,
    reader: ReaderFlags,
    as_json: flags.Json = False,
) -> None:
    """Verify a pack, and add your signature to those beside it."""
    signed = api.sign_pack(pack, api.read_signer(key), reader, signature)
    data = {"pack_id": signed.pack.manifest.pack_id, "digest": signed.pack.digest, "file": str(signed.file)}
    lines = [f"dropped {counted(signed.dropped, 'signature')} on an earlier pack"] if signed.dropped else []
    lines.append(f"wrote {signed.file}, with {counted(len(signed.signers), 'signature')}")
    print_as(as_json, data | {"signers": signed.signers, "dropped": signed.dropped}, lines)


def create_index(
    *,
    output: Output,
    packs: Annotated[list[Path] | None, Argument(metavar="FILE...", help="The packs to list.")] = None,
    more: Annotated[
        list[Path] | None, Option("--pack", metavar="FILE", help="One more pack to list. Repeatable.")
    ] = None,
    signatures: Annotated[
        list[Path] | None,
        Option(
            "--signature", metavar="FILE", help="The signatures, once for each pack. By default, the file beside it."
        ),
    ] = None,
    base: BaseDir = None,
    reader: ReaderFlags,
    as_json: flags.Json = False,
) -> None:
    """Verify packs, and list them with their digests."""
    index = api.save_index([*(packs or ()), *(more or ())], output, reader, base, signatures or ())
    print_as(as_json, index.data(), [*(f"{entry.id}  {entry.path}" for entry in index.packs), f"wrote {output}"])


def verify_index(
    *, index: IndexFile, base: BaseDir = None, reader: ReaderWithTrust, as_json: flags.Json = False
) -> None:
    """Verify every pack of an index. Exits with 1 if any is not to be imported."""
    results, lines = [], []
    for name, checked in api.check_index(index, reader, base).items():
        if isinstance(checked, PactError):
            print_error(checked)
            results.append({"pack_id": name} | _refused_json(checked))
            lines.append(f"not ok: {name}")
        else:
            results.append(_accepted_json(checked))
            lines.append(f"ok: {name}, {_signature_line(checked)}")
    ok = all(result["ok"] for result in results)
    print_as(as_json, {"ok": ok, "packs": results}, lines)
    end(negative=not ok)


def install(
    *,
    index: IndexFile,
    named: Annotated[
        str | None, Argument(metavar="[PACK]", help="A pack's id, name or NAME@VERSION. By default, the only one.")
    ] = None,
    pack: Annotated[str | None, Option("--pack", metavar="PACK", help="The same as the argument PACK.")] = None,
    dest: Annotated[
        Path | None,
        Option("--dest", metavar="DIR", help="A new folder, or a workspace to add to. By default, a new folder here."),
    ] = None,
    dry_run: DryRun = False,
    force: Force = False,
    base: BaseDir = None,
    reader: ReaderWithTrust,
    as_json: flags.Json = False,
) -> None:
    """Verify one pack of an index, and import it."""
    name = flags.either(named, pack, "--pack")
    checked, done, dest = api.install_pack(index, reader, name, dest, base, force, dry_run)
    _print_import(checked, done, dest, dry_run, as_json)


def _print_import(
    checked: "api.VerifiedPack", done: "api.ImportedPack", dest: Path, dry_run: bool, as_json: bool
) -> None:
    data = _accepted_json(checked) | {"ok": not done.collisions, "dest": str(dest), "written": done.written}
    data |= {"steps": [step.data() for step in done.steps], "collisions": [step.path for step in done.collisions]}
    shown = (step for step in done.steps if dry_run or step.action != "create")
    lines = _verified_lines(checked)
    lines += [f"  {step.action:<9}  {step.path}" + (f": {step.why}" if step.why else "") for step in shown]
    lines += [f"note: {note}" for note in done.notes]
    files = counted(sum(step.action in ("create", "overwrite") for step in done.steps), "file")
    if done.collisions:
        lines.append(f"a dry run: would be refused for {counted(len(done.collisions), 'collision')}")
    else:
        lines.append(f"wrote {files} to {dest}" if done.written else f"a dry run: would write {files} to {dest}")
    print_as(as_json, data | {"notes": done.notes}, lines)


def _pack_json(pack: "api.Pack", review: "list[api.ExternalAccess] | None") -> dict[str, Any]:
    listed = None if review is None else [access.data() for access in review]
    return pack.manifest.data() | {"digest": pack.digest, "size": pack.size, "review": listed}


def _accepted_json(checked: "api.VerifiedPack") -> dict[str, Any]:
    verdict = {"ok": True, "trusted": checked.trusted, "signers": checked.signers, "diagnostics": []}
    return verdict | _pack_json(checked.pack, checked.contents.review)


def _refused_json(error: PactError) -> dict[str, Any]:
    return {"ok": False, "trusted": False, "diagnostics": diagnostics_json(error)}


def _heading(pack: "api.Pack") -> list[str]:
    manifest, summary = pack.manifest, pack.manifest.workspace
    origin = " at ".join(filter(None, (manifest.source, manifest.source_commit)))
    return [
        f"pack {manifest.pack_id}, version {manifest.pack_version}: {counted(len(manifest.files), 'file')}",
        pack.digest,
        *([f"from {origin}, by its own account"] if origin else []),
        *(f"suite {suite.name}: {counted(suite.cases, 'case')}" for suite in summary.suites),
        *(f"agent {name}" for name in summary.agents),
    ]


def _review_lines(review: "list[api.ExternalAccess]") -> list[str]:
    """What a pack would run or call, in full: what is cut off a command could be the part that matters."""
    lines = ["review before you run it:" if review else "it names no command, code or URL"]
    for access in review:
        given = f", given ${', $'.join(access.variables)}" if access.variables else ""
        lines.append(f"  {access.kind:<10} {access.what}{given}" + (f"  ({access.place})" if access.at else ""))
    return lines


def _signature_line(checked: "api.VerifiedPack") -> str:
    signed = f"signed by {', '.join(checked.signers)}" if checked.signers else "not signed"
    return f"{signed}; {'trusted' if checked.trusted else 'no policy of yours vouches for it'}"


def _verified_lines(checked: "api.VerifiedPack") -> list[str]:
    return [*_heading(checked.pack), _signature_line(checked), *_review_lines(checked.contents.review)]
