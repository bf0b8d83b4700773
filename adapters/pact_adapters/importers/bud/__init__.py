"""Bud's `bud.dev/v1` manifests of agents and teams.

Bud publishes no schema or loader, so these files follow its documented fields, and have not been tried on its runtime.
Fields may stand at the root or under their other spellings.

- `metadata.name`, `description`; `spec.instructions` → the same.
- `model`, with `temperature`, `max_tokens`, `thinking_effort`, `request_params` → `model` and `settings`.
- `tools.available`, `skills.use` → a host's tools and skills. `SERVER__TOOL` is that server's `only`, and a server that
  the list does not name is left out.
- `tools.requireApproval`; a name in `tools.deny` → `approval`; a guardrail at `tool_call`.
- `permissions.mode`: `ask` and its like; `chat` → `approval` on each tool that is not in `autoApprove`; no tools.
- `skills.define`, `runtime.mcpServers` → `skills`, `mcp`.
- `output.schema` → `contract.io.output`.
- `guardrails` that block on `contains` or `regex`, at `input`, `toolInput`, `toolOutput` or `output` → `guardrails`,
  which `say` the `message`. At a tool, the run goes on.
- `budgets`: `wallClockMs`, `modelTokens.total`, `providerCostMicros`; `turns` → `budget`; `max_steps`.
- `runtime.subagents` → `members`, which the agent leads.
- A `Team` that is `sequential`; `manager`, `router` or `supervisor` → `pipeline`; a team that its manager leads.

Other guardrails and permissions, `security`, and a pattern for a call's arguments in `deny` need `--allow-loss`.
`handoffs` and `tools.agents` are preserved, with no effect. Other strategies and kinds are refused. A member that is
not an `inlineAgent` must be in the workspace already.
"""

from pact.exchange.importer import Draft, Given, portable_name
from pact.exchange.source import Part
from pact.exchange.target_map import TargetMap
from pact_adapters.importers.bud.agents import add_agent, begin, field_of
from pact_adapters.importers.manifest_fields import first, needed, note_hosted
from pact_adapters.importers.restrictions import mark_restrictions
from pact_adapters.importers.teams import delegate

MANAGED = ("manager", "router", "supervisor")
"""Bud makes each of these a manager whose tools are the other members."""


class BudImporter:
    """The format `bud`: reads a manifest of the kind `Agent` or `Team`."""

    def recognises(self, given: Given) -> bool:
        if not given.is_document:
            return False
        version = given.look()["apiVersion"]
        return version.value == "bud.dev/v1" if version else given.path.stem.lower().endswith(".bud")

    def read(self, given: Given, draft: Draft) -> None:
        root = draft.read(given.tree)
        if root["kind"].value == "Team":
            _add_team(draft, root)
        else:
            add_agent(draft, root)
        note_hosted(draft)


def _add_team(draft: Draft, root: Part) -> None:
    _, team = begin(draft, root)
    strategy, manager = field_of(root, "strategy"), field_of(root, "manager")
    listed = list(first(field_of(root, "members"), field_of(root, "agents")))
    if not listed:
        raise field_of(root, "members").refusal("is missing", "list the team's members")
    names = [_enlist(draft, member, team) for member in listed]
    team.put(names, "members")
    if strategy.value in MANAGED:
        known = {
            text: name
            for name, member in zip(names, listed, strict=True)
            for text in (name, member["id"].text(), member["agent"].text())
        }
        if (lead := known.get(manager.text()) if manager else names[-1]) is None:
            names.append(lead := _local(manager))
        manager.take(team.to("graph"))
        delegate(draft, team.data, lead)
    elif strategy.value in (None, "sequential"):
        team.put("pipeline", "pattern")
        draft.note("in the pipeline, each member after the first sees only what the one before it wrote")
    else:
        fix = "import its agents one by one, and give a team of them one of PACT's patterns"
        raise strategy.refusal(f"is none of `sequential`, `{'`, `'.join(MANAGED)}`, which PACT can run alike", fix)
    if strategy.value in ("sequential", "manager"):
        strategy.take(team.at)
    strategy.explain("it runs as `manager`")
    for key in ("shared", "state", "policy"):
        field_of(root, key).explain("the members share nothing, and each waits for its own approvals")
    mark_restrictions(root, root["spec"], field_of(root, "policy"), *listed, read=["policy"])


def _enlist(draft: Draft, member: Part, team: TargetMap) -> str:
    """Adds a member, and gives its name. One that is not written in place must be in the workspace already."""
    if member["inlineAgent"]:
        name = add_agent(draft, member["inlineAgent"])
    else:
        reference = member["agent"] if member.is_a(dict) else member
        name = _local(reference)
        reference.take(team.to("members"))
    for key, same in (("id", name), ("agent", f"bud:{name}")):
        if member[key].value == same:
            member[key].take(team.to("members"))
    for key in ("role", "prompt", "needs", "retry"):
        member[key].explain("a member works by its own instructions, in its turn, once")
    return name


def _local(reference: Part) -> str:
    return portable_name(needed(reference).removeprefix("bud:"))
