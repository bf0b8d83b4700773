"""What of an agent a program does, what it only mentions, and what it goes without."""

from collections.abc import Iterable, Sequence

from pact.errors import refusal
from pact.evals.cases import CASE_TOOLS, MEDIA, TURNS, USER_SCRIPT, case_from
from pact.exchange.exporter import Subject
from pact.exchange.source import Part
from pact.ir.document import is_extension
from pact.ir.strategy import Strategy, built_in_graph

_DOCSTRING = "/__doc__"
_MAPPED = {
    "instructions": "/SYSTEM",
    "examples": "/EXAMPLES",
    "model": "/MODEL",
    "skills": "/SYSTEM",
    "tool_descriptions": "/TOOLS",
    "choices": "/CHOICES",
    "max_steps": "/answer",
    **dict.fromkeys(("description", "namespace", "version", "owner"), _DOCSTRING),
}
_TOOL_MAPPED = ("description", "parameters", "mcp", "http", "ref", "command", "timeout")
_FOR_RUNS = ("canned", "read_only", "idempotent", "revision", "host")
_OF_A_WHOLE_RUN = ("concurrency", "requests_per_minute", "tokens_per_minute")
_NOT_DONE = {
    "memory": "the program keeps no notes, and offers no tool for them",
    "retrievers": "the program looks nothing up",
    "guardrails": "the program stops nothing",
    "hooks": "the program runs no hook",
}
_NO_POLICY = "the program holds no tool call against a policy"
_NOT_STREAMED = "the program does not stream: it prints the answer when that is whole"


def require_single_agent(subject: Subject) -> None:
    for field, what in (("members", "a team"), ("remote", "a remote agent"), ("app", "an app")):
        if subject.agent[field]:
            cause = f"`{subject.name}` is {what}, and a program stands for one model with its tools"
            raise refusal("--to python", cause, "cannot-export", "export an agent or a variant that has a strategy")


def as_a_program(strategy: Strategy, name: str) -> Strategy:
    """The strategy, less what no program does. `settle` reports that."""
    if strategy.functions and strategy.loop == built_in_graph("direct"):
        cause = f"`{name}` offers tools under the loop `direct`, which runs none, so it has no answer to print"
        raise refusal("--to python", cause, "cannot-export", "give it `loop: react`, or remove the tools")
    if strategy.picking or any(example.tool_calls for example in strategy.examples):
        cause = f"`{name}` has examples that are picked for each input or that call tools, and a program shows neither"
        raise refusal("--to python", cause, "cannot-export", "export a variant whose examples are written out as text")
    loop = built_in_graph("react" if strategy.functions or strategy.runs_tools else "direct")
    settings = strategy.settings.model_copy(update={"stream": None})
    not_done: dict[str, object] = {field: {} for field in _NOT_DONE} | {"variables": (), "environment": None}
    return strategy.model_copy(update={"loop": loop, "settings": settings, **not_done})


def settle(subject: Subject, planned: Strategy, program: Strategy, unsent: Sequence[str]) -> list[str]:
    """Marks each field of the agent as mapped, preserved or lost. Gives the paths of the lost ones.

    `unsent` is what a run did for the model's server, and the program cannot.
    """
    agent, root = subject.agent, subject.root
    for field, to in _MAPPED.items():
        agent[field].take(to)
    subject.model(agent).take("/MODEL")
    if unsent:
        agent["model"].lose(f"this framework cannot do for it what a run does ({'; '.join(unsent)}); name another")
    _mention(subject.model(agent)["limits"][name] for name in _OF_A_WHOLE_RUN)
    _mention(agent[field] for field in ("variants", "volume", "learned"))
    agent["environment"].lose("the program has no state to make it of, and offers none of its methods")
    for field, reason in _NOT_DONE.items():
        agent[field].lose(reason)
    loops = [agent["loop"], agent["graph"], agent["pattern"], agent["vars"], root["loops"]]
    profiles = [profile for _, profile in root["profiles"].items()]
    loops += [each["tool_loop" if agent["tools"] or agent["memory"] else "loop"] for each in profiles]
    for part in loops:
        if planned.loop == program.loop:
            part.take("/answer")
        else:
            part.lose(f"the program runs the loop `{'react' if program.runs_tools else 'direct'}`")
    for level in (agent, *profiles):
        _settle_limits(level, planned)
    for profile in profiles:
        profile["max_steps"].take("/answer")
        profile["output_retries"].take("/answer")
        profile["tool_timeout"].take("/RUNNERS")
        profile["tool_result_characters"].take("/shown")
        _mention(part for key, part in profile.items() if not is_extension(key) and not _has_fate(part))
    _settle_contract(agent["contract"])
    _settle_suites(subject)
    for _, tool in agent["tools"].items():
        _settle_tool(tool)
    for key, part in root["policies"].items():
        if key == "redact":
            _mention([part])
        else:
            part.lose(_NO_POLICY)
    return [fate.path for fate in root.source.listed("lost")]


def _settle_suites(subject: Subject) -> None:
    """Marks suites with conversations, files or tools of their own as lost, since a program takes one text."""
    for suite in subject.agent["contract"]["evals"]:
        written = subject.loaded.cases[suite.value].as_written() if suite.value in subject.loaded.cases else ()
        for case in map(case_from, written):
            if len(case.fields.get(TURNS, ())) > 1 or USER_SCRIPT in case.fields:
                suite.lose("it has conversations, and the program answers one input with no earlier turns")
                break
            if case.fields.get(MEDIA):
                suite.lose("it has files, and the program takes only text")
                break
            if CASE_TOOLS in case.fields:
                suite.lose("its cases offer tools of their own, and the program has only the agent's")
                break


def _settle_limits(level: Part, planned: Strategy) -> None:
    for name, part in level["settings"].items():
        if name == "stream" and part.value and planned.settings.stream:
            part.lose(_NOT_STREAMED)
        elif not is_extension(name):
            part.take("/SETTINGS")
    for name, part in level["budget"].items():
        if name == "repeats":
            part.take("/answer")
        elif not is_extension(name):
            part.lose("the program counts no tokens, time or cost")


def _settle_contract(contract: Part) -> None:
    _mention(contract[field] for field in ("evals", "capabilities", "hardware", "platform"))
    for name, part in contract["slo"].items():
        if name in ("ttft", "tpot") and part.value:
            part.lose(_NOT_STREAMED)
        else:
            _mention([part])
    contract["policy"].lose(_NO_POLICY)
    contract["io"]["output"].take("/checked")
    _mention([contract["io"]["input"]])
    contract["io"]["media"].lose("the program takes only text")


def _settle_tool(tool: Part) -> None:
    if tool["host"].value:
        tool.lose("it is a host's: the program calls it as this host binds it, and needs that host's files")
        return
    is_live = any(tool[field] for field in ("mcp", "http", "ref", "command"))
    if not is_live and not tool["canned"]:
        tool.lose("it has no code and no canned result, so the model is told that each call failed")
        return
    for field in _TOOL_MAPPED if is_live else (*_TOOL_MAPPED, "canned"):
        tool[field].take("/TOOLS" if field in ("description", "parameters") else "/RUNNERS")
    _mention(tool[field] for field in _FOR_RUNS if not _has_fate(tool[field]))
    tool["returns"].lose("the program does not check a tool's result")
    if tool["approval"].value:
        tool["approval"].lose("the program cannot wait: it asks at the terminal, and without one refuses the call")
    else:
        tool["approval"].take("/RUNNERS")


def _mention(parts: Iterable[Part]) -> None:
    for part in parts:
        part.settle("preserved", _DOCSTRING, "it serves evals, and changes nothing that the program does")


def _has_fate(part: Part) -> bool:
    return any(keys[: len(part.keys)] == part.keys for keys in part.source.fates)
