"""A manifest of the kind `Agent`."""

from pact.exchange.importer import Draft, portable_name
from pact.exchange.source import Part
from pact.exchange.target_map import TargetMap
from pact.ir.graph import SELF
from pact_adapters.importers.bud.guardrails import copy_guardrails
from pact_adapters.importers.bud.resources import copy_skills, copy_tools
from pact_adapters.importers.manifest_fields import amount, copy_settings, first, needed, new_agent
from pact_adapters.importers.models import leave_open, litellm_id, note_no_model
from pact_adapters.importers.restrictions import mark_restrictions
from pact_adapters.importers.teams import delegate

OUTPUT_FIELDS = (
    "output",
    "outputSchema",
    "output_schema",
    "outputType",
    "output_type",
    "outputFormat",
    "output_format",
)
REQUEST_PARAMETERS = ("top_p", "stop", "seed", "frequency_penalty", "presence_penalty")
_READ = ("permissions", "guardrails", "inputGuardrails", "outputGuardrails")


def field_of(manifest: Part, *names: str, section: str = "spec") -> Part:
    """A manifest's field by any of its spellings, in its section or at the root."""
    return first(*(holder[name] for name in names for holder in (manifest[section], manifest)))


def begin(draft: Draft, manifest: Part) -> tuple[str, TargetMap]:
    if not manifest.is_a(dict):
        raise manifest.refusal("must be a map", "write a manifest with `metadata` and `spec`")
    written = field_of(manifest, "name", section="metadata")
    name = portable_name(written.text() or draft.name)
    name, agent = new_agent(draft, f"agent-{name}" if name == SELF else name)
    agent.at_home(manifest)
    for part in (manifest["apiVersion"], manifest["kind"], written):
        part.take_text(agent.at)
    if written.text() not in (None, name) and not field_of(manifest, "displayName", section="metadata"):
        # As Bud does with a name that it has to change.
        agent.put(written.text(), "x-bud", "metadata", "displayName")
    agent.copy_text(field_of(manifest, "description", section="metadata"), "description")
    return name, agent


def add_agent(draft: Draft, manifest: Part) -> str:
    if manifest["kind"].value not in (None, "Agent"):
        raise manifest["kind"].refusal("is neither `Agent` nor `Team`", "write one of them; no other kind is imported")
    name, agent = begin(draft, manifest)
    needed(instructions := field_of(manifest, "instructions"))
    agent.copy_text(instructions, "instructions")
    if not _copy_model(draft, field_of(manifest, "model"), field_of(manifest, "modelSettings"), agent):
        note_no_model(draft, name)
    runtime = field_of(manifest, "runtime")
    servers, permissions = first(runtime["mcpServers"], runtime["mcp_servers"]), field_of(manifest, "permissions")
    copy_tools(draft, field_of(manifest, "tools"), servers, permissions, agent)
    copy_skills(field_of(manifest, "skills"), agent)
    stages = {stage: field_of(manifest, f"{stage}Guardrails") for stage in ("input", "output")}
    copy_guardrails(draft, [*field_of(manifest, "guardrails").items(), *stages.items()], agent)
    output = field_of(manifest, *OUTPUT_FIELDS)
    if (schema := first(output["schema"], output)).value != {"text": True}:
        agent.copy(schema, "contract", "io", "output")
    _copy_runtime(draft, runtime, agent)
    _copy_budgets(field_of(manifest, "budgets", "budget"), agent)
    field_of(manifest, "context").explain("the model is not told it")
    mark_restrictions(manifest, manifest["spec"], runtime, read=_READ)
    for others in (field_of(manifest, "handoffs"), field_of(manifest, "tools")["agents"]):
        others.explain("only the agents of `runtime.subagents` can be given work")
        if others.children():
            draft.note(f"`{name}` cannot reach agents of Bud's registry: import them, and make a team")
    return name


def _copy_model(draft: Draft, model: Part, more: Part, agent: TargetMap) -> bool:
    given = {name: model["request_params"][name] for name in REQUEST_PARAMETERS}
    given |= {name: first(model[name], more[name]) for name in ("temperature", "max_tokens")}
    copy_settings(agent, given | {"reasoning_effort": first(model["thinking_effort"], more["thinking_effort"])})
    for part in (model, more):
        part.explain("PACT has no such setting" if part.is_a(dict) else "the host chooses the model")
    if model.is_a(dict):
        parts = [model["provider"], first(model["name"], model["model"])]
        name = litellm_id(*map(needed, parts))
    elif (name := model.text() or "default") == "default":
        return False
    else:
        parts, (provider, _, rest) = [model], name.partition("/")
        name = litellm_id(provider, rest) if rest else name
    for part in parts:
        part.take(agent.to("model"))
    agent.put(draft.model(name), "model")
    return True


def _copy_runtime(draft: Draft, runtime: Part, agent: TargetMap) -> None:
    runtime.explain("PACT runs the agent in its own harness")
    if runtime["kind"].value == "goose":
        runtime["kind"].take(agent.at)
    members = [add_agent(draft, each["manifest"]) for each in runtime["subagents"] if each["manifest"]]
    for member in members:
        leave_open(draft.workspace["agents"][member], agent.data)
    if members:
        agent.put(members, "members")
        delegate(draft, agent.data, SELF)


def _copy_budgets(budgets: Part, agent: TargetMap) -> None:
    budgets.explain("PACT has no such limit")
    scales = (("time", budgets["wallClockMs"], 1e3), ("cost", budgets["providerCostMicros"], 1e6))
    for name, part, scale in scales:
        if value := amount(part):
            agent.put(value / scale, "budget", name)
            part.take(agent.to("budget", name))
    agent.copy(budgets["modelTokens"]["total"], "budget", "tokens")
    if "members" not in agent.data and (turns := amount(budgets["turns"])):
        # Each turn but the last is followed by a step that runs its calls.
        agent.put(2 * turns - 1, "max_steps")
        budgets["turns"].take(agent.to("max_steps"))
