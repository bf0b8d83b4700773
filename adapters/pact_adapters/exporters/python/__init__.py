"""A program that runs an agent in one framework, and needs nothing of PACT."""

from collections.abc import Iterator

from pact.exchange.exporter import Runnable, Subject
from pact.harness.adapter import NATIVE
from pact.plugins import load_plugin
from pact_adapters.exporters.python.carried_code import carried_code
from pact_adapters.exporters.python.frameworks import framework_of, packages_for
from pact_adapters.exporters.python.literals import docstring
from pact_adapters.exporters.python.losses import require_answer, require_strategy, settle
from pact_adapters.exporters.python.preface import files_left_behind, input_form, preface, verdict
from pact_adapters.exporters.python.program import write_program


class PythonExporter:
    """The format `python`: writes one file, whose docstring has the verdict and how to run it."""

    def export(self, subject: Subject) -> str:
        require_strategy(subject)
        framework = framework_of(adapter := subject.adapter or "reference")
        assert subject.runnable
        run = subject.runnable()
        require_answer(run.strategy, subject.name)
        lattice = load_plugin("adapters", adapter).lattice
        lacking = [each for each in run.strategy.features() if lattice.get(each, "unsupported") == "unsupported"]
        # To go without a guardrail would be worse than to go without the framework's own loop.
        used = adapter.removesuffix(NATIVE) if lacking else adapter
        lost = settle(subject, adapter, lacking)
        notes = [verdict(subject, run, used, lost), *_notes(subject, run), *files_left_behind(subject, run)]
        subject.notes += notes
        remarks = [*notes, f"It goes without: {', '.join(lost)}."] if lost else notes
        packages = *framework.packages, *packages_for(carried_code(run.runtime).libraries, run)
        io = subject.loaded.workspace.agents[subject.name].contract.io.model_dump(mode="json", include={"media"})
        code = write_program(run, framework, used, io, input_form(subject))
        return f"{docstring(preface(subject, run, used, packages, remarks))}\n\n{code}"


def _notes(subject: Subject, run: Runnable) -> Iterator[str]:
    """What to know before the first run."""
    strategies = [each for _, each in run.strategy.walk()]
    if canned := [name for name, (_, tool) in run.tools.items() if not tool.is_live and tool.canned]:
        yield f"These tools have no code, and give their canned results: {', '.join(canned)}."
    if any(each.gated or each.loop.has("approval") for each in strategies):
        yield "It asks for approval at the terminal, or of the function `approve`. With neither, it takes that as a no."
    if variables := run.strategy.all_variables():
        yield f"It needs a value for each of its variables: {', '.join(variables)}."
    if form := input_form(subject):
        yield f"Give it the whole message that the captured program sent, in the form {form!r} (the file's `FORM`)."
        yield "It refuses any other, since it was measured on no other."
    if run.strategy.environments():
        yield "Each conversation has an environment of its own, made of `state`. What it changes there is not saved."
    if examples := sum(map(len, run.plan.get("pools", {}).values())):
        yield f"It holds the {examples:,} examples that it picks from, so share it only where they may go."
