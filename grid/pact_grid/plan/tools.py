"""Finds what a strategy's tools offer, and decides which of them an eval may call live."""

import asyncio
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from pydantic import ValidationError

from pact.errors import Place, refusal, suggestion
from pact.harness.memory import memory_tools
from pact.harness.prompt import READ_SKILL
from pact.ir.environment import Environment
from pact.ir.host import BIND_IT
from pact.ir.strategy import Strategy, below
from pact.ir.strategy_builder import profiles_of
from pact.ir.tool import TOOL_NAME, Function, Recorded, Tool
from pact.loader import LoadedWorkspace
from pact.references import BadReference, load_reference, source_digest
from pact_grid.isolation.privacy import disable_telemetry, scrub
from pact_grid.plan.keys import KeyCheck
from pact_grid.plan.matrix import Candidate
from pact_grid.protocol.plan import BoundTool
from pact_grid.tools.environment import functions_of
from pact_grid.tools.kinds import live_tool_for
from pact_grid.tools.live_tool import ToolUnreachable
from pact_grid.tools.python import PythonTool

TOOL_RULES = 2
"""Part of the key of each trial that they bear on. Raise it when they would make another answer of the same calls."""

Offer = tuple[dict[str, Function], str | None]
"""The functions, and the digest of their code if they are Python."""


class ToolPlanner:
    """Binds each tool to its canned, recorded or live results."""

    def __init__(
        self, loaded: LoadedWorkspace, allowed: Collection[str], in_eval: bool, keys: KeyCheck | None = None
    ) -> None:
        """Outside an eval every tool that can be is called live, and nothing is canned."""
        self._loaded = loaded
        self._allowed = allowed
        self._in_eval = in_eval
        self._keys = keys or KeyCheck()
        self._start_timeout: float = loaded.profile.default("tool_start_timeout")
        profiles = profiles_of(loaded.workspace, loaded.profile_name)
        is_written = any(profile.tool_result_characters for _, built_in, profile in profiles if not built_in)
        self._cut = loaded.profile.tool_result_characters if is_written else None
        self._offers: dict[tuple[str, str], Offer] = {}
        self._stood_in: set[str] = set()

    def stand_ins(self) -> Iterator[str]:
        for name in sorted(self._stood_in):
            yield f"no host binds the tool `{name}`, so canned results stand in for it"

    def equip(self, candidate: Candidate, canned_in_cases: Collection[str]) -> tuple[Strategy, dict[str, BoundTool]]:
        """The strategy with its own and its members' functions filled in, and the cell's toolset."""
        toolset: dict[str, BoundTool] = {}

        def equipped(path: str, strategy: Strategy) -> Strategy:
            if (own := candidate.toolsets.get(path)) is None:
                return strategy
            functions, bound = self._bind(own.agent, own.offered, strategy.reaches_tools, canned_in_cases)
            at = ("agents", own.agent) if path else ("agents", own.agent, "variants", candidate.variant)
            if strategy.environment:
                self._add_methods(strategy.environment, functions, bound, self._loaded.tree.place_of(at))
            for name, text in own.descriptions.items():
                if name not in functions:
                    place = self._loaded.tree.place_of((*at, "tool_descriptions", name))
                    cause = f"`{path or candidate.variant}` describes `{name}`, and has no such tool"
                    raise refusal(place, cause, "unknown-tool", suggestion(name, functions))
                functions[name] = functions[name].model_copy(update={"description": text})
            place = self._loaded.tree.place_of(at)
            for name in (name for name, skill in strategy.skills.items() if skill.host and not skill.description):
                raise refusal(place, f"the skill `{name}` is a host's, and no host binds it", "unbound", BIND_IT)
            for name in functions.keys() & memory_tools(strategy.memory).keys():
                raise refusal(place, f"a tool and a memory both offer `{name}`", "bad-tool-name", "rename one")
            gated = tuple(name for name in functions if bound[name].tool.approval)
            for ref in strategy.escapes():
                entry, name = ref.partition("/")[0], ref.rpartition("/")[2]
                described, found = self._bind(own.agent, {entry: own.escapes[entry]}, False, canned_in_cases)
                if name not in found or bound.setdefault(name, found[name]).entry != entry:
                    fix = suggestion(ref, [f"{entry}/{each}" for each in found])
                    raise refusal(place, f"`{ref}` names no single function", "unknown-tool", fix)
                given = [each for node in strategy.loop.nodes.values() if node.ref == ref for each in node.arguments]
                for argument in (each for each in given if not takes(described[name], each)):
                    fix = suggestion(argument, arguments_of(described[name]))
                    raise refusal(place, f"`{ref}` does not take `{argument}`", "unknown-argument", fix)
                if found[name].tool.approval:
                    cause = f"`{ref}` needs approval, which only a call by the model asks for"
                    raise refusal(place, cause, "invalid-value", "put an `approval` node before it instead")
                recorded = self._in_eval and entry in self._loaded.workspace.recordings
                _require_results(name, found[name], recorded or name in canned_in_cases, place, self._keys)
            toolset.update({below(path, name): tool for name, tool in bound.items()})
            members = tuple(equipped(below(path, member.name), member) for member in strategy.members)
            filled = {"functions": functions, "gated": gated, "members": members}
            acts = bound or strategy.app or candidate.remote or strategy.loop.has("approval", "code")
            return strategy.model_copy(update=filled | ({"tool_rules": TOOL_RULES} if acts else {}))

        if len(refs := candidate.strategy.environments()) > 1:
            cause = f"`{candidate.agent}` and its members name the environments `{refs[0]}` and `{refs[1]}`"
            place = self._loaded.tree.place_of(("agents", candidate.agent))
            raise refusal(place, cause, "bad-environment", "a trial has one, so name the same in each")
        return equipped("", candidate.strategy), toolset

    def _add_methods(
        self, environment: Environment, functions: dict[str, Function], bound: dict[str, BoundTool], place: Place
    ) -> None:
        """An eval may always call them: they act on a state that is the trial's own."""
        methods, code = self._methods(environment.ref, place)
        for name in (name for name in environment.read_only if name not in methods):
            cause = f"`read_only` names `{name}`, which is no tool of `{environment.ref}`"
            raise refusal(place, cause, "unknown-tool", suggestion(name, methods))
        for name, function in methods.items():
            if name in functions or name == READ_SKILL or not TOOL_NAME.fullmatch(name):
                cause = f"the method's name `{name}` is another tool's, or is not 1 to 64 letters, digits or `_`"
                raise refusal(place, cause, "bad-tool-name", "rename it")
            # Its results follow from its code and the case, so its code's digest stands for a revision.
            tool = Tool(ref=environment.ref, read_only=name in environment.read_only, revision=code or "1")
            timeout = self._loaded.profile.default("tool_timeout")
            functions[name] = function
            bound[name] = BoundTool(
                entry=name, tool=tool, live=True, code=code, timeout=timeout, characters=self._cut, is_method=True
            )

    def _methods(self, ref: str, place: Place) -> Offer:
        if (key := ("", ref)) not in self._offers:
            disable_telemetry()
            try:
                kind = load_reference(self._loaded.root, ref)
                self._offers[key] = asyncio.run(functions_of(kind)), source_digest(kind, self._loaded.root)
            except (BadReference, ToolUnreachable) as error:
                cause = f"the environment `{ref}` cannot be used: {' '.join(scrub(str(error)).split())[:400]}"
                raise refusal(place, cause, "bad-environment", "mend the class, or its `ref`") from None
        return self._offers[key]

    def _bind(
        self, agent: str, tools: Mapping[str, Tool], runs_tools: bool, canned_in_cases: Collection[str]
    ) -> tuple[dict[str, Function], dict[str, BoundTool]]:
        functions: dict[str, Function] = {}
        bound: dict[str, BoundTool] = {}
        for entry, tool in tools.items():
            shared = self._loaded.workspace.tools.get(entry) is tool
            place = self._loaded.tree.place_of(("tools", entry) if shared else ("agents", agent, "tools", entry))
            recording = self._loaded.workspace.recordings.get(entry) if self._in_eval else None
            recording = None if entry in self._allowed else recording
            if tool.is_unbound:
                self._stand_in(entry, bool(tool.canned or recording or entry in canned_in_cases), place)
            as_recorded = recording.functions if recording and (tool.mcp or tool.is_unbound) else None
            offer, code = (as_recorded, None) if as_recorded is not None else self._offer(entry, tool, place)
            for name, function in offer.items():
                if name in functions or name == READ_SKILL or not TOOL_NAME.fullmatch(name):
                    cause = f"the tool's name `{name}` is taken, or is not 1 to 64 letters, digits, `_`, `.` or `-`"
                    raise refusal(place, cause, "bad-tool-name", "rename it, or leave it out with `only`")
                allowed = not self._in_eval or {entry, name} & set(self._allowed) or (tool.read_only and not recording)
                recorded = recording.functions.get(name, Recorded()).results if recording else ()
                functions[name] = Function(
                    description=function.description, parameters=function.parameters, strict=tool.strict
                )
                bound[name] = BoundTool(
                    entry=entry,
                    tool=tool if self._in_eval or not tool.is_live else tool.model_copy(update={"canned": None}),
                    live=tool.is_live and bool(allowed),
                    recorded=recorded,
                    code=code,
                    timeout=tool.timeout or self._loaded.profile.default("tool_timeout"),
                    start_timeout=self._start_timeout if tool.mcp else None,
                    characters=self._cut if tool.is_live else None,
                )
                if runs_tools:
                    _require_results(name, bound[name], bool(recording) or name in canned_in_cases, place, self._keys)
        return functions, bound

    def _stand_in(self, entry: str, has_results: bool, place: Place) -> None:
        may = self._in_eval and entry not in self._allowed
        if not (may and has_results):
            fix = f"{BIND_IT}; or give it results, in its `canned` or the cases' `tool_results`" if may else BIND_IT
            raise refusal(place, f"the tool `{entry}` is a host's, and no host binds it", "unbound", fix)
        self._stood_in.add(entry)

    def every_function(self) -> Iterator[tuple[str, Function]]:
        workspace = self._loaded.workspace
        variants = [each for agent in workspace.agents.values() for each in (agent, *agent.variants.values())]
        strategies = [*variants, *(m for each in variants for m in each.members or () if not isinstance(m, str))]
        for memory in (workspace.memory, *(each.memory for each in strategies)):
            for name, described in memory_tools(memory).items() if isinstance(memory, Mapping) else ():
                yield name, Function(parameters=described["parameters"])
        for ref in sorted({each.environment.ref for each in strategies if each.environment}):
            yield from self._methods(ref, Place("`environment`"))[0].items()
        for tools in (workspace.tools, *(each.tools for each in strategies)):
            for entry, tool in tools.items() if isinstance(tools, Mapping) else ():
                if (tool.mcp or tool.is_unbound) and entry in workspace.recordings:
                    yield from workspace.recordings[entry].functions.items()
                else:
                    yield from self._offer(entry, tool, Place(f"the tool `{entry}`"))[0].items()

    def _offer(self, entry: str, tool: Tool, place: Place) -> Offer:
        if not tool.is_live:
            return {entry: tool}, None
        if (key := (entry, tool.model_dump_json())) not in self._offers:
            try:
                self._offers[key] = asyncio.run(_ask(entry, tool, self._loaded.home_of(tool), self._start_timeout))
            except (ToolUnreachable, TimeoutError, ValidationError) as error:
                said = " ".join(scrub(str(error)).split())[:400] or "it did not list its tools"
                cause = f"the tool `{entry}` cannot be used: {said}"
                raise refusal(place, cause, "tool-unreachable", "try its command, URL or function by hand") from None
        return self._offers[key]


def arguments_of(function: Function) -> Collection[str]:
    return list((function.parameters or {}).get("properties", ()))


def takes(function: Function, argument: str) -> bool:
    """Whether the function takes that argument. One that lists no arguments may take any."""
    return not argument or not arguments_of(function) or argument in arguments_of(function)


async def _ask(entry: str, tool: Tool, root: Path, within: float) -> Offer:
    source = live_tool_for(entry, tool, root, within)
    try:
        functions = await asyncio.wait_for(source.functions(), within)
    finally:
        await source.close()
    return functions, source_digest(source.function, root) if isinstance(source, PythonTool) else None


def _require_results(name: str, bound: BoundTool, has_results: bool, place: Place, keys: KeyCheck) -> None:
    if bound.live:
        keys.require(f"the tool `{name}`", bound.tool.variables(), place)
    elif not has_results and not bound.tool.canned:
        fix = "give it results, in the cases' `tool_results` or its own `canned`"
        if bound.tool.is_live:
            fix += f"; or set `read_only: true`; or pass `--allow-tool {name}`"
        cause = f"an eval may not call the tool `{name}` live, and it has no canned result"
        raise refusal(place, cause, "live-tool", fix)
