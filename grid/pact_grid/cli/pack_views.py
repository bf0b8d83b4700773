"""Packs as lines and as JSON."""

from typing import TYPE_CHECKING, Any

from pact.errors import PactError
from pact_grid.cli.output import diagnostics_json, show_json
from pact_grid.protocol.text import counted, escape_controls

if TYPE_CHECKING:
    from pact.packs.archive import Pack
    from pact.packs.review import ExternalAccess
    from pact.packs.verification import VerifiedPack


def print_as(as_json: bool, data: dict[str, Any], lines: list[str]) -> None:
    if as_json:
        show_json(data)
    else:
        print(*map(escape_controls, lines), sep="\n")


def data_of(pack: "Pack", review: "list[ExternalAccess] | None") -> dict[str, Any]:
    listed = None if review is None else [reach.data() for reach in review]
    return pack.manifest.data() | {"digest": pack.digest, "size": pack.size, "review": listed}


def accepted(checked: "VerifiedPack") -> dict[str, Any]:
    verdict = {"ok": True, "trusted": checked.trusted, "signers": checked.signers, "diagnostics": []}
    return verdict | data_of(checked.pack, checked.contents.review)


def refused(error: PactError) -> dict[str, Any]:
    return {"ok": False, "trusted": False, "diagnostics": diagnostics_json(error)}


def heading(pack: "Pack") -> list[str]:
    manifest, summary = pack.manifest, pack.manifest.workspace
    origin = " at ".join(filter(None, (manifest.source, manifest.source_commit)))
    return [
        f"pack {manifest.pack_id}, version {manifest.pack_version}: {counted(len(manifest.files), 'file')}",
        pack.digest,
        *[f"from {origin}, by its own account"] * bool(origin),
        *(f"suite {suite.name}: {counted(suite.cases, 'case')}" for suite in summary.suites),
        *(f"agent {name}" for name in summary.agents),
    ]


def for_review(review: "list[ExternalAccess]") -> list[str]:
    """In full: what is cut off a command could be the part that matters."""
    lines = ["review before you run it:" if review else "it names no command, code or URL"]
    for reach in review:
        given = f", given ${', $'.join(reach.variables)}" if reach.variables else ""
        lines.append(f"  {reach.kind:<10} {reach.what}{given}" + f"  ({reach.place})" * bool(reach.at))
    return lines


def standing(checked: "VerifiedPack") -> str:
    signed = f"signed by {', '.join(checked.signers)}" if checked.signers else "not signed"
    return f"{signed}; {'trusted' if checked.trusted else 'no policy of yours vouches for it'}"


def account(checked: "VerifiedPack") -> list[str]:
    return [*heading(checked.pack), standing(checked), *for_review(checked.contents.review)]
