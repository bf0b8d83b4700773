"""Commands that sign results, and check them."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from pact_grid import api
from pact_grid.cli import flags, next_command
from pact_grid.cli.invocation import Typed
from pact_grid.cli.output import end, fields_of, print_as, print_next, print_result, show_json, showing_progress, tell
from pact_grid.protocol.text import counted

_Target = Annotated[
    str | None,
    Argument(
        metavar="[RUN|FILE]", help="A run, a bundle, `pact.lock` or a campaign's file. By default, the latest run."
    ),
]


def keygen(
    output: Annotated[
        Path, Option("-o", "--output", metavar="KEY", help="The private key's file. The public key goes to KEY.pub.")
    ],
    as_json: flags.Json = False,
) -> None:
    """Make an Ed25519 key to sign with."""
    public = api.keygen(output)
    if as_json:
        show_json({"key": str(output), "public_key_file": f"{output}.pub", "public_key": public})
    else:
        print(public)
        tell(f"Keep {output} secret, and out of git. Give {output}.pub to those who check your results.")


def seal(
    *,
    key: Annotated[Path, Option("--key", metavar="KEY", help="A private key, from `pact keygen`.")],
    target: _Target = None,
    output: Annotated[
        Path | None,
        Option("-o", "--output", metavar="FILE", help="Also write a bundle: a zip file that others can verify."),
    ] = None,
    retention: Annotated[
        Literal["complete", "hash-only"],
        Option(
            "--retention",
            help="`hash-only` keeps prompts and answers out of a run's bundle, which then cannot be replayed.",
        ),
    ] = "complete",
    project: flags.ProjectFlags,
    as_json: flags.Json = False,
    typed: Typed,
) -> None:
    """Sign a run, a lock or a campaign; or add a signature to a bundle."""
    sealed, bundle = api.seal_target(project, target, key, output, retention, tell)
    certificate, signatures = sealed.certificate, counted(len(sealed.signatures), "signature")
    what = f"{certificate.kind} {certificate.subject}: {counted(len(certificate.artifacts), 'artifact')}"
    line = f"sealed {what}, {signatures}" + (f"; wrote {bundle}" if bundle else "")
    print_as(as_json, fields_of(sealed) | {"bundle": bundle}, [line])
    print_next(next_command.after_seal(typed, bundle or target, key), as_json)


def verify(
    *,
    target: _Target = None,
    trust: Annotated[
        Path | None,
        Option("--trust", metavar="FILE", help="A public key or a trust policy. Without it, no signer is trusted."),
    ] = None,
    project: flags.ProjectFlags,
    as_json: flags.Json = False,
) -> None:
    """Check what was sealed, and replay it. Exits with 0 only if it can be trusted."""
    with showing_progress(with_counts=False) as progress:
        found = api.verify_target(project, target, api.read_trust(trust) if trust else None, progress)
    print_result(found, as_json, api.show_verification)
    end(negative=found.adoption != "trusted")
