"""`pact check --explain`: a field's value, and each layer that gives it one.

A value comes from the functions that plan a run. The layers only say where it may have come from.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files
from typing import Any

from pydantic_core import to_jsonable_python

from pact.errors import Place, refusal, suggestion
from pact.ir.agent import BASE, split_pin
from pact.ir.document import Document
from pact.ir.profile import Profile, overlay, value_at
from pact.ir.strategy import built_in_names
from pact.ir.strategy_builder import graph_of, profiles_of, strategy_of, variant_of
from pact.ir.suite import SuiteSettings
from pact.loader import LoadedWorkspace
from pact.loader.nodes import SourceNode
from pact.loader.shapes import fields_of
from pact.loader.yaml_nodes import read_yaml
from pact_grid.plan.bindings import context_asked
from pact_grid.plan.matrix import Selection, check_names

_OF_STRATEGIES = ("settings", "budget", "max_steps", "loop", "model", "instructions")
_At = tuple[str, ...]


@dataclass(frozen=True)
class ValueSource:
    """One layer that gives a field a value, such as a profile or a variant."""

    name: str
    value: Any
    place: Place
    wins: bool = False


@dataclass(frozen=True)
class Explanation:
    """A field's value for one agent, suite or model, and where it comes from."""

    field: str
    subject: str
    value: Any
    layers: tuple[ValueSource, ...]
    """Those that give it a value, the weakest first."""
    note: str | None = None


def explain(loaded: LoadedWorkspace, field: str, selection: Selection = Selection()) -> list[Explanation]:
    """Explains a field for each agent, suite or model that `selection` leaves, whichever the field belongs to."""
    check_names(loaded, selection)
    known = [*_paths(Profile), *SuiteSettings.model_fields, *_OF_STRATEGIES[-2:]]
    if field not in known:
        below = [each for each in known if field in (each.partition(".")[0], each.partition(".")[2])]
        fix = suggestion("" if below else field, below or known)
        raise refusal("--explain", f"`{field}` is no single field with a default", "unknown-field", fix)
    at = tuple(field.removeprefix("suite.").split("."))
    if at[0] in _OF_STRATEGIES:
        found = [_of_strategy(loaded, *each, at, selection) for each in _strategies(loaded, selection)]
    elif at[0] in SuiteSettings.model_fields:
        found = [_of_suite(loaded, suite, at) for suite in _suites(loaded, selection)]
    elif at[0] in ("limits", "serving"):
        every = (each for pair in _models(loaded, selection) for each in _of_model(loaded, *pair, at))
        found = list({each.subject: each for each in every}.values())
    else:
        found = []
    return found or [_of_profile(loaded, field, ("suite", *at) if at[0] in SuiteSettings.model_fields else at)]


def _paths(document: type[Document]) -> Iterator[str]:
    for name, shape in fields_of(document).items():
        yield from (f"{name}.{below}" for below in _paths(shape.document)) if shape.document else [name]


def _explained(
    at: _At, subject: str, value: Any, layers: Iterable[ValueSource], note: str | None = None
) -> Explanation:
    given, value = list(layers), _plain(value)
    last = max((number for number, layer in enumerate(given) if layer.value == value), default=None)
    marked = tuple(replace(layer, wins=number == last) for number, layer in enumerate(given))
    return Explanation(".".join(at), subject, value, marked, note)


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_plain(each) for each in value]
    return value.data() if isinstance(value, Document) else to_jsonable_python(value)


def _layer(name: str, document: Document | None, node: SourceNode, at: _At) -> Iterator[ValueSource]:
    """The document as a source of the field's value, if it gives the field itself."""
    value: Any = document
    for key in at:
        if not isinstance(value, Document) or key not in value.model_fields_set:
            return
        value = getattr(value, key)
    yield ValueSource(name, _plain(value), node.place_of(at))


@cache
def _ours(package: str, name: str) -> SourceNode:
    return read_yaml((files(package) / name).read_text(encoding="utf-8"), f"{package.replace('.', '/')}/{name}")


def _profile_layers(loaded: LoadedWorkspace, at: _At) -> Iterator[ValueSource]:
    for name, is_ours, profile in profiles_of(loaded.workspace, loaded.profile_name):
        if not is_ours:
            yield from _layer(f"profile {name}", profile, loaded.tree.at(("profiles", name)), at)
        elif name:
            yield from _layer(f"built-in profile {name}", profile, _ours("pact.ir", "tiers.yaml").at([name]), at)
        else:
            yield from _layer("built-in profile", profile, _ours("pact.ir", "profile.yaml"), at)


def _of_profile(loaded: LoadedWorkspace, field: str, at: _At) -> Explanation:
    may_be_null = at[0].endswith(("settings", "limits")) or at[0] in ("serving", "suite")
    value = value_at(loaded.profile, at) if may_be_null else loaded.profile.default(".".join(at))
    return _explained((field,), "the workspace", value, _profile_layers(loaded, at))


def _strategies(loaded: LoadedWorkspace, selection: Selection) -> list[tuple[str, str]]:
    agents = loaded.workspace.agents
    pairs = [(agent, variant) for agent in selection.agents or agents for variant in selection.variants or [BASE]]
    if not (found := [(agent, name) for agent, name in pairs if name == BASE or name in agents[agent].variants]):
        raise refusal("--variant", "none of the agents has written it", "unknown-variant", "name another")
    return found


def _of_strategy(loaded: LoadedWorkspace, agent: str, name: str, at: _At, selection: Selection) -> Explanation:
    workspace, node = loaded.workspace, loaded.tree.at(("agents", agent))
    variant, written = variant_of(workspace, agent, name), workspace.agents[agent]
    strategy = strategy_of(workspace, agent, variant, loaded.profile, selection.settings)
    value, note = value_at(variant if at[0] in ("model", "loop") else strategy, at), None
    default = ("tool_loop",) if at == ("loop",) and (variant.tools or variant.memory) else at
    layers = list(_profile_layers(loaded, default))
    if variant.remote or variant.app:
        note = "a remote agent or an app decides most of this itself"
    elif at == ("loop",):
        team = variant.graph or variant.pattern or variant.team
        value, note = (None, "it runs as a team") if team else (value or loaded.profile.default(default[0]), None)
    if at == ("max_steps",):
        layers += _layer("its loop", graph_of(workspace, variant, loaded.profile), _loop_node(loaded, agent, name), at)
    layers += _layer(f"agent {agent}", written, node, at)
    layers += _layer(f"variant {name}", written.variants.get(name), node.at(("variants", name)), at)
    if at[0] == "settings":
        layers += _layer("the run", selection.settings, SourceNode(None, Place("--set")), at[1:])
        if at[1] == "stream" and (written.contract.slo.ttft or written.contract.slo.tpot):
            layers.append(ValueSource("its SLO", True, node.place_of(("contract", "slo"))))
        nodes = strategy.loop.nodes.items()
        if own := [key for key, each in nodes if each.settings and at[1] in each.settings.written()]:
            note = f"its loop has a value of its own at {', '.join(own)}"
    if at == ("model",) and (models := selection.models or workspace.matrix.models):
        note = f"a grid runs it on {', '.join(models)}"
    return _explained(at, f"agent {agent}, variant {name}", value, layers, note)


def _loop_node(loaded: LoadedWorkspace, agent: str, name: str) -> SourceNode:
    variant = variant_of(loaded.workspace, agent, name)
    field = next((field for field in ("pattern", "graph") if getattr(variant, field)), "loop")
    loop = getattr(variant, field) or loaded.profile.default("tool_loop" if variant.tools or variant.memory else "loop")
    if not isinstance(loop, str):
        own = loaded.tree.at(("agents", agent, "variants", name)).child(field) if name != BASE else None
        return own or loaded.tree.at(("agents", agent, field))
    if loop in loaded.workspace.loops:
        return loaded.tree.at(("loops", loop))
    return _ours("pact.harness", f"{'loops' if loop in built_in_names('loops') else 'patterns'}/{loop}.yaml")


def _suites(loaded: LoadedWorkspace, selection: Selection) -> Iterable[str]:
    named = [suite for agent in selection.agents for suite in loaded.workspace.agents[agent].contract.evals]
    return dict.fromkeys(selection.suites or (named if selection.agents else loaded.workspace.evals))


def _of_suite(loaded: LoadedWorkspace, name: str, at: _At) -> Explanation:
    suite = loaded.workspace.evals[name]
    own = _layer(f"suite {name}", suite, loaded.tree.at(("evals", name)), at)
    layers = *_profile_layers(loaded, ("suite", *at)), *own
    return _explained(at, f"suite {name}", value_at(loaded.suite_settings(name), at), layers)


def _models(loaded: LoadedWorkspace, selection: Selection) -> Iterable[tuple[str, str]]:
    """The models that a grid would run, each with an agent that runs on it."""
    for agent, name in _strategies(loaded, selection):
        variant = variant_of(loaded.workspace, agent, name)
        own = split_pin(variant.model or "")[0]
        models = selection.models or loaded.workspace.matrix.models or [own]
        yield from ((model, agent) for model in models if model and not variant.remote)


def _of_model(loaded: LoadedWorkspace, name: str, agent: str, at: _At) -> Iterator[Explanation]:
    model = loaded.catalog[name]
    own = list(_layer(f"model {name}", model, _model_node(loaded, name, at[0]), at))
    if at[0] == "serving":
        value, layers = getattr(overlay(loaded.profile.serving, model.serving), at[1]), [*_profile_layers(loaded, at)]
        note = None if model.weights else "PACT does not serve this model, so it has no effect"
        subject = f"model {name}"
        if at[1] == "context":
            least, subject = loaded.workspace.agents[agent].contract.context, f"{subject}, for agent {agent}"
            place = loaded.tree.place_of(("agents", agent, "contract", "capabilities"))
            layers += [ValueSource("the contract's least", least, place)] if least else []
            value, note = context_asked(model, loaded.profile, least), note or "the model's own context may be less"
        yield _explained(at, subject, value, [*layers, *own], note)
        return
    homes = {"local_limits": ", served on CPUs", "gpu_limits": ", served on GPUs"} if model.weights else {"limits": ""}
    note = "its engine may hold fewer" if model.weights and at[1] == "concurrency" else None
    for home, where in homes.items():
        value = getattr(overlay(getattr(loaded.profile, home), model.limits), at[1])
        yield _explained(at, f"model {name}{where}", value, [*_profile_layers(loaded, (home, at[1])), *own], note)


def _model_node(loaded: LoadedWorkspace, name: str, field: str) -> SourceNode:
    own = loaded.workspace.models.catalog.get(name)
    if own and not own.host and field in own.model_fields_set:
        return loaded.tree.at(("models", "catalog", name))
    if loaded.host and (hosted := loaded.host.owned.models.get(name)) and field in hosted.model_fields_set:
        return loaded.host.tree.at(("models", name))
    return _ours("pact_catalog", "models.yaml").at(("models", name))
