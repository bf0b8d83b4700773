"""Agent manifests of the Open Standard for Software Agents.

- `metadata`: `name`, `description`, `version`, `namespace`, `identity.publisher.name` → the agent's name, those fields,
  and `owner`.
- `spec.prompts.system`, `role` or `instructions`, the first that is given → `instructions`.
- `llm`: `provider`, `model`, `temperature`, `maxTokens`, `topP` → `model` and `settings`. `${NAME:-default}` is its
  default.
- `tools` and `functions` → a host's tools; `http` where there is an `endpoint`.
- `protocols.mcp.servers`, for a client → `mcp`.
- `autonomy.approval_required`; without it, the `level` `supervised` or `assisted` → `approval`, for members' tools too.
- `autonomy.blocked_actions`, `allowed_actions` → a tool that is blocked or not allowed is not offered, or a guardrail
  stops its calls.
- `constraints`: `maxTokensPerRequest`, `timeoutSeconds`, `maxLatencySeconds` → `budget.tokens`, `budget.time`,
  `slo.e2e.worst`.
- `subagents`; a `team` of the model `lead-teammate` or `hierarchical` → `members`, which the agent itself leads.

`safety`, `security`, `access`, `separation`, and an action in `autonomy` that names no tool need `--allow-loss`.
`state`, `handoffs`, other teams and the other constraints are preserved, with no effect.
"""

from typing import Any

from pact.exchange.importer import Draft, Given, portable_name
from pact.exchange.source import Part
from pact.exchange.target_map import TargetMap
from pact.ir.graph import SELF
from pact.ir.scalars import scalar
from pact.portable import unused
from pact_adapters.importers.manifest_fields import (
    VARIABLE,
    amount,
    copy_settings,
    first,
    needed,
    new_agent,
    note_hosted,
    take_name,
)
from pact_adapters.importers.models import litellm_id, note_no_model
from pact_adapters.importers.ossa_tools import copy_autonomy, copy_tools
from pact_adapters.importers.restrictions import NOT_ENFORCED, mark_restrictions
from pact_adapters.importers.teams import delegate

LED_TEAMS = ("lead-teammate", "hierarchical")
_NOT_GIVEN = ("state", "memory", "knowledge_sources", "mandatory_knowledge_sources", "messaging", "personality")


class OssaImporter:
    """The format `ossa`: reads a manifest of the kind `Agent`."""

    def recognises(self, given: Given) -> bool:
        return given.is_document and str(given.look()["apiVersion"].value).startswith("ossa/")

    def read(self, given: Given, draft: Draft) -> None:
        root = draft.read(given.tree)
        metadata, spec = root["metadata"], root["spec"]
        if root["kind"].value != "Agent":
            raise root["kind"].refusal("is not `Agent`", "write `kind: Agent`; no other kind is imported")
        if not spec.is_a(dict):
            raise spec.refusal("must be a map", "give it a `role` and an `llm`")
        name, agent = new_agent(draft, portable_name(metadata["name"].text() or draft.name))
        agent.at_home(root)
        for part in (root["apiVersion"], root["kind"]):
            part.take_text(agent.at)
        take_name(metadata["name"], name, agent.at)
        for field in ("description", "version", "namespace"):
            agent.copy_text(metadata[field], field)
        agent.copy_text(metadata["identity"]["publisher"]["name"], "owner")
        _copy_instructions(draft, spec, agent)
        copy_settings(agent, {})
        if not _copy_model(draft, first(spec["llm"], spec["model"]), agent):
            note_no_model(draft, name)
        copy_tools(draft, root, agent)
        _copy_constraints(spec["constraints"], agent)
        _copy_members(draft, spec, agent)
        for key in ("autonomy", "constraints", "compliance"):
            spec[key].explain("it has no effect on a trial")
        for key in ("access", "separation"):
            spec[key].restricts(NOT_ENFORCED)
        mark_restrictions(root, spec, spec["constraints"])
        copy_autonomy(spec, agent)
        for key in _NOT_GIVEN:
            spec[key].explain("the agent runs without it")
        spec["handoffs"].explain("those agents are in other manifests, so it cannot hand over to them")
        note_hosted(draft)


def resolved(value: Any) -> Any:
    """A value, with `${NAME:-default}` as its default. With no default, it is unknown."""
    found = VARIABLE.fullmatch(value) if isinstance(value, str) else None
    return scalar(found[2] or "") if found else value


def _value(part: Part, to: str) -> Any:
    if isinstance(part.value, str) and VARIABLE.fullmatch(part.value):
        part.explain("PACT does not read the variable: its default holds, if it has one")
        return resolved(part.value)
    return part.take(to)


def _copy_instructions(draft: Draft, spec: Part, agent: TargetMap) -> None:
    system = spec["prompts"]["system"]
    prompts = system["template"] if system.is_a(dict) else system, spec["role"], spec["instructions"]
    given = [prompt for prompt in prompts if prompt and not prompt.is_a(dict)]
    if given:
        agent.copy_text(given[0], "instructions")
    for other in given[1:]:
        other.explain("the agent has another system prompt, which is used")
        draft.note(f"`{other.keys[-1]}` is not among the instructions; add it if the model should see it")


def _copy_model(draft: Draft, llm: Part, agent: TargetMap) -> bool:
    parameters = llm["parameters"]
    given = {
        "temperature": first(llm["temperature"], parameters["temperature"]),
        "max_tokens": first(llm["maxTokens"], llm["max_tokens"], parameters["maxTokens"]),
        "top_p": first(llm["topP"], parameters["topP"]),
    }
    for name, part in given.items():
        if part:
            agent.put(_value(part, agent.to("settings", name)), "settings", name)
    llm.explain("PACT calls the one model, with its own retries")
    provider, model = llm["provider"], first(llm["model"], llm["name"])
    if resolved(provider.text()) in (None, "", "custom", "none") or not resolved(model.text()):
        for part in (provider, model):
            part.explain("it does not say where the model is")
        return False
    for part in (provider, model):
        _value(part, agent.to("model"))
    agent.put(draft.model(litellm_id(str(resolved(provider.text())), str(resolved(model.text())))), "model")
    return True


def _copy_constraints(constraints: Part, agent: TargetMap) -> None:
    places = (
        (constraints["cost"]["maxTokensPerRequest"], ("budget", "tokens")),
        (constraints["performance"]["timeoutSeconds"], ("budget", "time")),
        (constraints["performance"]["maxLatencySeconds"], ("contract", "slo", "e2e", "worst")),
    )
    for part, keys in places:
        if amount(part):
            agent.copy(part, *keys)


def _copy_members(draft: Draft, spec: Part, agent: TargetMap) -> None:
    team = spec["team"]
    if spec["subagents"].children() or team["model"].value not in LED_TEAMS:
        listed = list(spec["subagents"])
        if team:
            team.explain("PACT cannot coordinate this team, so the agent works without it")
            draft.note("the agent works without its `team`")
    else:
        listed = [member for member in team["members"] if member["name"].text() != team["lead"].text()]
        team.explain("the agent itself leads, and gives out one task at a time")
        for written in team["members"]:
            written.explain("the agent itself leads, with its own role")
    for written in listed:
        names = [SELF, *(each["name"] for each in agent.data.get("members", ()))]
        member = agent.appended("members").at_home(written)
        member.put(unused(portable_name(needed(written["name"])), names), "name")
        written["name"].take(member.to("name"))
        _copy_member(draft, written, member, agent.data.get("tools", {}))
    if listed:
        delegate(draft, agent.data, SELF)


def _copy_member(draft: Draft, written: Part, member: TargetMap, declared: dict[str, Any]) -> None:
    written.explain("a member has only its role, model, tools and budget")
    mark_restrictions(written)
    member.copy_text(written["role"], "instructions")
    # It is all that the lead can be told of the member.
    member.put(member.data.get("instructions", "").partition("\n")[0], "description")
    if written["model"].is_a(dict):
        _copy_model(draft, written["model"], member)
    elif model := written["model"].take_text(member.to("model")):
        member.put(draft.model(model), "model")
    member.copy(written["maxTokenBudget"], "budget", "tokens")
    for kind, own in (("tools", declared), ("skills", {})):
        for name in map(needed, written[kind]):
            member.put(own.get(name, {"host": True}), kind, name)
        written[kind].take(member.to(kind))
    if written["contextIsolation"].value is True:
        written["contextIsolation"].take(member.at)
