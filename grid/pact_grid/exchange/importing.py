"""`pact import`: recognises a source, has it translated, and writes the result whole or not at all."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from pact.edits import editing
from pact.errors import Diagnostic, PactError, refusal, suggestion
from pact.exchange.importer import Draft, FileImporter, Given, LiveImporter, Named, portable_name
from pact.exchange.loss import Keys, LossReport, pointer
from pact.ir.workspace import Workspace
from pact.loader import load
from pact.loader.expansion import DOCUMENTS
from pact.loader.nodes import Node
from pact.loader.shapes import Shape, shape_of
from pact.loader.yaml_nodes import read_yaml
from pact.loader.yaml_text import as_yaml
from pact.plugins import load_plugin, plugin_names
from pact_catalog import built_in_models
from pact_grid.privacy import go_quiet

REPORTS = ".imports"


def import_source(source: str, dest: Path, format: str | None = None, name: str | None = None) -> LossReport:
    """`source` is a file, or `module:name`, which runs that code. `dest` is a new folder or a workspace.

    Nothing is overwritten. The report is also kept in `dest`.
    """
    if format is not None and format not in plugin_names("importers"):
        fix = suggestion(format, plugin_names("importers"))
        raise refusal("--from", f"unknown format `{format}`", "unknown-format", fix)
    known = _own_models(dest)
    draft = _translated(source, format, name, known)
    draft.preserve_the_rest()
    documents = dict(_documents(draft.workspace, shape_of(Workspace), ()))
    files: dict[str, str | bytes] = {
        path: as_yaml(value)
        for path, (at, value) in documents.items()
        if not (at[:2] == ("models", "catalog") and known.get(str(at[2])) == value)
    }
    if not any((dest / f"workspace{extension}").exists() for extension in DOCUMENTS):
        files["workspace.yaml"] = as_yaml({"name": draft.workspace.get("name") or draft.name})
    files |= draft.files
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
        notes=tuple(draft.notes),
        files=tuple(files),
    )
    files[f"{REPORTS}/{draft.name}.{draft.format}.json"] = json.dumps(report.data(), indent=1) + "\n"
    with editing() as edit:
        for path, content in files.items():
            if Path(path).is_absolute() or ".." in Path(path).parts:
                raise refusal(source, f"`{path}` would lie outside the workspace", "bad-source", "rename it")
            edit.create(dest / path, content)
        try:
            load(dest, built_in_models(), gradable=False, agentless=True)
        except PactError as error:
            raise PactError(*(_at_source(fault, draft, documents, dest) for fault in error.diagnostics)) from None
    return report


def _own_models(dest: Path) -> dict[str, Any]:
    if not any((dest / f"workspace{extension}").exists() for extension in DOCUMENTS):
        return {}
    catalog = load(dest, built_in_models(), gradable=False, agentless=True).workspace.models.catalog
    return {name: model.data() for name, model in catalog.items()}


def _translated(source: str, format: str | None, name: str | None, known: dict[str, Any]) -> Draft:
    names, path = [format] if format else plugin_names("importers"), Path(source)
    importers = {each: load_plugin("importers", each)() for each in names}
    module, _, attribute = source.rpartition(":")
    if path.is_dir() and (path / "SKILL.md").is_file():
        path /= "SKILL.md"
    if not path.exists() and module and attribute.replace(".", "_").isidentifier():
        go_quiet()
        named = Named(module, attribute, Path.cwd())
        for each, importer in importers.items():
            if isinstance(importer, LiveImporter) and importer.holds(named):
                importer.translate(named, draft := Draft(each, portable_name(name or attribute), known_models=known))
                return draft
        known = ", ".join(each for each, importer in importers.items() if isinstance(importer, LiveImporter))
        fix = f"name an agent of {known}" if known else f"`{format}` is a format of files: name one"
        raise refusal(source, "this is no object that can be imported", "unknown-format", fix)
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
    readers[found[0]].read(given, draft := Draft(found[0], portable_name(name or path.stem), known_models=known))
    return draft


def _recognising(readers: dict[str, FileImporter], given: Given) -> list[str]:
    """A file that most cannot even parse may be one importer's, whose format is laxer than YAML."""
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
    """A file for each thing, so that an import can join a workspace that has others."""
    for key, child in value.items():
        below, path = shape.child(key) or Shape(), "/".join(map(str, (*at, key)))
        if (*at, key) == ("name",):
            continue
        if isinstance(child, dict) and (below.values or (*at, key) == ("models",)):
            yield from _documents(child, below, (*at, key))
        else:
            index = below.document.index_file if below.document and at in (("agents",), ("evals",)) else None
            yield f"{path}/{index}.yaml" if index else f"{path}.yaml", ((*at, key), child)


def _at_source(fault: Diagnostic, draft: Draft, documents: dict[str, tuple[Keys, Any]], dest: Path) -> Diagnostic:
    """A fault in what was written is shown where its value came from."""
    if fault.place.file not in documents:
        return fault
    at, text = documents[fault.place.file][0], (dest / fault.place.file).read_text("utf-8")
    written = pointer((*at, *_keys_at(read_yaml(text, ""), fault.place.line or 1)))
    origins = [
        (len(fate.to), source.tree.place_of(keys))
        for source in draft.sources
        for keys, (_, fate) in source.fates.items()
        if fate.to and (f"{written}/".startswith(f"{fate.to}/") or fate.to.startswith(f"{written}/"))
    ]
    place = max(origins, key=lambda origin: origin[0])[1] if origins else draft.sources[0].tree.place
    return replace(fault, place=place, cause=f"as `{written}`: {fault.cause}")


def _keys_at(node: Node, line: int) -> Keys:
    children = node.value.items() if isinstance(node.value, dict) else ()
    before = [(key, child) for key, child in children if (child.place.line or 0) <= line]
    return (before[-1][0], *_keys_at(before[-1][1], line)) if before else ()
