"""What of an agent a program does, what it only mentions, and what it goes without.

- Instructions, variables, examples, skills, settings, `choices`, `contract.io.output` → the same requests, checks and
  corrections.
- Loops, graphs, teams, memory, retrievers, guardrails, hooks, approvals, budgets, policies on tool calls → the same.
- Nearest examples, shortlists, answers by example, cascades → the same. The file holds the examples that it picks from.
- `ref`, `http`, `command` and `mcp` tools, and an environment → called live, with the same checks and the same words
  for a failure.
- A captured step's `user` template → the docstring shows it, and an input that does not fit it is refused.
- A tool with only `canned` results → those results.
- The server's quirks, tools by prompt, opaque parts → the same. It starts with the quirks of the catalogue, and of the
  locked run or else this variant's latest run on that model, and adapts to others by itself.
- Evals, SLOs, hardware, other variants, a model's limits a minute, `policies.redact`, a live tool's `canned` results →
  `preserved`: they change nothing that it does.
- An SLO on `ttft` or `tpot` → lost: it gives an answer only when that is whole.
- A host's tool, a tool with no code and no canned result, `x-` fields → lost.
- A suite whose cases have tools of their own, or files that the adapter cannot carry → lost.
- A remote agent, an app, tools under `direct`, what no host binds, or what a run would mark `UNSUPPORTED` on that model
  → refused.

What is lost needs `--allow-loss`.
"""

from collections.abc import Iterable, Iterator, Sequence

from pact.errors import refusal
from pact.exchange.exporter import Subject
from pact.exchange.source import Part
from pact.harness.adapter import NATIVE
from pact.ir.agent import Variant
from pact.ir.document import is_extension
from pact.ir.media import kind_of
from pact.ir.strategy import Strategy, built_in_graph
from pact.plugins import load_plugin

_DOCSTRING, _STRATEGIES, _TOOLSETS, _BINDINGS = "/__doc__", "/PLAN/strategies", "/PLAN/toolsets", "/PLAN/bindings"
_ABOUT = ("namespace", "version", "owner")
_BY_FIELD = ("settings", "budget", "tools", "members")
"""Those in which a part may have another fate than the rest."""
_OF_A_STRATEGY = ("loop", "tool_loop", "max_steps", "output_retries", "retrieval", "sandbox")
_OF_TOOLS = ("tool_timeout", "tool_start_timeout", "tool_result_characters")
_OF_A_WHOLE_RUN = ("requests_per_minute", "tokens_per_minute")


def require_strategy(subject: Subject) -> None:
    for field, what in (("remote", "a remote agent"), ("app", "an app")):
        if subject.agent[field]:
            cause = f"`{subject.name}` is {what}, whose prompts and loop are in its own code"
            raise refusal("--to python", cause, "cannot-export", "export an agent or a variant that has a strategy")


def require_answer(strategy: Strategy, name: str) -> None:
    if strategy.functions and strategy.loop == built_in_graph("direct"):
        cause = f"`{name}` offers tools under the loop `direct`, which runs none, so it has no answer to print"
        raise refusal("--to python", cause, "cannot-export", "give it `loop: react`, or remove the tools")


def settle(subject: Subject, adapter: str, lacking: Sequence[str]) -> list[str]:
    """Marks each field as mapped, preserved or lost, and gives the paths of the lost ones.

    A program holds the plan that a run makes of the agent, so all of a strategy is mapped. `lacking` are the features
    that the adapter's own loop cannot carry.
    """
    agent, root = subject.agent, subject.root
    agent["step"]["user"].take("/FORM")
    for each in root["agents"].children():
        _settle_strategy(each)
        _settle_contract(each["contract"], each.keys == agent.keys)
        _take((each[field] for field in _ABOUT), _DOCSTRING)
        _mention(each[field] for field in ("variants", "volume", "learned"))
        _mention(_fields(each["step"], *(["user"] if each.keys == agent.keys else [])))
    for model in root["models"]["catalog"].children():
        model.take(_BINDINGS)
        _mention(model["limits"][name] for name in _OF_A_WHOLE_RUN)
    root["loops"].take(_STRATEGIES)
    for profile in root["profiles"].children():
        _mention(_fields(profile, "settings", "budget"))
        _take([*_fields(profile["settings"]), *_fields(profile["budget"])], _STRATEGIES)
        _take((profile[field] for field in _OF_A_STRATEGY), _STRATEGIES)
        _take((profile[field] for field in _OF_TOOLS), _TOOLSETS)
    _take(_fields(root["policies"], "redact"), _STRATEGIES)
    _mention([root["policies"]["redact"]])
    _settle_inputs(subject, adapter)
    if lacking:
        cause = f"`{adapter}` cannot carry {', '.join(lacking)}"
        agent["model"].lose(f"{cause}, so the program calls it through `{adapter.removesuffix(NATIVE)}`")
    return [fate.path for fate in root.source.listed("lost")]


def _settle_strategy(strategy: Part) -> None:
    _take((strategy[field] for field in ("name", *Variant.model_fields) if field not in _BY_FIELD), _STRATEGIES)
    _take([*_fields(strategy["settings"]), *_fields(strategy["budget"])], _STRATEGIES)
    for tool in strategy["tools"].children():
        _settle_tool(tool)
    for member in strategy["members"]:
        if member.is_a(dict):
            _settle_strategy(member)
        else:
            member.take(_STRATEGIES)


def _settle_tool(tool: Part) -> None:
    is_live = any(tool[field] for field in ("mcp", "http", "ref", "command"))
    if tool["host"].value:
        tool.lose("it is a host's: the program calls it as this host binds it, and needs that host's files")
    elif not is_live and not tool["canned"]:
        tool.lose("it has no code and no canned result, so the model is told that each call failed")
    else:
        _take(_fields(tool), _TOOLSETS)
        _mention([tool["revision"], tool["canned"]] if is_live else [])


def _settle_contract(contract: Part, is_own: bool) -> None:
    """A member's SLOs are of its own evals."""
    _mention(_fields(contract, "policy", "io", "slo"))
    _mention([*_fields(contract["slo"]), contract["io"]["input"]])
    for part in (contract["slo"][name] for name in ("ttft", "tpot") if is_own and contract["slo"][name].value):
        part.lose("the program gives an answer only when that is whole")
    _take([contract["policy"], contract["io"]["output"]], _STRATEGIES)
    contract["io"]["media"].take("/IO")


def _settle_inputs(subject: Subject, adapter: str) -> None:
    """Marks the suites whose cases could not be put to the program."""
    lattice = load_plugin("adapters", adapter).lattice
    for suite in subject.agent["contract"]["evals"]:
        if (cases := subject.loaded.cases.get(suite.value)) is None:
            continue
        for kind in map(kind_of, cases.media):
            if lattice.get(kind, "unsupported") == "unsupported":
                suite.lose(f"it has files, and `{adapter}` cannot carry `{kind}`")
        if cases.own_tools:
            suite.lose("its cases offer tools of their own, and the program has only the agent's")


def _fields(part: Part, *but: str) -> Iterator[Part]:
    """Less `x-` fields, which nothing acts on."""
    return (child for name, child in part.items() if not is_extension(name) and name not in but)


def _take(parts: Iterable[Part], to: str) -> None:
    for part in parts:
        part.take(to)


def _mention(parts: Iterable[Part]) -> None:
    for part in parts:
        part.settle("preserved", _DOCSTRING, "it serves evals, and changes nothing that the program does")
