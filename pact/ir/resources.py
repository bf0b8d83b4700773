"""What a strategy may have besides tools and skills, and the limits that it runs under."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from pact.errors import suggestion
from pact.ir.document import Document, Form, Prose, invalid
from pact.ir.expressions import Expression, parse_expression, parse_template
from pact.ir.graph import Formula, Template
from pact.ir.quantities import Count, Seconds, Size

RESOURCES = ("tools", "skills", "memory", "retrievers", "guardrails", "hooks")
"""All are scoped alike: a strategy has those that it writes or names, and no others."""

Point = Literal["input", "tool_call", "tool_result", "output"]


class TrialBudget(Document):
    """Limits on one trial of an agent, its members included. An answer that goes over one of them fails."""

    tokens: Count | None = None
    """The most tokens, input and output together. Calls under way still finish. With a model that reports no usage, the
    trial is an error."""
    time: Seconds | None = None
    """The most time in models, tools and code, along the longest path. Waits for a slot or a person do not count. A
    trial that runs out of it is never reused."""
    cost: Annotated[float, Field(gt=0)] | None = None
    """The most US dollars. With a model that has no price, the cell is `UNSUPPORTED`."""
    repeats: Count | None = None
    """How often a loop may go round with nothing changed before it is ended as a cycle, by default 8."""


class Sandbox(Document):
    """The limits that a model's code is held to, for one piece of it."""

    time: Seconds | None = None
    """How long the code may run before the model is told that it ran out. Without it, code that passes 60 s makes the
    trial an error."""
    memory: Size | None = None
    """How much memory the code may take before the model is told so. Without it, code that passes 1 GiB makes the trial
    an error."""
    characters: Count | None = None
    """How much of what the code prints the model sees. Without it, more than 10,000,000 characters make the trial an
    error."""


class Memory(Document):
    """Notes that last for one trial. The model gets the tools `NAME_write` and `NAME_read`."""

    index_file = "memory"

    description: Prose = ""
    """What the model is told that the notes are for."""
    notes: dict[str, str] = {}
    """The notes that every trial starts with, by key. Members that name the same memory share it."""


def passages_in(documents: Any, name: str = "") -> list[tuple[str, str]]:
    """Each paragraph, with the name of its document."""
    if isinstance(documents, str):
        paragraphs = re.split(r"\n\s*\n", re.sub(r"\r\n?", "\n", documents.removeprefix("\ufeff")))
        return [(name, text.strip()) for text in paragraphs if text.strip()]
    if isinstance(documents, list):
        return [passage for each in documents for passage in passages_in(each, name)]
    if not isinstance(documents, dict) or "$file" in documents:
        raise invalid(f"the document `{name or documents}` is not UTF-8 text", "save it so, or remove it")
    return [each for key in sorted(documents) for each in passages_in(documents[key], f"{name}/{key}".lstrip("/"))]


def _has_passages(documents: Any) -> Any:
    if isinstance(documents, str) and re.fullmatch(r"\S+(\.md|\.txt|/)", documents):
        fix = "remove this line, and put the files in a folder `documents/` beside `retriever.yaml`"
        raise invalid(f"this would be the words `{documents}`, and no file's text", fix)
    if not passages_in(documents):
        raise invalid("there is no text to search", "add some")
    return documents


class Retrieval(Document):
    """Defaults for retrievers: how much is searched for and shown."""

    top: Count | None = None
    """How many passages are shown to the model, by default 3."""
    query_words: Count | None = None
    """With `rank_by: words`, how many different words of the user's message are searched for. By default, all."""
    rank_by: Literal["words", "embedder"] | None = None
    """`words`, the default, is BM25. `embedder` is the cosine between vectors from `models.embedder`."""
    passage_characters: Count | None = None
    """A longer paragraph is cut into passages, after a sentence where that is enough. One that the embedder could not
    read whole is cut in any case."""


class Retriever(Retrieval):
    """Documents to search. The paragraphs that best match the user's message follow the instructions."""

    index_file = "retriever"

    documents: Annotated[Any, Form.PAYLOAD, AfterValidator(_has_passages)]
    """Text, a map of names to texts, or a folder of text files. Each paragraph is a passage."""


class _Interceptor(Document):
    """What guardrails and hooks share: the point at which they run, and their condition."""

    at: Point
    """Where it runs: on the user's `input`, a `tool_call`, a `tool_result`, or the agent's `output`."""
    when: Formula | None = None
    """The condition, as an expression. It may read `text`, at a tool also `tool` and `arguments`, and at the output
    also `input`, the user's last message."""
    ref: str | None = None
    """A declared tool to call with `text`. Expressions read what it gives as `result`. If it fails, the trial is an
    error."""
    arguments: dict[str, Formula] = {}
    """Expressions for the arguments that `ref` is called with, in place of `text`."""

    def expressions(self) -> list[Expression]:
        return [*map(parse_expression, (self.when or "true", *self.arguments.values()))]

    @model_validator(mode="after")
    def _reads_what_there_is(self) -> Self:
        known = ["text", "tool", "arguments"] if self.at.startswith("tool") else ["text"]
        known += ["input"] if self.at == "output" else []
        known += ["result"] if self.ref else []
        if self.arguments and not self.ref:
            raise invalid("`arguments` are for a `ref`", "name the tool that takes them, or remove them")
        if any("result" in parse_expression(each).names for each in self.arguments.values()):
            raise invalid("`arguments` come before the `result`", "read it elsewhere", "bad-expression")
        for name in sorted({name for each in self.expressions() for name in each.names}.difference(known)):
            raise invalid(f"there is no `{name}` to read here", suggestion(name, known), "bad-expression")
        return self


class Guardrail(_Interceptor):
    """Stops what `when` holds for. With a `ref`, that is called first, and by default its `result` decides."""

    index_file = "guardrail"

    say: Prose | None = None
    """The agent's answer instead, or what the model is told of a tool. Without it, a stopped answer fails."""

    @model_validator(mode="after")
    def _decides(self) -> Self:
        if not (self.when or self.ref):
            raise invalid("a guardrail needs `when` or `ref`", "say what it stops, like `when: text contains 'PIN'`")
        return self


class Hook(_Interceptor):
    """Rewrites or reports a text: where `when` holds, it calls `ref`, and puts `replace` in the text's place."""

    index_file = "hook"

    replace: Template | None = None
    """A template for the text to put in place of the original."""

    def expressions(self) -> list[Expression]:
        return [*super().expressions(), parse_template(self.replace or "")]

    @model_validator(mode="after")
    def _acts(self) -> Self:
        if self.replace is None and not self.ref:
            raise invalid("a hook needs `ref` or `replace`", "say what it does")
        if "result" in self.expressions()[0].names:
            raise invalid("a hook's `when` comes before its `result`", "read it in `replace`", "bad-expression")
        return self
