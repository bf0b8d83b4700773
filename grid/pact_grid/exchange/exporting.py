"""`pact export`: one agent in another's format, with what that cannot hold."""

from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

from pact.edits import editing, replacing
from pact.errors import Place, refusal, require_known
from pact.exchange.exporter import Exporter, Subject
from pact.exchange.loss import LossEntry, LossReport
from pact.exchange.source import Source
from pact.ir.agent import BASE, BUILT_IN_VARIANTS, SingleAgent, Variant, name_of, split_pin
from pact.ir.document import is_extension
from pact.ir.learning import Edit
from pact.ir.model import is_gguf
from pact.ir.precision import DTYPES
from pact.ir.profile import overlay
from pact.ir.resources import RESOURCES
from pact.ir.strategy_builder import chosen, edited_fields, in_scope, variant_of
from pact.loader import LoadedWorkspace
from pact.loader.nodes import node_of
from pact.plugins import load_plugin, plugin_names
from pact_grid.asking import one_candidate
from pact_grid.exchange.runnable import runnable
from pact_grid.plan.matrix import Selection
from pact_grid.resolve.staleness import LockedSelection, entry_for, under_lock
from pact_grid.store.store import Store

_NO_PLACE = "the format has no place for it"
_SOURCES = {"weights", "provider", "revision"}
S = TypeVar("S", bound=SingleAgent)


@dataclass(frozen=True)
class ExportedAgent:
    """An agent in another format, with the report of what that lost."""

    text: str | None
    """None where something would be lost, and that was not allowed."""
    report: LossReport
    files: dict[str, bytes] = field(default_factory=dict)
    """See `Subject.files`."""
    local_commands: dict[str, str] = field(default_factory=dict)
    """For each engine or tool that a program's docstring names and that is off PATH here, this machine's command."""


@dataclass(frozen=True)
class ExportChoice:
    """What to export. Without a variant, model or precision, they are those of `pact.lock`, or else the agent's own."""

    agent: str | None = None
    variant: str | None = None
    model: str | None = None
    adapter: str | None = None
    url: str | None = None
    store: Store | None = None
    """Where the locked run's log lies, if not in the workspace."""
    precision: str | None = None


def export_agent(
    loaded: LoadedWorkspace, format: str, choice: ExportChoice = ExportChoice(), allow_loss: bool = False
) -> ExportedAgent:
    """Translates one agent, and writes no file. Raises `PactError` where the format cannot stand for it at all."""
    agents = loaded.workspace.agents
    require_known("--to", "format", format, plugin_names("exporters"))
    if choice.agent is None and len(agents) > 1:
        raise refusal("--agent", "the workspace has several agents", "bad-flag", f"name one of {', '.join(agents)}")
    name = choice.agent or next(iter(agents))
    require_known("--agent", "agent", name, agents)
    locked = None if choice.variant or choice.model or choice.precision else entry_for(loaded, name)
    bound = (
        under_lock(loaded, name, Selection(), loaded.profile_name) if locked else LockedSelection(loaded, Selection())
    )
    loaded = bound.loaded
    variant, model = (locked.variant, locked.model) if locked else (choice.variant or BASE, choice.model)
    require_known("--variant", "variant", variant, {BASE, *BUILT_IN_VARIANTS, *agents[name].variants})
    if model:
        require_known("--model", "model", model, loaded.catalog)
    source = Source(node_of(_Excerpt(loaded, name, variant, model).data(), Place(f"the agent `{name}`")))
    binding = locked.model_dump(mode="json") if locked else None
    adapter = choice.adapter or (locked.adapter if locked else None)
    subject = Subject(loaded, name, variant, source.root, adapter, choice.url, binding, [*bound.warnings])
    precisions = [choice.precision] if choice.precision else bound.selection.precisions
    selection = Selection(variants=[variant], models=[model] if model else [], precisions=precisions)
    subject.runnable = planned = cache(partial(runnable, bound, name, selection, locked, choice.store))
    for each in source.root["agents"].children():
        for holder in (each, *each["members"].children()):
            holder["variables"].explain("nothing fills them in: the model gets each `{{ name }}` as it is written")
    exporter: Exporter = load_plugin("exporters", format)()
    text = exporter.export(subject)
    source.root["agents"][name]["variants"].explain("only one variant is exported")
    for part in source.untaken(frozenset({(), ("agents",), *(each.keys for each in source.root["agents"].children())})):
        part.settle("lost")
    lost = tuple(fate.model_copy(update={"reason": fate.reason or _NO_PLACE}) for fate in source.listed("lost"))
    local: dict[str, str] = {}
    if planned.cache_info().currsize:  # Only a format that plans the agent says how its weights are served.
        local = {named: own for server in planned().servers.values() for named, own in server.local_commands.items()}
    else:
        lost += _lost_precision(loaded, name, selection)
    report = LossReport(
        direction="export",
        format=format,
        source=f"{name}/{variant}",
        mapped=tuple(source.listed("mapped")),
        preserved=tuple(source.listed("preserved")),
        lost=lost,
        allow_loss=bool(lost) and allow_loss,
        notes=tuple(subject.notes),
    )
    return ExportedAgent(text if allow_loss or not lost else None, report, subject.files, local)


def _lost_precision(loaded: LoadedWorkspace, agent: str, selection: Selection) -> tuple[LossEntry, ...]:
    """The loss of a quantisation that the model's own entry does not have."""
    candidate = one_candidate(loaded, agent, selection) if selection.precisions else None
    if (
        not candidate
        or candidate.precision in (None, *DTYPES)
        or is_gguf(loaded.catalog[candidate.model].weights or "")
    ):
        return ()
    reason = f"the format cannot say that `{candidate.model}` is to be served at {candidate.precision}"
    return (LossEntry(path="/precision", reason=reason),)


def save_export(exported: ExportedAgent, output: Path) -> LossReport:
    """Writes an export to `output`, with its further files and its loss report beside it, and gives that report.

    An export that has no text, since a loss was not allowed, writes nothing.
    """
    if exported.text is None:
        return exported.report
    loss_file = output.with_name(f"{output.name}.loss.json")
    report = exported.report.model_copy(update={"files": (output.name, *exported.files, loss_file.name)})
    with editing() as edit:
        for name, content in exported.files.items():
            # A file that is there is replaced only where `output` is too: both are an earlier export's.
            if output.exists() and (output.parent / name).is_file():
                with replacing(output.parent / name) as file:
                    file.write(content)
            else:
                edit.create(output.parent / name, content)
    with replacing(output) as file, replacing(loss_file) as losses:
        file.write(exported.text.encode())
        losses.write(report.text().encode())
    return report


class _Excerpt:
    """The part of a workspace that one variant rests on, as data. It becomes `Subject.root`."""

    def __init__(self, loaded: LoadedWorkspace, name: str, variant: str, model: str | None) -> None:
        self._loaded, self._workspace = loaded, loaded.written
        self._whole = loaded.written.data()
        self._data: dict[str, Any] = {"agents": {}}
        self._edits: dict[str, Edit | None] = {}
        own = variant_of(self._workspace, name, variant)
        stand_in = variant_of(self._workspace, own.team, BASE).model if own.team else None
        # As in a run, a member that has the team's model follows the team to another, unless it is pinned.
        self._teams_model = split_pin(stand_in or own.model or "")[0]
        self._model = model or split_pin(own.model or "")[0]
        self._agent(name, variant, model)

    def data(self) -> dict[str, Any]:
        applied = "default", self._loaded.profile_name
        profiles = {key: it for key, it in self._whole.get("profiles", {}).items() if key in applied}
        shared = {key: value for key, value in self._whole.items() if key == "policies" or is_extension(key)}
        return self._data | shared | ({"profiles": profiles} if profiles else {})

    def _agent(self, name: str, variant: str, model: str | None = None, edit: Edit | None = None) -> None:
        written, agent = self._whole["agents"][name], self._workspace.agents[name]
        own = {key: value for key, value in written.items() if key not in Variant.model_fields}
        own |= agent.variants[variant].model_extra or {} if variant in agent.variants else {}
        if others := {key: value for key, value in own.pop("variants", {}).items() if key != variant}:
            own["variants"] = others
        strategy = self._edited(name, variant_of(self._workspace, name, variant), edit)
        if model and model != split_pin(strategy.model or "")[0]:
            strategy = strategy.model_copy(update={"model": model})
        self._data["agents"][name] = {}
        self._data["agents"][name] = self._strategy(name, strategy) | own

    def _strategy(self, agent: str, strategy: SingleAgent) -> dict[str, Any]:
        if strategy.model and split_pin(strategy.model) == (self._teams_model, False):
            strategy = strategy.model_copy(update={"model": self._model})
        named = {f: chosen(getattr(strategy, f), in_scope(self._workspace, agent, f)) for f in RESOURCES}
        data = {key: value for key, value in strategy.model_copy(update=named).data().items() if value not in ({}, [])}
        for model in strategy.named_models:
            own = self._workspace.models.catalog.get(model)
            entry = own.data() if own else self._loaded.catalog[model].model_dump(include=_SOURCES, exclude_none=True)
            self._data.setdefault("models", {}).setdefault("catalog", {})[model] = entry
        for shape in ("loop", "pattern"):
            if isinstance(loop := data.get(shape), str) and loop in self._workspace.loops:
                self._data.setdefault("loops", {})[loop] = self._whole["loops"][loop]
        edits = getattr(strategy, "member_edits", None) or {}
        for number, member in enumerate(getattr(strategy, "members", None) or ()):
            edit = edits.get(name_of(member))
            if not isinstance(member, str):
                data["members"][number] = self._strategy(agent, self._edited(agent, member, edit))
            elif member not in self._data["agents"]:
                self._edits[member] = edit
                self._agent(member, BASE, edit=edit)
            elif self._edits.get(member) != edit:
                cause = f"`{member}` is a member twice, with other `member_edits`, and an export has each agent once"
                raise refusal(
                    f"the agent `{agent}`", cause, "invalid-value", "make the changed one an agent of its own"
                )
        data.pop("member_edits", None)
        return data

    def _edited(self, agent: str, strategy: S, edit: Edit | None) -> S:
        if not edit:
            return strategy
        fields = edited_fields(self._workspace, agent, overlay(Variant(), strategy), edit)
        return strategy.model_copy(update={name: fields[name] for name in fields.keys() & type(strategy).model_fields})
