"""Digests of the files that a check, a tool or an app may read, so that no mark or answer outlives them."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from pact.digests import digest_bytes
from pact.ir.strategy import Strategy
from pact.ir.suite import CheckUse
from pact.loader import LoadedWorkspace
from pact.loader.code_files import files_beside_app, files_run_by
from pact.local_imports import files_named_in
from pact.references import source_files
from pact_grid.protocol.plan import BoundTool

_LARGEST_READ = 2**24


def read_by_checks(loaded: LoadedWorkspace, checks: Collection[CheckUse]) -> list[Any]:
    """What `include` names, and the files that the source of a Python check names. Nothing without such a check."""
    if not (refs := [use.data()["ref"] for use in checks if use.metric in ("python", "not_python")]):
        return []
    named = files_named_in([name for ref in refs for name in source_files(loaded.root, ref)], loaded.root)
    return [loaded.included_digests, {name: _stamp(loaded.root / name) for name in named}]


def run_by_agent(loaded: LoadedWorkspace, strategy: Strategy, tools: Mapping[str, BoundTool]) -> list[Any]:
    """What `include` names, and each app's and live tool's code with the files that it names, under a `revision`."""
    local = (
        each.tool
        for each in tools.values()
        if each.live and not (each.tool.http or getattr(each.tool.mcp, "url", None))
    )
    parts = [({"tools": {"": tool.data()}}, loaded.home_of(tool)) for tool in local if tool.revision]
    parts += [({"app": strategy.app.data()}, loaded.root)] if strategy.app and strategy.app.revision else []
    code = dict.fromkeys(path for data, root in parts for path in files_run_by(data, root))
    code |= dict.fromkeys(files_beside_app(strategy.app, loaded.root) if parts else ())
    own = [path.relative_to(loaded.root).as_posix() for path in code if path.is_relative_to(loaded.root)]
    code |= dict.fromkeys(loaded.root / name for name in files_named_in(own, loaded.root))
    return [loaded.included_digests, [*map(_stamp, code)]] if parts else []


def _stamp(path: Path) -> str:
    """A file's digest. A large one is known by its size and time, as reading it would hold up every run."""
    try:
        stat = path.stat()
        return f"{stat.st_size} {stat.st_mtime_ns}" if stat.st_size > _LARGEST_READ else digest_bytes(path.read_bytes())
    except OSError:
        return ""
