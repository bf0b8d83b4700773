"""Teams become agents, and every strategy's graph is held against what the strategy has."""

from collections.abc import Iterator, Mapping

from pact.errors import Diagnostic, suggestion
from pact.ir.agent import BASE, SingleAgent, Variant, name_of
from pact.ir.expressions import ExpressionError, parse_template, require_pattern
from pact.ir.graph import SELF
from pact.ir.learning import TRAIN, NearestExamples
from pact.ir.profile import Profile
from pact.ir.strategy import built_in_names
from pact.ir.strategy_builder import graph_of, in_scope, members_of, variant_of
from pact.ir.workspace import Workspace
from pact.loader.nodes import SourceNode
from pact.loader.validation import FieldPath
from pact.loader.yaml_nodes import duplicate
from pact.secrets.keys import is_key

MOST_MEMBERS = 500
MOST_DEPTH = 50


def with_teams_moved(tree: SourceNode, diagnostics: list[Diagnostic]) -> SourceNode:
    """Moves `teams` into `agents`. `agents/NAME/` may hold a team's further variants, as `pact optimize` writes."""
    teams = tree.child("teams")
    if teams is None or not isinstance(teams.value, dict):
        return tree
    written = tree.child("agents") or SourceNode({}, teams.place)
    if not isinstance(written.value, dict | None):
        return tree
    agents = SourceNode(dict(written.value or {}), written.place)
    for name, team in teams.value.items():
        if (other := agents.value.get(name)) is not None:
            more = other.child("variants") if isinstance(other.value, dict) and len(other.value) == 1 else None
            own = team.child("variants") or SourceNode({}, team.place)
            maps = more and all(isinstance(each.value, dict) for each in (team, own, more))
            if not (more and maps) or own.value.keys() & more.value.keys():
                diagnostics.append(duplicate(name, other.place, team.place))
                continue
            team = SourceNode(team.value | {"variants": SourceNode(own.value | more.value, own.place)}, team.place)
        agents.value[name] = team
    others = {key: node for key, node in tree.value.items() if key != "teams"}
    return SourceNode(others | {"agents": agents}, tree.place)


def team_faults(workspace: Workspace, profile: Profile, tree: SourceNode) -> list[Diagnostic]:
    """The faults of teams and graphs. Every name in the workspace must be known to point at something."""
    faults = list(_too_large(workspace)) or [
        fault
        for name, agent in workspace.agents.items()
        for variant in (BASE, *agent.variants)
        for fault in _unfit(workspace, name, variant, profile)
    ]
    return [Diagnostic(tree.place_of(path), *rest) for path, *rest in faults]


_Fault = tuple[FieldPath, str, str, str]


def _named(variant: Variant) -> list[str]:
    return [member for member in (variant.team, *(variant.members or ())) if isinstance(member, str)]


def _too_large(workspace: Workspace) -> Iterator[_Fault]:
    for name, agent in workspace.agents.items():
        for variant in (agent, *agent.variants.values()):
            pending, count = [(member,) for member in _named(variant)], len(variant.members or ())
            while pending:
                chain: tuple[str, ...] = pending.pop()
                member = workspace.agents[chain[-1]]
                if chain[-1] in chain[:-1]:
                    circle = " → ".join(chain[chain.index(chain[-1]) :])
                    cause = f"a team holds itself: {circle}"
                    yield ("agents", chain[-1], "members"), cause, "team-cycle", "take it out"
                    return
                if (count := count + len(member.members or ())) > MOST_MEMBERS or len(chain) > MOST_DEPTH:
                    cause = f"a team may have {MOST_MEMBERS} members in all, {MOST_DEPTH} deep"
                    yield ("agents", name), cause, "too-large", "make it smaller"
                    return
                pending += [(*chain, each) for each in _named(member)]  # type: ignore[misc]


def _unfit(workspace: Workspace, agent: str, name: str, profile: Profile) -> Iterator[_Fault]:
    written = workspace.agents[agent] if name == BASE else workspace.agents[agent].variants[name]
    at: FieldPath = ("agents", agent) if name == BASE else ("agents", agent, "variants", name)
    for header, value in (written.remote.headers or {} if written.remote else {}).items():
        if is_key(value, header, "headers"):
            fix = f"put it in a variable, and write `api_key_env: NAME` and `api_key_header: {header}`"
            yield (*at, "remote", "headers", header), f"the header `{header}` seems to hold a key", "secret", fix
    variant = variant_of(workspace, agent, name)
    graph = graph_of(workspace, variant, profile)
    members = (((*at, "members", n), each, each) for n, each in enumerate(written.members or ()))
    for path, own, whole in ((at, written, variant), *members):
        if (
            not isinstance(own, str)
            and own.shortlist
            and not isinstance(getattr(whole, "examples", None), NearestExamples)
        ):
            cause, fix = "`shortlist` needs examples that are picked", "add `examples: {from: train, nearest: 8}`"
            yield (*path, "shortlist"), cause, "invalid-value", fix
        if not isinstance(whole, str) and _escalates_to_itself(whole):
            cause = "`escalate` has no `to`, and would hand on to the model that has just answered"
            yield (*path, "escalate"), cause, "missing-field", "name a model in `to`, or set `examples.answer`"
    if written.members and not graph.has_members:
        yield (*at, "members"), "nothing gives the members any work", "no-pattern", "add a `pattern`, like `supervisor`"
    elif written.members and not graph.has_lead:
        inline = [member for member in written.members if not isinstance(member, str)]
        used = graph.has("ref") or variant.guardrails or variant.hooks
        for field in ("examples", "escalate", "tools", "skills", "memory", "retrievers"):
            named = {each for member in inline for each in getattr(member, field) or () if isinstance(each, str)}
            if (own := getattr(written, field)) and named.isdisjoint(map(str, own)) and not (field == "tools" and used):
                cause = f"this team has no lead, so its own `{field}` would reach no model"
                yield (*at, field), cause, "invalid-value", "give that to a member"
    for number, member in enumerate(written.members or ()):
        if not isinstance(member, str):
            yield from _graph_faults(workspace, agent, member, (*at, "members", number), profile)
    for member in _named(written):
        if workspace.agents[member].remote or workspace.agents[member].app:
            cause = f"`{member}` is a remote agent or an app, which cannot be a member"
            yield (*at, "members"), cause, "invalid-value", "declare it as a tool instead"
    yield from _graph_faults(workspace, agent, variant, at, profile)
    if written.member_edits:
        yield from _edit_faults(workspace, agent, variant, (*at, "member_edits"))


def _edit_faults(workspace: Workspace, agent: str, team: Variant, at: FieldPath) -> Iterator[_Fault]:
    members = dict(zip(map(name_of, team.members or ()), members_of(workspace, agent, team), strict=True))
    loops = {*built_in_names("loops"), *workspace.loops}
    for name, edit in (team.member_edits or {}).items():
        if name not in members:
            yield (*at, name), f"there is no member `{name}`", "unknown-member", suggestion(name, members)
            continue
        if isinstance(edit.loop, str) and edit.loop not in loops:
            yield (*at, name, "loop"), f"unknown loop `{edit.loop}`", "unknown-loop", suggestion(edit.loop, loops)
        if edit.escalate or (isinstance(edit.examples, NearestExamples) and edit.examples.source != TRAIN):
            cause = "a member's edit can name no further model, and no file of examples"
            yield (*at, name), cause, "invalid-value", "write that in the member itself"
        yield from _edit_faults(workspace, *members[name], (*at, name, "members"))


def _escalates_to_itself(variant: SingleAgent) -> bool:
    by_example = isinstance(variant.examples, NearestExamples) and variant.examples.answer
    return bool(variant.escalate and variant.escalate[0].to is None and not by_example)


def _graph_faults(
    workspace: Workspace, agent: str, variant: SingleAgent, at: FieldPath, profile: Profile
) -> Iterator[_Fault]:
    graph = graph_of(workspace, variant, profile)
    members = [name_of(member) for member in getattr(variant, "members", None) or ()]
    if len(members) < (least := max(graph.least_members, int(graph.has_members))):
        cause = f"its graph needs at least {least} of `members`, and it has {len(members)}"
        yield (*at, "members"), cause, "missing-field", "list them, each by name or with its own `name`"
        return
    for name, value in (variant.vars or {}).items():
        if name not in graph.vars:
            yield (*at, "vars", name), f"its loop has no var `{name}`", "unknown-var", suggestion(name, graph.vars)
        elif (first := graph.vars[name]) is not None and _kind(first) is not _kind(value):
            yield (*at, "vars", name), f"`{name}` cannot be `{value!r}`", "wrong-type", f"write it like `{first!r}`"
    values = graph.vars | (variant.vars or {})
    for name in sorted({name for each in graph.expressions() for name in each.reads.patterns} & values.keys()):
        try:
            require_pattern(values[name] or "")
        except ExpressionError as error:
            yield (*at, "vars", name), str(error), "bad-expression", "put a backslash before a sign that is itself"
    tools = {*in_scope(workspace, agent, "tools"), *(variant.tools if isinstance(variant.tools, Mapping) else ())}
    for node in graph.nodes.values():
        # Only here is it known which loop a profile gives to a strategy that names none.
        if node.ref and (entry := node.ref.partition("/")[0]) not in tools:
            yield at, f"its loop calls the unknown tool `{entry}`", "unknown-tool", suggestion(entry, tools)
        if node.agent and not parse_template(node.agent).names and node.agent not in (SELF, *members):
            cause = f"its graph names the member `{node.agent}`, which it does not have"
            yield (*at, "members"), cause, "unknown-member", suggestion(node.agent, [*members, SELF])


def _kind(value: object) -> type:
    return float if type(value) is int else type(value)
