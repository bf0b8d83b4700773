"""A program's docstring: what it is, what is known of it, and how to run it."""

import shlex
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from importlib.metadata import PackageNotFoundError, version

from pact.exchange.exporter import Runnable, Subject
from pact.loader.code_files import files_run_by
from pact.steps.matching import pieces_of
from pact_adapters.exporters.python.literals import WIDTH


def verdict(subject: Subject, run: Runnable, adapter: str, lost: Sequence[str]) -> str:
    lock = subject.binding
    if not lock:
        return "It has no verdict: it was not exported from a binding in pact.lock."
    if run.stale:
        return "It has no verdict: the agent has changed since pact.lock was written."
    if not lock["verdict"]:
        return "It has no verdict: it was locked without evals."
    suites = "; ".join(
        f"{suite['suite']} {suite['score']:.1%} of {suite['cases']:,}, where {suite['min_score'] * 100:g}% is needed"
        for suite in lock["suites"]
        if suite["score"] is not None
    )
    given = f"{lock['verdict']}, {'proven' if lock['proven'] else 'not proven'}, in the run {lock['run']} ({suites})."
    if lost:
        return f"It has no verdict, since it goes without parts of the agent. The whole agent had: {given}"
    if lock["adapter"] != adapter:
        return f"It has no verdict through {adapter}. Through {lock['adapter']} the agent had: {given}"
    if lock["agent"] != subject.name:
        return f"It is a step of the program `{lock['agent']}`, whose verdict with this binding is: {given}"
    return f"Verdict: {given}"


def input_form(subject: Subject) -> str | None:
    """A captured step's template of the user's message, if that has fixed text."""
    step = subject.loaded.workspace.agents[subject.name].step
    return step.user if step and any(pieces_of(step.user)[0]) else None


def preface(subject: Subject, run: Runnable, adapter: str, packages: Iterable[str], remarks: Iterable[str]) -> str:
    agent = subject.agent
    model = run.plan["cells"][0]["model"]
    facts = [f"{field} {agent[field].value}" for field in ("namespace", "version", "owner") if agent[field]]
    blocks = [
        _prose(f"The agent {subject.name}: its variant {subject.variant}, on {model}, through {adapter}."),
        _prose(agent["description"].value or "", f"({', '.join(facts)})" if facts else ""),
        *map(_prose, remarks),
    ]
    for name, server in run.servers.items():
        which = f"For {name}:" if len(run.servers) > 1 and server.about else ""
        blocks += [_prose(which, *server.about), "\n".join(map(_command, server.commands))]
    given = "the input, in the form above" if input_form(subject) else "the input"
    install = _command(["pip", "install", *(shlex.quote(_pinned(package)) for package in packages)])
    blocks += ["To run this, with Python 3.11 or later:", f'{install}\n    python THIS_FILE "{given}"']
    blocks.append(_prose(*_environment(run)))
    return "\n\n".join(filter(None, blocks))


def _environment(run: Runnable) -> Iterator[str]:
    yield "With no argument it reads standard input. With `--conversation FILE` first, it goes on from earlier turns."
    yield "Other code can `await answer(text)`, or hold a conversation with `talk = chat()` and `talk.answer(text)`."
    for name, server in run.servers.items():
        if server.url.startswith("http"):
            yield f"AGENT_BASE_URL{server.suffix} and AGENT_MODEL{server.suffix} replace the URL and name of {name}."
    keys = [server.api_key_env for server in run.servers.values()]
    keys += [name for _, tool in run.tools.values() for name in tool.variables()]
    if any(keys):
        yield f"It needs {', '.join(dict.fromkeys(filter(None, keys)))} in its environment."


def files_left_behind(subject: Subject, run: Runnable) -> Iterator[str]:
    """A sentence on the workspace's files that the program's tools run, if there are any."""
    tools, root = {name: tool.data() for name, (_, tool) in run.tools.items()}, subject.loaded.root
    if files := files_run_by({"tools": tools}, root):
        names = ", ".join(dict.fromkeys(file.relative_to(root).as_posix() for file in files))
        yield f"Its tools need {names}, and whatever those use, in the current folder or in AGENT_FOLDER."


def _pinned(package: str) -> str:
    """At the release that is installed here, unless it names its own."""
    if "=" in package:
        return package
    try:
        return f"{package}=={version(package.partition('[')[0])}"
    except PackageNotFoundError:
        return package


def _prose(*sentences: str) -> str:
    """A wrapped paragraph. It is never indented, so that no name can pass for a command."""
    return textwrap.fill(
        " ".join(" ".join(sentences).split()), WIDTH - 4, break_on_hyphens=False, break_long_words=False
    )


def _command(words: Sequence[str]) -> str:
    lines = [f"    {words[0]}"]
    for word in words[1:]:
        if len(lines[-1]) + len(word) > WIDTH - 4:
            lines[-1:] = [f"{lines[-1]} \\", "     "]
        lines[-1] += f" {word}"
    return "\n".join(lines)
