"""A skill's folder, copied to `skills/NAME/`."""

import os
from collections.abc import Iterator
from pathlib import Path

from pact.errors import Place, refusal
from pact.exchange.importer import Draft, Given
from pact.exchange.source import Part
from pact.ir.quantities import show_size
from pact.ir.skill import SKILL_FILE, read_skill
from pact.loader.files import MAX_DOCUMENT_BYTES
from pact.loader.nodes import SourceNode
from pact.portable import fault_in_name

MOST_FILES = 1000


def copy_skill(draft: Draft, given: Given, root: Part, name: str) -> None:
    """Copies the skill `given`, whose tree is `root`. Only a file named `SKILL.md` brings its folder along."""
    head, at = root["frontmatter"], f"/skills/{name}"
    # The report names another source's skill by its folder.
    folder = Path(f"skills/{name}" if root.source.file else "")
    root.source.file = root.source.file and (folder / SKILL_FILE).as_posix()
    if not (head["description"].text() or "").strip():
        raise head.refusal("has no `description`", "say when to use the skill")
    try:
        read_skill(given.text)
    except ValueError as error:
        raise head.refusal(f"cannot be read: {error}", "put quotes around a value that holds `: `") from None
    draft.files[f"skills/{name}/{SKILL_FILE}"] = given.text
    for field, part in head.items():
        if field == "description" or (field == "name" and part.text() == name):
            part.take(at)
        else:
            part.settle("preserved", at, "it stays in the skill's front matter, of which PACT reads the description")
    root["body"].take(at)
    if given.path.name.casefold() == SKILL_FILE.casefold():
        for relative, content in _files_beside(given.path):
            part = draft.read(SourceNode(relative.name, Place((folder / relative).as_posix())))
            _copy(draft, part, name, relative, content)


def _copy(draft: Draft, part: Part, skill: str, relative: Path, content: bytes | str) -> None:
    at = f"/skills/{skill}"
    if isinstance(content, str):
        return part.lose(content)
    draft.files[f"skills/{skill}/{relative.as_posix()}"] = content
    if any(each.lower().partition(".")[0] == "readme" for each in relative.parts):
        part.settle("preserved", at, "a README is no part of a workspace: no model reads it, and no export has it")
    elif b"\0" in content or content.decode(errors="ignore").encode() != content:
        part.settle("preserved", at, "the model can read only UTF-8 text")
    elif content.startswith(b"#!") or relative.parts[0] == "scripts":
        part.settle("preserved", at, "the model can read a skill's script, and cannot run it")
    else:
        part.take(at)


def _files_beside(skill: Path) -> Iterator[tuple[Path, bytes | str]]:
    """The other files of a skill's folder, each with its content, or with why it is left behind."""
    folder, count, size = skill.parent, 0, 0
    for above, folders, files in os.walk(folder):
        left = {name: cause for name in (*folders, *files) if (cause := _left_behind(Path(above, name), folder))}
        folders[:] = sorted(set(folders) - left.keys())
        for path in (Path(above, name) for name in sorted({*files, *left}) if Path(above, name) != skill):
            count, size = count + 1, size + (0 if path.name in left else path.stat().st_size)
            if count > MOST_FILES or size > MAX_DOCUMENT_BYTES:
                cause = f"a skill may have {MOST_FILES:,} files, of {show_size(MAX_DOCUMENT_BYTES)} in all"
                raise refusal(str(folder), cause, "too-large", f"give `{SKILL_FILE}` a folder of its own")
            yield path.relative_to(folder), left.get(path.name) or path.read_bytes()


def _left_behind(path: Path, folder: Path) -> str | None:
    if path.name.startswith((".", "~$")) or path.name.endswith(("~", ".loss.json")) or path.name == "__pycache__":
        return "hidden files, backups, caches and loss reports are not copied"
    if path.is_symlink() and not (path.is_file() and path.resolve().is_relative_to(folder.resolve())):
        return "a link is followed only to a file in the skill's folder"
    if not (path.is_dir() or path.is_file()) or not os.access(path, os.R_OK):
        return "it cannot be read"
    return (fault := fault_in_name(path.name)) and f"its name {fault}"
