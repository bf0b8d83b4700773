"""The benchmarks' tasks for Inspect AI, which runs this file in its own environment."""

from inspect_ai import Task, task
from inspect_ai.dataset import FieldSpec, csv_dataset, json_dataset
from inspect_ai.scorer import match
from inspect_ai.solver import generate, system_message


@task  # type: ignore[untyped-decorator]
def echo(cases: str, instructions: str) -> Task:
    return Task(
        dataset=csv_dataset(cases, FieldSpec(input="input", target="expected")),
        solver=[system_message(instructions), generate()],
        scorer=match("exact"),
    )


@task  # type: ignore[untyped-decorator]
def chats(cases: str) -> Task:
    """Each case's `input` is a list of messages."""
    return Task(dataset=json_dataset(cases), solver=generate(), scorer=match("exact"))
