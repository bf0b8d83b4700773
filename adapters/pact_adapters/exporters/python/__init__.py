"""A program that runs an agent in one framework, and needs nothing of PACT."""

from collections.abc import Iterator

from pact.exchange.exporter import Runnable, Subject
from pact.harness.adaptations import ADAPTATIONS
from pact.harness.prompt import offered_tools
from pact.harness.respelling import plain_names
from pact_adapters.exporters.python.frameworks import FRAMEWORKS, framework_of, require_reachable
from pact_adapters.exporters.python.literals import docstring
from pact_adapters.exporters.python.losses import as_a_program, require_single_agent, settle
from pact_adapters.exporters.python.preface import files_left_behind, further_packages, preface, verdict
from pact_adapters.exporters.python.program import wire_quirks, write_program


class PythonExporter:
    """The format `python`: writes one file, whose docstring has the verdict and how to run it."""

    def export(self, subject: Subject) -> str:
        require_single_agent(subject)
        adapter = subject.adapter or "reference"
        framework, native = framework_of(adapter)
        assert subject.runnable
        run = subject.runnable()
        require_reachable(framework, run.server.name)
        strategy = as_a_program(run.strategy, subject.name)
        carries_calls = bool(offered_tools(strategy)) and "tools" not in run.emulated
        unsent = [] if FRAMEWORKS[framework].takes_http_client else _needs_of_the_wire(run)
        if carries_calls and not FRAMEWORKS[framework].takes_any_tool_name:
            unsent += (f"the tool `{name}` called by that name" for name in plain_names(offered_tools(strategy)))
        lost = settle(subject, run.strategy, strategy, unsent)
        code = write_program(strategy, run, framework, native, subject.loaded)
        notes = [verdict(subject, run, adapter, lost), *_differences(run, framework, native, carries_calls)]
        notes += ["It answers one input, with no earlier turns.", *files_left_behind(subject, run)]
        subject.notes += notes
        remarks = [*notes, f"It goes without: {', '.join(lost)}."] if lost else notes
        packages = dict.fromkeys((*FRAMEWORKS[framework].packages, *further_packages(code)))
        return f"{docstring(preface(subject, run, adapter, packages, remarks))}\n\n{code}"


def _needs_of_the_wire(run: Runnable) -> list[str]:
    """What the tap did to a run's requests after the framework."""
    adaptations = [ADAPTATIONS[quirk].note for quirk in wire_quirks(run)]
    return [*adaptations, "the model's reasoning or signatures sent back"] if run.has_opaque_parts else adaptations


def _differences(run: Runnable, framework: str, native: bool, carries_calls: bool) -> Iterator[str]:
    """Notes on how the program differs from a run, in ways that belong to no field of the agent."""
    if canned := [name for name, (_, tool) in run.tools.items() if not tool.is_live and tool.canned]:
        yield f"These tools have no code, and give their canned results: {', '.join(canned)}."
    if carries_calls and (spelling := FRAMEWORKS[framework].spelling):
        yield f"The framework {spelling}. A run takes that out, since the API gives it no meaning."
    if carries_calls and not FRAMEWORKS[framework].takes_http_client:
        yield "It sends no reasoning or signature back with a tool call, which a run does and some servers demand."
    if carries_calls and native:
        yield (
            "Its agent class sees the model's text and arguments as they are. A run first mends arguments that are "
            "not JSON, and takes out reasoning in the text beside a tool call. At `max_steps`, the class still runs "
            "the last reply's tools."
        )
