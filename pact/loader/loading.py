"""From a path to a checked workspace and its canonical form."""

from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from pact.digests import canonical_json, digest_bytes
from pact.errors import Diagnostic, PactError, refusal, require_known
from pact.evals.cases import CaseSet
from pact.evals.check import Check, build_check
from pact.ir.agent import Agent
from pact.ir.host import bound
from pact.ir.model import Model
from pact.ir.profile import Profile, built_in_profile, built_in_tiers, overlay
from pact.ir.strategy_builder import profile_of, variables_for
from pact.ir.suite import SuiteSettings
from pact.ir.tool import Tool
from pact.ir.workspace import FORMAT, Workspace
from pact.loader.app_steps import step_faults, with_step_checks
from pact.loader.case_fields import FieldReader
from pact.loader.catalog import catalog_of, misspelt_figures
from pact.loader.check_names import expected_fields, misnamed, with_fields
from pact.loader.code_files import code_files, included_files
from pact.loader.example_pools import example_files
from pact.loader.expansion import DOCUMENTS, Expander, is_index, key_of
from pact.loader.files import read_text
from pact.loader.hosts import Host, host_override_faults
from pact.loader.nodes import SourceNode
from pact.loader.references import dangling_references
from pact.loader.shapes import shape_of
from pact.loader.split_locks import read_lock
from pact.loader.suites import read_cases, read_checks, unfit_inputs, unknown_parts
from pact.loader.task_columns import TaskColumns, task_columns
from pact.loader.teams import team_faults, with_teams_moved
from pact.loader.validation import FieldPath, validate
from pact.loader.yaml_nodes import read_json

CANONICAL = "canonical.json"


@dataclass(frozen=True)
class LoadedWorkspace:
    """A workspace that has been read and checked, with its cases, models and defaults."""

    root: Path
    source: Path
    """The folder or the single file that was read."""
    workspace: Workspace
    profile: Profile
    catalog: Mapping[str, Model]
    """The built-in models, and the workspace's over them. It knows more ids than it lists, so never copy it."""
    cases: Mapping[str, CaseSet]
    files: tuple[str, ...]
    """Every file that was read, or that a tool, check or app runs, relative to `root`."""
    strays: tuple[str, ...]
    """What lies beside the index file and is no field."""
    tree: SourceNode
    document: SourceNode
    """`tree` as it was written, with its teams apart from its agents."""
    profile_name: str | None = None
    named: tuple[str, ...] = ()
    """Those of `files` that a value names: code, and the cases' media."""
    host: Host | None = None
    field_paths: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """For each suite with `json_fields`, the fields that its cases expect."""
    unbound: Workspace | None = None
    """As it was written, where the host has bound something in `workspace`."""
    example_files: Mapping[str, CaseSet] = field(default_factory=dict)
    """The rows of each table that `examples.from` names."""

    @property
    def written(self) -> Workspace:
        """The workspace with nothing of the host's in it. Whatever is saved or exported starts from this."""
        return self.unbound or self.workspace

    def with_workspace(self, written: Workspace) -> "LoadedWorkspace":
        """A copy with `written` as its workspace, bound to the same host."""
        workspace = bound(written, self.host.owned) if self.host else written
        return replace(self, workspace=workspace, unbound=None if workspace is written else written)

    def with_model(self, name: str, model: Model) -> "LoadedWorkspace":
        """A copy whose catalogue has `model` as `name`, and still knows the embedders and hosted models."""
        layers: list[Any] = [{name: model}, self.catalog]
        return replace(self, catalog=ChainMap(*layers))

    def suite_settings(self, suite: str) -> SuiteSettings:
        """What a suite demands, with the profile's value for each field that it leaves out."""
        return with_step_checks(self._own_settings(suite), self.workspace, suite, self._own_settings)

    def _own_settings(self, suite: str) -> SuiteSettings:
        return with_fields(overlay(self.profile.suite, self.workspace.evals[suite]), self.field_paths.get(suite, ()))

    def checks(self, suite: str) -> list[Check]:
        """A suite's checks, built from its settings."""
        return [build_check(use) for use in self.suite_settings(suite).checks or ()]

    def field_reader(self, suite: str, more: Iterable[str] = ()) -> FieldReader:
        """Reads a suite's rows as they were loaded, and the columns `more` besides."""
        variables = variables_for(self.workspace, suite)
        tasks = task_columns(self.workspace, suite, variables)
        return FieldReader(self.checks(suite), self.root, more, variables, tasks)

    def home_of(self, tool: Tool) -> Path:
        """The folder where a tool's paths start."""
        return self.host.root if tool.host and self.host else self.root

    @cached_property
    def included_digests(self) -> dict[str, str]:
        """The digest of each file that `include` names."""
        names = included_files(self.workspace.include, self.root)
        return {name: digest_bytes((self.root / name).read_bytes()) for name in names}

    @cached_property
    def canonical(self) -> bytes:
        """Its canonical JSON, the same for a file and a tree that say the same. Cases are held by digest."""
        data = _with_nulls(self.written.data() | {"format": FORMAT}, self.written.model_dump(exclude_unset=True))
        for name, cases in self.cases.items():
            data["evals"][name]["cases"] = {"digest": cases.digest, "count": cases.total}
        if self.example_files:
            data["x-example-files"] = {name: rows.digest for name, rows in self.example_files.items()}
        return canonical_json(data)

    @property
    def digest(self) -> str:
        return digest_bytes(self.canonical)


def find_workspace(start: Path) -> Path:
    """The file `start`, or else the workspace around the folder `start`, or else the lone agent around it."""
    if not start.exists():
        raise refusal(str(start), "there is no such file or folder", "no-workspace", "check the path")
    start = start.resolve()
    folders = [folder for folder in (start, *start.parents) if folder.is_dir()]
    around = next((f for f in folders if (is_workspace(f) if f == start else has_index(f, "workspace"))), None)
    is_document = start.is_file() and not (is_index(start, "workspace") or is_index(start, "agent"))
    lone = start if is_document else next((folder for folder in folders if has_index(folder, "agent")), None)
    # An agent below one of a workspace's fields is a part of it; any other stands alone.
    inside = lone.relative_to(around).parts[:1] if lone and around and lone.is_relative_to(around) else ()
    if around and all(key_of(around / name).casefold() in Workspace.model_fields for name in inside):
        return around
    if lone:
        return lone
    cause = "there is no `workspace.yaml` or `agent.yaml` here or above"
    raise refusal(str(start), cause, "no-workspace", "go to a workspace, or name one with `-C PATH`")


def is_workspace(folder: Path) -> bool:
    return has_index(folder, "workspace") or (folder / "agents").is_dir() or (folder / "teams").is_dir()


def has_index(folder: Path, stem: str) -> bool:
    return any((folder / f"{stem}{extension}").is_file() for extension in DOCUMENTS)


def load(
    path: Path,
    built_in: Mapping[str, Model] | None = None,
    profile: str | None = None,
    outputs: tuple[Path, ...] = (),
    gradable: bool = True,
    host: Host | None = None,
    agentless: bool = False,
) -> LoadedWorkspace:
    """Reads and checks a workspace, skipping the paths in `outputs`. Raises `PactError` with every fault found.

    Without `gradable`, every row is a case even if its checks could not grade it, as before it is labelled.
    With `agentless`, suites alone make a workspace, as in a pack.
    """
    source = find_workspace(path)
    hosted = host.owned.models if host else {}
    if source.name == CANONICAL:
        return _on(host, _from_canonical(source, built_in or {}, hosted, profile))
    expander = Expander(source if source.is_dir() else source.parent, outputs)
    document, diagnostics = _tree(source, expander), expander.diagnostics
    tree = with_teams_moved(document, diagnostics)
    named: list[str] = []
    lost: list[FieldPath] = []
    workspace = validate(tree, Workspace, diagnostics, lost)
    if workspace is None:
        raise PactError(*_in_order(diagnostics))
    if not lost:
        _require_profile(workspace, profile)
    catalog = catalog_of(workspace, built_in or {}, hosted)
    unread = [name for name in expander.strays if (expander.root / name).is_dir()]
    diagnostics += dangling_references(workspace, catalog, tree, lost, unread)
    diagnostics += misspelt_figures(workspace, catalog, tree)
    diagnostics += host_override_faults(workspace, tree)
    defaults = profile_of(workspace, profile)
    diagnostics += [] if diagnostics else step_faults(workspace, tree)
    diagnostics += [] if diagnostics else team_faults(workspace, defaults, tree)
    are_agents_sound, cases, field_paths = not diagnostics, {}, {}
    for name, suite in workspace.evals.items():
        spoiled = {path[2] for path in lost if path[:2] == ("evals", name) and len(path) > 2}
        bar = overlay(defaults.suite, suite)
        homes = [("evals", name), ("profiles", profile or "default", "suite"), ("profiles", "default", "suite")]
        diagnostics += (
            Diagnostic(_written(tree, homes, key).place, f"`{key}` is empty", "empty-value", "set or remove it")
            for key in built_in_profile().suite.written()
            if getattr(bar, key) is None
        )
        uses = () if "checks" in spoiled else bar.checks or ()
        checks = read_checks(uses, _written(tree, homes, "checks"), diagnostics)
        variables = variables_for(workspace, name) if are_agents_sound else []
        # With faulty agents it is not known whether one has an environment, and no case should be faulted for that.
        tasks = task_columns(workspace, name, variables) if are_agents_sound else TaskColumns(user_alone=True)
        reader = FieldReader(checks, expander.root, variables=variables, tasks=tasks)
        if len(checks) == len(uses) and are_agents_sound:
            diagnostics += (unknown := list(unknown_parts(suite.columns, reader, tree.at(("evals", name, "columns")))))
            spoiled |= {"columns"} if unknown else set()
        try:
            if "columns" not in spoiled:
                lock = read_lock(tree.at(("evals", name)).child("splits") if suite.splits else None)
                rows, needed = tree.at(("evals", name, "cases")), variables if gradable else ()
                cases[name] = read_cases(suite, checks if gradable else (), rows, reader, lock, needed)
                named += reader.files
                if expected := expected_fields(checks, cases[name]):
                    field_paths[name] = expected.paths()
                if gradable and len(cases[name]) and len(checks) == len(uses):
                    diagnostics += misnamed(checks, expected, _written(tree, homes, "checks"))
        except PactError as error:
            diagnostics += error.diagnostics
    named += code_files(workspace, expander.root, tree, diagnostics)
    examples = example_files(workspace, expander.root, tree, diagnostics)
    named += (Path(name).as_posix() for name in examples)
    diagnostics += unfit_inputs(workspace, cases, tree)
    if not workspace.agents and not diagnostics and not agentless:
        fix = "add `agents/NAME/agent.yaml`, with `instructions` and `model`"
        diagnostics.append(Diagnostic(tree.place, "the workspace has no agents", "no-agents", fix))
    if diagnostics:
        raise PactError(*_in_order(diagnostics))
    files = tuple(dict.fromkeys(expander.files + named))
    strays = tuple(name for name in expander.strays if not any(file.partition("/")[0] == name for file in files))
    loaded = LoadedWorkspace(
        expander.root, source, workspace, defaults, catalog, cases, files, strays, tree, document, profile
    )
    return _on(
        host, replace(loaded, named=tuple(dict.fromkeys(named)), field_paths=field_paths, example_files=examples)
    )


def _require_profile(workspace: Workspace, profile: str | None) -> None:
    if profile is not None:
        require_known("--profile", "profile", profile, [*built_in_tiers(), *workspace.profiles])


def _on(host: Host | None, loaded: LoadedWorkspace) -> LoadedWorkspace:
    return replace(loaded, host=host).with_workspace(loaded.workspace)


def _from_canonical(
    source: Path, built_in: Mapping[str, Model], hosted: Mapping[str, Model], profile: str | None
) -> LoadedWorkspace:
    """Loads a `canonical.json`. It holds cases only by digest, so the result has agents and no suites."""
    tree = read_json(read_text(source, source.name), source.name)
    agents = written.entries().values() if (written := tree.child("agents")) else ()
    for holder in (tree, *(agent.at(["contract"]) for agent in agents)):
        holder.entries().pop("evals", None)
    diagnostics: list[Diagnostic] = []
    if (workspace := validate(tree, Workspace, diagnostics, [])) is None:
        raise PactError(*_in_order(diagnostics))
    catalog, defaults = catalog_of(workspace, built_in, hosted), profile_of(workspace, profile)
    diagnostics += [*host_override_faults(workspace, tree), *dangling_references(workspace, catalog, tree)]
    if faults := diagnostics or team_faults(workspace, defaults, tree):
        raise PactError(*_in_order(faults))
    _require_profile(workspace, profile)
    root = source.parents[1] if source.parent.name == ".pact" else source.parent
    files = (source.relative_to(root).as_posix(),)
    examples = example_files(workspace, root, tree, diagnostics)
    if diagnostics:
        raise PactError(*_in_order(diagnostics))
    loaded = LoadedWorkspace(root, source, workspace, defaults, catalog, {}, files, (), tree, tree, profile)
    return replace(loaded, example_files=examples)


def _tree(source: Path, expander: Expander) -> SourceNode:
    """Reads the source into nodes. A lone agent becomes a workspace of one agent, named for its file or folder."""
    if source.is_dir():
        lone = has_index(source, "agent") and not has_index(source, "workspace")
        tree = expander.expand(source, shape_of(Agent if lone else Workspace))
    else:
        tree = expander.expand(source, shape_of(Workspace))
        written = set(tree.entries())
        agents, workspaces = set(Agent.model_fields), set(Workspace.model_fields) - {"name"}
        like_an_agent = bool(written & (agents - workspaces)) or not written & (workspaces - agents)
        lone = like_an_agent and not written & {"agents", "teams"}
    return SourceNode({"agents": SourceNode({key_of(source): tree}, tree.place)}, tree.place) if lone else tree


def _written(tree: SourceNode, homes: Sequence[FieldPath], field: str) -> SourceNode:
    """The field in the first of `homes` that gives it."""
    nodes = (tree.at(home).child(field) for home in homes)
    return next(filter(None, nodes), SourceNode(None, tree.place_of(homes[0])))


def _with_nulls(data: dict[str, Any], written: dict[str, Any]) -> dict[str, Any]:
    """Adds each explicit `null` to `data`. It overrides a default, so it is part of what the workspace says."""
    for key, value in written.items():
        if value is None:
            data[key] = None
        elif isinstance(value, dict) and (below := _with_nulls(data.get(key, {}), value)):
            data[key] = below
        elif isinstance(value, list | tuple) and isinstance(data.get(key), list):
            for entry, as_written in zip(data[key], value, strict=True):
                if isinstance(entry, dict) and isinstance(as_written, dict):
                    _with_nulls(entry, as_written)
    return data


def _in_order(diagnostics: list[Diagnostic]) -> Iterator[Diagnostic]:
    """Sorts faults by their place. One that many lines of a file share is shown at the first of them."""
    alike: dict[tuple[str, str], list[Diagnostic]] = {}
    for fault in sorted(dict.fromkeys(diagnostics), key=lambda fault: (fault.place.file, fault.place.line or 0)):
        alike.setdefault((fault.place.file, fault.cause), []).append(fault)
    for first, *others in alike.values():
        lines = ", ".join(str(other.place.line) for other in others[:5]) + (", …" if len(others) > 5 else "")
        yield replace(first, cause=f"{first.cause} (also on line {lines})") if others else first
