"""A program that runs an agent in one framework, and needs nothing of PACT."""

from collections.abc import Iterator

from pact.exchange.exporter import Runnable, Subject
from pact.harness.prompt import offered_tools
from pact_adapters.exporters.python.frameworks import FRAMEWORKS, framework_of, require_reachable
from pact_adapters.exporters.python.literals import docstring
from pact_adapters.exporters.python.losses import as_a_program, require_single_agent, settle
from pact_adapters.exporters.python.preface import files_left_behind, further_packages, preface, verdict
from pact_adapters.exporters.python.program import write_program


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
        lost = settle(subject, run.strategy, strategy)
        code = write_program(strategy, run, framework, native, subject.loaded)
        carries_calls = bool(offered_tools(strategy)) and "tools" not in run.emulated
        notes = [verdict(subject, run, adapter, lost), *_differences(run, framework, native, carries_calls)]
        notes += ["It answers one input, with no earlier turns.", *files_left_behind(subject, run)]
        subject.notes += notes
        remarks = [*notes, f"It goes without: {', '.join(lost)}."] if lost else notes
        packages = dict.fromkeys((*FRAMEWORKS[framework].packages, *further_packages(code)))
        return f"{docstring(preface(subject, run, adapter, packages, remarks))}\n\n{code}"


def _differences(run: Runnable, framework: str, native: bool, carries_calls: bool) -> Iterator[str]:
    """Notes on how the program differs from a run, in ways that belong to no field of the agent."""
    if canned := [name for name, (_, tool) in run.tools.items() if not tool.is_live and tool.canned]:
        yield f"These tools have no code, and give their canned results: {', '.join(canned)}."
    if carries_calls and (spelling := FRAMEWORKS[framework].spelling):
        yield f"The framework {spelling}. A run takes that out, since the API gives it no meaning."
    if carries_calls and native:
        yield (
            "Its agent class sees the model's replies as they are. A run first mends arguments that are not JSON and "
            "repeated ids, and takes out reasoning beside a tool call. At `max_steps`, the class still runs the last "
            "reply's tools."
        )
