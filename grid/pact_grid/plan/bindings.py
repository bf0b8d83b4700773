"""Binds the catalogue's models to what the nodes have, or says why one cannot be reached."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pact.errors import Place, refusal
from pact.harness.adapter import Support
from pact.ir.engine_flags import flag_names
from pact.ir.host import BIND_IT
from pact.ir.media import CAPABILITIES
from pact.ir.model import Cost, Limits, Model
from pact.ir.profile import Profile, built_in_profile, overlay
from pact.ir.settings import Settings
from pact.ir.target import Remote
from pact.loader import LoadedWorkspace
from pact_catalog.hosted import EMBEDDING, described, table_entry
from pact_grid.engines.weights import is_folder
from pact_grid.plan.embedders import DEFAULT_EMBEDDER, embedder_name
from pact_grid.plan.keys import KeyCheck
from pact_grid.plan.placement import PlacementRequest, choose_launch
from pact_grid.plan.survey import ModelAvailability, ModelQuery, NodeSurvey, missing_keys
from pact_grid.protocol.plan import Binding, CellKind

_REACH_FIX = (
    "check the name (`owner/repository`, `owner/repository:Q4_0`, `./folder` or `./file.gguf` for weights, "
    "`maker/model` for a provider) and the network; for gated weights, set HF_TOKEN"
)
_MOST_FOR_THE_ANSWER = 0.75
"""The share of a default context that `max_tokens` may take. A longer answer gets its room on top."""
_USUAL_EMBEDDER_CONTEXT = 512
"""The tokens that an embedder is taken to read, where nothing says."""


@dataclass(frozen=True)
class BoundModel:
    """A model's binding, and the settings that its server supports."""

    binding: Binding
    lattice: Mapping[str, Support] | None
    """None where every setting is passed on, for the server to judge."""
    carrier: str
    """What the lattice describes."""


def wanted_models(loaded: LoadedWorkspace, names: Iterable[str]) -> dict[str, ModelQuery]:
    wanted = {}
    for name in names:
        model = loaded.catalog[name]
        weights = model.weights
        if weights and weights.startswith("."):
            weights = str((loaded.root / weights).resolve())
        embeds = name in (embedder_name(loaded), DEFAULT_EMBEDDER)
        wanted[name] = ModelQuery(
            weights, model.revision, model.provider, model.api_key_env, embeds, lora_path(loaded, name)
        )
    return wanted


def lora_path(loaded: LoadedWorkspace, name: str) -> str | None:
    lora = loaded.catalog[name].lora
    return lora and str(loaded.root / Path(lora).expanduser())


def bind(
    loaded: LoadedWorkspace,
    name: str,
    decoding: Mapping[str, Any],
    nodes: Sequence[NodeSurvey],
    engine: str,
    max_gpus: float | None,
    least_context: int | None = None,
    precision: str | None = None,
) -> BoundModel:
    """Binds a model to a server. Weights get the `least_context` that a contract demands, unless they set their own."""
    model, profile = loaded.catalog[name], loaded.profile
    if name in (embedder_name(loaded), DEFAULT_EMBEDDER):
        cause, fix = f"`{name}` is the embedder, and cannot answer or judge", "name a chat model in its place"
        raise refusal(loaded.tree.place_of(("models", "embedder")), cause, "not-a-chat-model", fix)
    found = _found(loaded, name, nodes)
    tool_calling = model.capabilities.get("tool_calling")
    by_prompt = tool_calling in ("prompt", False) or bool(found.settings and "tools" not in found.settings)
    if found.weights is None:
        constrains = model.capabilities.get("structured_output", "response_format" in (found.settings or ()))
        limits = overlay(profile.limits, model.limits)
        binding = Binding(
            model=name,
            **_request_fields(name, model, found),
            emulated=("tools",) if by_prompt else (),
            tools_wording=2,
            constrains="objects" if constrains else None,
            may_constrain=bool(model.endpoint) and "structured_output" not in model.capabilities,
            quirks=model.known_quirks(),
            longest_answer=(table_entry(model.provider or "") or {}).get("max_output_tokens"),
            probed=limits.timeout == built_in_profile().limits.timeout,
            **_limit_fields(described(model).price(), limits, None, limits.concurrency, replicas=1),
        )
        settings = (*found.settings, "extra_body") if found.settings else ()
        lattice: dict[str, Support] | None = dict.fromkeys(settings, "native") if settings else None
        return BoundModel(binding, lattice, f"the provider `{model.provider}`")
    serving = overlay(profile.serving, model.serving)
    is_default = "context" not in model.serving.written() and profile.is_built_in("serving.context")
    asked, cap = context_asked(model, profile, least_context), decoding.get("max_tokens") or 0
    if is_default and asked and cap > _MOST_FOR_THE_ANSWER * asked:
        asked += cap
    known = (asked, model.context, found.weights.context)
    context = min(filter(None, known), default=profile.default("serving.context"))
    place = _place(loaded, name, "weights")
    media = [kind for kind, capability in CAPABILITIES.items() if model.capabilities.get(capability) is True]
    asked_of_it = serving, context, decoding, engine, max_gpus, precision, media, lora_path(loaded, name)
    request = PlacementRequest(name, place, found.weights, *asked_of_it)
    launch, setup = choose_launch(request, nodes)
    if model.extra_body and "extra_body" not in setup.lattice:
        cause, fix = f"the engine `{launch.engine}` cannot carry `extra_body`", "remove it, or take another `--engine`"
        raise refusal(_place(loaded, name, "extra_body"), cause, "unsupported", fix)
    template, flags = found.weights.template, flag_names(serving.flags_for(launch.engine))
    is_own_template = not any(flag.startswith("--chat-template") and "kwargs" not in flag for flag in flags)
    if tool_calling is None:
        by_prompt = not (setup.parses_tools and is_own_template)
    elif template and is_own_template and template.drops_tools():
        by_prompt = True
    carried = {**setup.lattice, "tools": "native" if "tools" in setup.lattice and not by_prompt else "emulated"}
    limits = overlay(profile.gpu_limits if launch.gpus else profile.local_limits, model.limits)
    at_once = min(filter(None, (setup.concurrency, limits.concurrency)), default=None)
    is_parsed = setup.parses_reasoning or "--reasoning-parser" in flags
    binding = Binding(
        model=name,
        weights=_logged_weights(model),
        launch=launch,
        emulated=tuple(setting for setting, support in carried.items() if support == "emulated"),
        tools_wording=2,
        refused=tuple(setting for setting in Settings.model_fields if setting not in carried),
        constrains=setup.constrains if "structured_output" in carried else None,
        extra=model.extra_body | (setup.extra or {}),
        quirks=model.known_quirks(),
        chat_template=template.source if template and not is_parsed and template.may_open() else None,
        thinking_switch=template.thinking_switch if template else None,
        context=context,
        default_context=context not in known[1:] and (is_default or not any(known)),
        **_limit_fields(model.price(), limits, model.limits.concurrency, at_once, launch.replicas),
    )
    return BoundModel(binding, setup.lattice, f"the engine `{launch.engine}`")


def bind_embedder(loaded: LoadedWorkspace, name: str, nodes: Sequence[NodeSurvey]) -> Binding:
    """Binds the embedder. Its weights need no engine, and cost nothing unless they are given a price."""
    model, found = described(loaded.catalog[name], EMBEDDING), _found(loaded, name, nodes)
    if model.lora:
        cause, fix = f"the embedder `{name}` cannot have a `lora`", "merge it, and name the result under `weights`"
        raise refusal(_place(loaded, name, "lora"), cause, "unsupported", fix)
    limits = overlay(loaded.profile.local_limits if found.onnx else loaded.profile.limits, model.limits)
    price = model.price() or (Cost(input=0, output=0) if found.onnx else None)
    contexts = filter(None, (model.context, found.onnx and found.onnx.context))
    return Binding(
        model=name,
        embeds=True,
        weights=_logged_weights(model),
        onnx=found.onnx,
        **_request_fields(name, model, found),
        context=min(contexts, default=_USUAL_EMBEDDER_CONTEXT),
        **_limit_fields(price, limits, None, 1 if found.onnx else limits.concurrency, replicas=1),
    )


def _request_fields(name: str, model: Model, found: ModelAvailability) -> dict[str, Any]:
    """A binding's fields that say where its requests go, and what each of them carries."""
    own = {field: getattr(model, field) for field in ("endpoint", "provider", "api_key_env", "revision")}
    served_as = model.name or (name if model.endpoint else None)
    return own | {"route": found.route, "name": served_as, "extra": model.extra_body}


def _found(loaded: LoadedWorkspace, name: str, nodes: Sequence[NodeSurvey]) -> ModelAvailability:
    if loaded.catalog[name].host:
        cause = f"the model `{name}` is a host's, and no host binds it"
        raise refusal(_place(loaded, name, "host"), cause, "unbound", BIND_IT)
    return reachable(name, nodes, lambda field: _place(loaded, name, field))


def _logged_weights(model: Model) -> str | None:
    return Path(model.weights).name if model.weights and is_folder(model.weights) else model.weights


def context_asked(model: Model, profile: Profile, least: int | None) -> int | None:
    return model.serving.context or max(overlay(profile.serving, model.serving).context or 0, least or 0) or None


def bind_remote(loaded: LoadedWorkspace, agent: str, remote: Remote, keys: KeyCheck) -> BoundModel:
    keys.require("the remote agent", filter(None, [remote.api_key_env]), loaded.tree.place_of(("agents", agent)))
    limits = overlay(loaded.profile.limits, remote.limits)
    limit_fields = _limit_fields(None, limits, None, limits.concurrency, replicas=1)
    binding = Binding(model=CellKind.REMOTE.value, remote=remote, api_key_env=remote.api_key_env, **limit_fields)
    return BoundModel(binding, None, "")


def bind_vectors() -> BoundModel:
    limit_fields = _limit_fields(None, built_in_profile().limits, None, None, replicas=1)
    return BoundModel(Binding(model=CellKind.VECTORS.value, constrains="anything", **limit_fields), None, "")


def reachable(name: str, nodes: Sequence[NodeSurvey], place: Callable[[str], Place]) -> ModelAvailability:
    """What the nodes found of a model. Its weights need be on only one."""
    found = [node.models[name] for node in nodes if node.running]
    if len({each.route for each in found if not each.fault}) > 1:
        cause = f"the nodes' environment variables send the requests of `{name}` to different servers"
        raise refusal(place("provider"), cause, "other-server", "give every node the same base URL and region")
    usable = [each for each in found if not each.fault]
    if not usable and found[0].lora_at_fault:
        fix = "mend `lora`; a path that does not start with `/` or `~` is from the workspace's folder"
        raise refusal(place("lora"), f"`{name}` cannot be had: {found[0].fault}", "model-unreachable", fix)
    if not usable:
        raise refusal(place("weights"), f"`{name}` cannot be had: {found[0].fault}", "model-unreachable", _REACH_FIX)
    return max(usable, key=lambda each: bool(each.weights and each.weights.on_disk))


def require_keys(loaded: LoadedWorkspace, name: str, nodes: Sequence[NodeSurvey], keys: KeyCheck) -> None:
    keys.require_on_nodes(name, missing_keys(name, nodes), _place(loaded, name, "api_key_env"))


def _place(loaded: LoadedWorkspace, name: str, field: str) -> Place:
    own = loaded.workspace.models.catalog.get(name)
    if loaded.host and name in loaded.host.owned.models and (own is None or own.host):
        return Place(f"the host's model `{name}`")
    if own is None:
        return Place(f"the built-in model `{name}`")
    return loaded.tree.place_of(("models", "catalog", name, field))


def _limit_fields(
    cost: Cost | None, limits: Limits, total: int | None, each: int | None, replicas: int
) -> dict[str, Any]:
    defaults = built_in_profile().limits
    each = each or defaults.concurrency or 1
    return {
        "cost": cost,
        "concurrency": total or each * replicas,
        "worker_concurrency": each,
        "requests_per_minute": limits.requests_per_minute,
        "tokens_per_minute": limits.tokens_per_minute,
        "timeout": limits.timeout or defaults.timeout,
        "retries": limits.retries or 0,
    }
