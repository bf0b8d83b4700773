"""`pact import`: recognises a source, has it translated, and writes the result whole or not at all."""

import gc
import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from pact.edits import editing
from pact.errors import Diagnostic, PactError, Place, refusal, require_known
from pact.exchange.importer import Draft, FileImporter, Given, LiveImporter, Named, portable_name
from pact.exchange.loss import Keys, LossReport, pointer
from pact.ir.document import is_extension
from pact.ir.skill import SKILL_FILE
from pact.ir.workspace import Workspace
from pact.loader import load
from pact.loader.files import unpacked_name
from pact.loader.loading import has_index
from pact.loader.nodes import SourceNode
from pact.loader.shapes import Shape, shape_of
from pact.loader.yaml_nodes import read_yaml
from pact.loader.yaml_text import as_yaml
from pact.plugins import load_plugin, plugin_names
from pact.secrets.keys import keys_within
from pact_catalog import built_in_models
from pact_grid.isolation.privacy import disable_telemetry
from pact_grid.workspaces import require_folder

REPORTS = ".imports"
_MANY = 1000
_MOST_FAULTS = 20
_DATA_FILES = (".json", ".jsonl", ".yaml", ".yml", ".csv")


@contextmanager
def _uncollected() -> Iterator[None]:
    """Pauses the garbage collector: looking through a large table's millions of objects takes longer than reading."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@_uncollected()
def import_source(
    source: str,
    dest: Path,
    format: str | None = None,
    name: str | None = None,
    *,
    allow_loss: bool = False,
    allow_dirs: Sequence[Path] = (),
    allow_keys: bool = False,
) -> LossReport:
    """Imports a file, or `module:name`, which runs that code, into a new folder or a workspace.

    Nothing is overwritten. The report is also kept in `dest`. It refuses a permission or guardrail that PACT would not
    enforce, a file outside the source's folder, and a text that holds a key, unless the `allow_…` for that is given.
    """
    if format is not None:
        require_known("--from", "format", format, plugin_names("importers"))
    for folder in (folder for folder in allow_dirs if not folder.is_dir()):
        raise refusal("--allow-dir", f"`{folder}` is no folder", "bad-flag", "name the folder that holds the files")
    joined = _workspace_at(dest)
    known = {name: model.data() for name, model in joined.models.catalog.items()} if joined else {}
    # An entry with a built-in id would replace that model for the agents that are there.
    taken = dict.fromkeys(built_in_models() if joined else ()) | known
    draft = _translated(source, format, name, partial(Draft, known_models=taken, folders=[*allow_dirs]))
    draft.preserve_the_rest()
    unenforced = _unenforced(draft)
    if unenforced and not allow_loss:
        raise PactError(*unenforced)
    draft.notes[:0] = [fault.cause for fault in unenforced]
    if joined and joined.include:
        for pattern in sorted({*draft.workspace.pop("include", ())} - {each.rstrip("/*") for each in joined.include}):
            draft.note(f"for a cluster, add `{pattern}` to the workspace's `include`")
    documents = dict(_documents(draft.workspace, shape_of(Workspace), ()))
    files: dict[str, str | bytes] = {
        path: as_yaml(value) if path.endswith(".yaml") else _as_json(value)
        for path, (at, value) in documents.items()
        if not (at[:2] == ("models", "catalog") and known.get(str(at[2])) == value)
    }
    if not joined:
        files["workspace.yaml"] = as_yaml({"name": draft.workspace.get("name") or draft.name})
    files |= draft.files
    if not allow_keys:
        _require_no_keys(draft, files)
    mapped, preserved, lost = (
        tuple(fate for each in draft.sources for fate in each.listed(outcome))
        for outcome in ("mapped", "preserved", "lost")
    )
    report = LossReport(
        direction="import",
        format=draft.format,
        source=Path(source).name,
        mapped=mapped,
        preserved=preserved,
        lost=lost,
        allow_loss=bool(unenforced),
        notes=tuple(draft.notes),
        files=tuple(files),
    )
    files[f"{REPORTS}/{draft.name}.{draft.format}.json"] = report.text()
    with editing() as edit:
        for path, content in files.items():
            if Path(path).is_absolute() or ".." in Path(path).parts:
                raise refusal(source, f"`{path}` would lie outside the workspace", "bad-source", "rename it")
            if (dest / path).exists():
                fix = "choose another name with `--name`, or in the source if that gives one; or another `--dest`"
                raise refusal(str(dest / path), "it is there already, and is never overwritten", "exists", fix)
            edit.create(dest / path, content)
        try:
            load(dest, built_in_models(), gradable=False, agentless=True)
        except PactError as error:
            raise PactError(*(_at_source(fault, draft, documents, dest) for fault in error.diagnostics)) from None
    return report


def _workspace_at(dest: Path) -> Workspace | None:
    """The workspace that the import joins. None where it makes a new one."""
    folder = dest.resolve()
    for below in (folder, *folder.parents):
        if below.name.casefold() in Workspace.model_fields and has_index(below.parent, "workspace"):
            cause = f"this lies in a workspace's `{below.name}/`, and an import adds to a whole workspace"
            raise refusal(str(dest), cause, "bad-flag", f"pass `--dest {os.path.relpath(below.parent)}`")
    has_agents = any(folder.glob("agents/*")) or any(folder.glob("teams/*"))
    if not (has_agents or has_index(folder, "workspace") or has_index(folder, "agent")):
        return None
    require_folder(loaded := load(dest, built_in_models(), gradable=False, agentless=True))
    return loaded.workspace


def _unenforced(draft: Draft) -> list[Diagnostic]:
    """A fault for each permission or guardrail of the source that the workspace would run without."""
    fix = "pass `--allow-loss` to import the rest, and write what takes its place, such as a guardrail or an approval"
    return [
        Diagnostic(part.place, f"`{pointer(part.keys)}` would not hold: {source.reasons[part.keys]}", "unenforced", fix)
        for source in draft.sources
        for part in source.unenforced()
    ]


def _require_no_keys(draft: Draft, files: dict[str, str | bytes]) -> None:
    """Refuses a key within instructions, a case or a skill: leaving it out would change what the model is asked."""
    texts = {path: text if isinstance(text, str) else text.decode(errors="replace") for path, text in files.items()}
    found = {key: path for path, text in texts.items() for key in keys_within(text)}
    fix = "take it out of the source; or, if it is made up, pass `--allow-keys`"
    faults = []
    for key, path in list(found.items())[:_MOST_FAULTS]:
        cause = f"this seems to hold a key, which would be copied to {path}"
        faults.append(Diagnostic(_place_of(draft, key) or Place(path), cause, "secret", fix))
    if faults:
        raise PactError(*faults)


def _place_of(draft: Draft, key: str) -> Place | None:
    """Where a key stands in the source. Only its start is looked for, since a line break may be spelt otherwise."""
    nodes = (node for source in draft.sources for node in source.tree.walk())
    places = (node.place for node in nodes if isinstance(node.value, str) and key[:24] in node.value)
    return next(places, None)


def _translated(source: str, format: str | None, name: str | None, new_draft: Callable[[str, str], Draft]) -> Draft:
    names, path = [format] if format else plugin_names("importers"), Path(source)
    importers = {each: load_plugin("importers", each)() for each in names}
    module, _, attribute = source.rpartition(":")
    if path.is_dir() and (path / SKILL_FILE).is_file():
        path /= SKILL_FILE
    if not path.exists() and module and attribute.replace(".", "_").isidentifier():
        disable_telemetry()
        named = Named(module, attribute, Path.cwd())
        for each, importer in importers.items():
            if isinstance(importer, LiveImporter) and importer.holds(named):
                draft = new_draft(each, portable_name(name or attribute))
                importer.translate(named, draft)
                return draft
        live = ", ".join(each for each, importer in importers.items() if isinstance(importer, LiveImporter))
        fix = f"name an agent of {live}" if live else f"`{format}` is a format of files: name one"
        raise refusal(source, "this is no object that can be imported", "unknown-format", fix)
    if path.is_dir():
        raise _folder_refusal(source, format)
    if not path.is_file():
        raise refusal(source, "there is no such file", "unreadable", "name a file, or an object as `module:name`")
    given, readers = Given(path), {each: it for each, it in importers.items() if isinstance(it, FileImporter)}
    if path.suffix.lower() in (".py", ".js", ".mjs", ".ts") or not readers:
        fix = f"name the agent in it, as `{source}:NAME`; that runs the code"
        raise refusal(source, "code is imported only by an object's name", "unknown-format", fix)
    found = [format] if format else _recognising(readers, given)
    if len(found) != 1:
        cause = f"the file could be {' or '.join(found)}" if found else "the file is in no format that is known"
        raise refusal(source, cause, "unknown-format", f"name one with `--from`: {', '.join(found or readers)}")
    draft = new_draft(found[0], portable_name(name or unpacked_name(path).stem))
    draft.folders.append(path.parent)
    readers[found[0]].read(given, draft)
    return draft


def _folder_refusal(source: str, format: str | None) -> PactError:
    """Says that a file is wanted, and names some that the folder has."""
    files = sorted(each for each in Path(source).glob("[!.]*") if each.suffix.lower() in _DATA_FILES and each.is_file())
    fix = "name one file in it, and import each that you need in turn"
    if files:
        fix += f"; it has {', '.join(f'`{each}`' for each in files[:3])}"
        fix += f" and {len(files) - 3:,} more" if len(files) > 3 else ""
    elif not format:
        fix += f"; only a skill is imported as a folder, which then needs a `{SKILL_FILE}`"
    reader = f"`--from {format}`" if format else "an import"
    return refusal(source, f"this is a folder, and {reader} reads one file", "unreadable", fix)


def _recognising(readers: dict[str, FileImporter], given: Given) -> list[str]:
    """The importers that recognise a file. One that most cannot parse may be in a format that is laxer than YAML."""
    found, faults = [], []
    for name, reader in readers.items():
        try:
            found += [name] if reader.recognises(given) else []
        except PactError as fault:
            faults.append(fault)
    if faults and not found:
        raise faults[0]
    return found


def _documents(value: dict[str, Any], shape: Shape, at: Keys) -> Iterator[tuple[str, tuple[Keys, Any]]]:
    """Lays a workspace out as a file for each entity, so that an import can join a workspace that has others."""
    for key, child in value.items():
        below, path = shape.child(key) or Shape(), "/".join(map(str, (*at, key)))
        if (*at, key) == ("name",):
            continue
        if isinstance(child, dict) and (below.values or (*at, key) == ("models",)):
            yield from _documents(child, below, (*at, key))
        else:
            index = below.document.index_file if below.document and at in (("agents",), ("evals",)) else None
            # What is preserved of a long table would take seconds to write as YAML.
            long = [name for name in child if is_extension(name) and _is_long(child[name])] if index else []
            yield from ((f"{path}/{name}.json", ((*at, key, name), child[name])) for name in long)
            child = {name: each for name, each in child.items() if name not in long} if long else child
            yield f"{path}/{index}.yaml" if index else f"{path}.yaml", ((*at, key), child)


def _is_long(value: Any) -> bool:
    return isinstance(value, dict) and (len(value) > _MANY or any(map(_is_long, value.values())))


def _as_json(value: dict[str, Any]) -> str:
    entries = (json.dumps({key: each}, ensure_ascii=False)[1:-1] for key, each in value.items())
    return "{\n" + ",\n".join(entries) + "\n}\n"


def _at_source(fault: Diagnostic, draft: Draft, documents: dict[str, tuple[Keys, Any]], dest: Path) -> Diagnostic:
    """Moves a fault in what was written to the place that its value came from."""
    if fault.place.file not in documents:
        return fault
    at, text = documents[fault.place.file][0], (dest / fault.place.file).read_text("utf-8")
    written = pointer((*at, *_keys_at(read_yaml(text, ""), fault.place.line or 1)))
    origins = [
        (len(fate.to), source.tree.place_of(keys))
        for source in draft.sources
        for keys, fate in source.fates.items()
        if fate.to and (f"{written}/".startswith(f"{fate.to}/") or fate.to.startswith(f"{written}/"))
    ]
    place = max(origins, key=lambda origin: origin[0])[1] if origins else draft.sources[0].tree.place
    return replace(fault, place=place, cause=f"as `{written}`: {fault.cause}")


def _keys_at(node: SourceNode, line: int) -> Keys:
    before = [(key, child) for key, child in node.entries().items() if (child.place.line or 0) <= line]
    return (before[-1][0], *_keys_at(before[-1][1], line)) if before else ()
