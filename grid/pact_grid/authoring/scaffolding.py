"""`pact init`: a small workspace that runs."""

from pathlib import Path
from string import Template

from pact.edits import editing
from pact.errors import PactError, refusal, suggestion
from pact.ir.model import Model
from pact.ir.schemas import schema_files
from pact.loader import find_workspace
from pact.loader.validation import validate_flags
from pact.loader.yaml_text import as_yaml
from pact_catalog import built_in_models
from pact_grid.workspaces import open_workspace

SCHEMAS = ".schemas"


def init(folder: Path, model: str, endpoint: str | None = None, key: str | None = None) -> list[str]:
    """Writes a starter workspace, all or nothing, and overwrites no file. `key` names the endpoint's variable."""
    if not endpoint and (key or model not in built_in_models()):
        fix = f"{suggestion(model, built_in_models())} For a hosted model, pass `--endpoint URL` too."
        raise refusal("--model", f"`{model}` is no built-in model that needs no key", "unknown-model", fix)
    head: dict[str, object] = {"name": folder.resolve().name or "workspace"}
    if endpoint:
        entry = {"endpoint": endpoint} | ({"api_key_env": key} if key else {})
        head["models"] = {"catalog": {model: validate_flags(Model, entry, "--endpoint").data()}}
        head["matrix"] = {"models": [model]}
    values = {"head": as_yaml(head).rstrip(), "model": as_yaml({"model": model}).rstrip()}
    starter = {name: Template(text).safe_substitute(values) for name, text in _starter().items()}
    if taken := next((path for stem in ("workspace", "agent") for path in folder.glob(f"{stem}.*ml")), None):
        fix = "name another folder; `pact init --schemas` only adds the schemas for an editor"
        raise refusal(str(taken), "there is a workspace here already", "exists", fix)
    written = starter | {f"{SCHEMAS}/{name}": text for name, text in schema_files().items()}
    with editing() as edit:
        for name, text in written.items():
            edit.create(folder / name, text)
        try:
            open_workspace(folder)
        except PactError as error:
            first = error.diagnostics[0]
            cause = f"what is in the folder would be read as part of the workspace ({first.place}: {first.cause})"
            raise refusal(str(folder), cause, "exists", "name a new folder: `pact init DIR`") from None
    return list(written)


def refresh_schemas(path: Path) -> list[str]:
    """Brings `.schemas/` of the workspace around `path` up to date with this version of PACT."""
    source = find_workspace(path)
    folder, written = (source if source.is_dir() else source.parent) / SCHEMAS, []
    with editing() as edit:
        for name, text in schema_files().items():
            if not (file := folder / name).exists():
                edit.create(file, text)
            elif file.read_bytes() != text.encode():
                edit.replace(file, text)
            else:
                continue
            written.append(f"{SCHEMAS}/{name}")
    return written


def _starter() -> dict[str, str]:
    """The starter's texts by their paths. A folder's own files come before those below it."""
    root = Path(__file__).with_name("starter")
    paths = sorted(filter(Path.is_file, root.rglob("*")), key=lambda path: (path.parent, path.name))
    return {path.relative_to(root).as_posix(): path.read_text(encoding="utf-8") for path in paths}
