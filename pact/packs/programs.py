"""The files that commands and references name. None is run."""

from pathlib import Path

from pact.errors import refusal
from pact.loader.code_files import command_paths
from pact.local_imports import files_inside, module_paths
from pact.packs.review import ExternalAccess


def files_named(reach: ExternalAccess, root: Path) -> list[str]:
    if reach.kind == "ref" and (module := reach.what.rpartition(":")[0]).endswith(".py"):
        if not (names := files_inside(root, [module])):
            cause = f"`{reach.what}` names no file by a path inside the workspace"
            fix = "move the file into the workspace, and give its path from there"
            raise refusal(reach.place, cause, "unsafe-path", fix)
        return names
    return files_inside(root, module_paths(module) if reach.kind == "ref" else command_paths(reach.words))
