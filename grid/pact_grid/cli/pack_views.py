"""Packs as lines and as JSON."""

from typing import Any

from pact.errors import PactError
from pact_grid import api
from pact_grid.cli.output import diagnostics_json
from pact_grid.protocol.text import counted


def pack_json(pack: "api.Pack", review: "list[api.ExternalAccess] | None") -> dict[str, Any]:
    listed = None if review is None else [access.data() for access in review]
    return pack.manifest.data() | {"digest": pack.digest, "size": pack.size, "review": listed}


def accepted_json(checked: "api.VerifiedPack") -> dict[str, Any]:
    verdict = {"ok": True, "trusted": checked.trusted, "signers": checked.signers, "diagnostics": []}
    return verdict | pack_json(checked.pack, checked.contents.review)


def refused_json(error: PactError) -> dict[str, Any]:
    return {"ok": False, "trusted": False, "diagnostics": diagnostics_json(error)}


def heading(pack: "api.Pack") -> list[str]:
    manifest, summary = pack.manifest, pack.manifest.workspace
    origin = " at ".join(filter(None, (manifest.source, manifest.source_commit)))
    return [
        f"pack {manifest.pack_id}, version {manifest.pack_version}: {counted(len(manifest.files), 'file')}",
        pack.digest,
        *([f"from {origin}, by its own account"] if origin else []),
        *(f"suite {suite.name}: {counted(suite.cases, 'case')}" for suite in summary.suites),
        *(f"agent {name}" for name in summary.agents),
    ]


def review_lines(review: "list[api.ExternalAccess]") -> list[str]:
    """What a pack would run or call, in full: what is cut off a command could be the part that matters."""
    lines = ["review before you run it:" if review else "it names no command, code or URL"]
    for access in review:
        given = f", given ${', $'.join(access.variables)}" if access.variables else ""
        lines.append(f"  {access.kind:<10} {access.what}{given}" + (f"  ({access.place})" if access.at else ""))
    return lines


def signature_line(checked: "api.VerifiedPack") -> str:
    signed = f"signed by {', '.join(checked.signers)}" if checked.signers else "not signed"
    return f"{signed}; {'trusted' if checked.trusted else 'no policy of yours vouches for it'}"


def verified_lines(checked: "api.VerifiedPack") -> list[str]:
    return [*heading(checked.pack), signature_line(checked), *review_lines(checked.contents.review)]
