"""Writes an exported agent to disk."""

from pathlib import Path

from pact.edits import editing, replacing
from pact.exchange.loss import LossReport
from pact_grid.exchange.exporting import ExportedAgent


def save_export(exported: ExportedAgent, output: Path) -> LossReport:
    """Writes an export to `output`, with its further files and its loss report beside it, and gives that report.

    An export that has no text, since a loss was not allowed, writes nothing.
    """
    if exported.text is None:
        return exported.report
    loss_file = output.with_name(f"{output.name}.loss.json")
    report = exported.report.model_copy(update={"files": (output.name, *exported.files, loss_file.name)})
    with editing() as edit:
        for name, content in exported.files.items():
            # A file that is there is replaced only where `output` is too: both are an earlier export's.
            if output.exists() and (output.parent / name).is_file():
                with replacing(output.parent / name) as file:
                    file.write(content)
            else:
                edit.create(output.parent / name, content)
    with replacing(output) as file, replacing(loss_file) as losses:
        file.write(exported.text.encode())
        losses.write(report.text().encode())
    return report
