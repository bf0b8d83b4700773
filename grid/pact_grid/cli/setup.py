"""Commands for getting started."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pact_grid import api
from pact_grid.cli import flags, next_command
from pact_grid.cli.output import end, print_next, show, show_json, showing_progress


def init(
    *,
    path: Annotated[
        Path | None, Argument(metavar="[DIR]", help="Where to write it. By default, the current folder.")
    ] = None,
    model: Annotated[
        str,
        Option(
            "--model", metavar="ID", help="A model of the catalogue, or with `--endpoint` that server's name for it."
        ),
    ] = next_command.SMALL_MODEL,
    endpoint: Annotated[
        str | None, Option("--endpoint", metavar="URL", help="The base URL of an OpenAI-compatible server.")
    ] = None,
    key: Annotated[
        str | None,
        Option("--api-key-env", metavar="NAME", help="The environment variable that holds the endpoint's key."),
    ] = None,
    schemas: Annotated[bool, Option("--schemas", help="Only bring a workspace's `.schemas/` up to date.")] = False,
    project: flags.ProjectFolder,
    as_json: flags.Json = False,
) -> None:
    """Write a small workspace that runs. Nothing is overwritten."""
    root = project.folder / (path or "")
    written = api.refresh_schemas(root) if schemas else api.init(root, model, endpoint, key)
    if as_json:
        show_json({"path": str(root), "files": written})
    elif schemas:
        print("\n".join(written) or "The schemas are up to date.")
    else:
        print(*(name for name in written if not name.startswith(api.SCHEMAS)), sep="\n")
        print(f"{api.SCHEMAS}/, for completion in editors")
        print_next(next_command.after_init(root))


def doctor(
    *,
    try_all: Annotated[
        bool, Option("--try", help="Send a few small requests to each model that the workspace uses.")
    ] = False,
    models: Annotated[list[str] | None, Option("--model", metavar="ID", help="Try this model. Repeatable.")] = None,
    gate: Annotated[bool, Option("--gate", help="Exit with 1 if the workspace lacks what it needs.")] = False,
    project: flags.ProjectFlags,
    as_json: flags.Json = False,
) -> None:
    """Show what is installed, what each model's server can do, and what would fix the rest."""
    with showing_progress(with_counts=False, with_scores=False) as progress:
        findings = api.diagnose(project.folder, project.store_folder, models or try_all, progress)
    ready = all(each.status == "ok" for each in findings if each.needed)
    if as_json:
        show_json({"ok": ready, "findings": [asdict(each) for each in findings]})
    else:
        show(api.show_findings(findings))
    end(negative=gate and not ready)
