"""A suite: cases, the checks that grade them, and the bar to reach."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Literal

from pydantic import Field, GetCoreSchemaHandler, GetJsonSchemaHandler, field_validator
from pydantic_core import CoreSchema, core_schema

from pact.errors import Place
from pact.ir.dimensions import Dimension
from pact.ir.document import Document, Prose, invalid, shorthand
from pact.ir.quantities import Share

Row = tuple[Place, dict[str, Any]]
AnswerForm = Literal["label", "text", "index_from_0", "index_from_1"]


class Rows:
    """The rows of a table with their places. They are streamed, so a large table is never held."""

    def __init__(self, *sources: Iterable[Row]) -> None:
        self._sources = sources

    def __iter__(self) -> Iterator[Row]:
        for source in self._sources:
            yield from source

    @classmethod
    def _validate(cls, value: Any) -> "Rows":
        if isinstance(value, cls):
            return value
        if isinstance(value, list) and all(isinstance(row, dict) for row in value):
            return cls([(Place("cases", number), row) for number, row in enumerate(value, 1)])
        raise invalid(
            "this must be a list of rows",
            "list them here, or remove this field and save the table under the field's name, such as `cases.csv`",
        )

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_plain_validator_function(cls._validate)

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: CoreSchema, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        return {"type": "array", "items": {"type": "object"}}


class CheckUse(Document):
    """A check by name, with its parameters beside it."""

    model_config = {"json_schema_extra": {"type": ["object", "string"], "additionalProperties": True}}
    open_ended = True

    metric: str
    """The check's name, such as `equals`. `not_` before it negates a check that has no judge."""
    threshold: Share | None = None
    """The least score that passes, for a check that scores between 0 and 1."""
    dimension: Dimension | None = None
    """What the check is evidence of, for `weighted_score`."""
    _bare_name = shorthand("metric", str)


class Columns(Document):
    """Where the parts of a case are: each a column, a path like `a.b[0]`, or a template like `{{ a }}: {{ b }}`."""

    model_config = {"json_schema_extra": {"additionalProperties": {"type": ["string", "null"]}}}
    open_ended = True

    input: Prose = "input"
    """Where the input is. A path may also be like `turns[-1].text`, or `answers[*].text` for a list. A column whose
    name holds the dot wins over a path."""
    expected: Prose | None = "expected"
    """Where the right answer is. `null`, here as for any part, says that the column of that name means something
    else."""
    id: Prose | None = "id"
    """Where the case's id is. Without one, the id is the input's digest and occurrence, so a new row changes no
    other."""
    split: Prose | None = "split"
    """Where the split is: `train`, `validation` or `test`. If any case has one, all must, and only `test` is scored."""
    choices: str | tuple[str, ...] | None = "choices"
    """For multiple choice: the column that lists the choices, or a column for each. The list may be of texts, of
    `{label, text}`, or a map from labels to texts or from texts to scores. Scored choices are shown in a fixed order of
    their own, because files tend to list the right one first."""
    answer_as: AnswerForm | None = None
    """How `expected` names a choice. By default, in the one way that fits all of a file's answers."""
    header: Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    """The names of the columns, for CSV or TSV that has no header."""
    quotes: bool | None = None
    """Whether double quotes in CSV or TSV enclose values. By default they do, unless that may merge rows of TSV."""
    rows_at: str | None = None
    """The key or path of the rows in a JSON object. By default, its only list that has inputs."""
    sheet: str | None = None
    """The workbook's sheet. By default, the only visible one that has any of the columns."""
    encoding: str | None = None
    """The encoding of a text table that is not UTF-8 and has no byte-order mark, such as `cp1252`."""

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str | None) -> str | None:
        try:
            "a".encode(encoding or "utf-8")
        except (LookupError, ValueError):
            raise invalid(f"`{encoding}` is no encoding", "write it like `cp1252` or `shift_jis`") from None
        return encoding

    def parts(self, further: Iterable[str] = ()) -> dict[str, str]:
        """Each part's column, less those switched off with `null`. `further` are other parts that a case may have."""
        written = {"input": self.input, "expected": self.expected, "id": self.id, "split": self.split}
        written["choices"] = "choices" if isinstance(self.choices, tuple) else self.choices
        others = {part: (self.model_extra or {}).get(part, part) for part in further if part not in written}
        return {part: str(column) for part, column in (written | others).items() if column is not None}

    def choice_columns(self) -> tuple[str, ...]:
        """The column of each choice, where the suite lists them."""
        return self.choices if isinstance(self.choices, tuple) else ()


class SuiteSettings(Document):
    """How a suite is graded: its checks, the score to reach, and its repeats."""

    min_score: Share | None = None
    """The share of cases that a cell must pass, by default all."""
    confidence: Annotated[Share, Field(gt=0.5, lt=1)] | None = None
    """Stop a cell once its verdict is this sure, and give no verdict that is less sure."""
    repeats: Annotated[int, Field(gt=0, le=1000)] | None = None
    """How often each case is answered: by default once, and at most 1,000 times."""
    checks: Annotated[tuple[CheckUse, ...], Field(min_length=1)] | None = None
    """The checks that an answer must all pass, by default `equals`."""


class Suite(SuiteSettings):
    """An eval suite: its cases, the checks that grade the answers, and the score to reach."""

    index_file = "suite"
    annex = "splits"

    description: Prose | None = None
    """What the suite tests."""
    caveat: Prose | None = None
    """What its verdicts do not show. Plans, reports, `pact diff`, the lock and `pact verify` repeat it."""
    columns: Annotated[Columns, Field(exclude=True)] = Field(default_factory=Columns)
    """Where a table keeps each part of a case, and how the file is read."""
    cases: Annotated[Rows, Field(exclude=True)]
    """The cases: a list, or a table beside the suite's file, such as `cases.csv`. At most 2,000,000."""
    splits: Annotated[Rows | None, Field(exclude=True)] = None
    """Written by `pact optimize`: each `case`, by the digest of its input, and the `split` that it is locked to."""
