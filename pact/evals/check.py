"""The seam to checks. A check is a document of its parameters, under the entry point group `pact.checks`.

An entry point `family` that is a function serves the names `family:Name`: it takes `Name` and gives the
check's class, or raises `UnknownCheck`.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, get_args

from pydantic import Discriminator, Field, Tag

from pact.errors import suggestion
from pact.evals.cases import Case
from pact.evals.judge import Judge
from pact.harness.events import Answer, reduced
from pact.ir.dimensions import Dimension
from pact.ir.document import Document, Names
from pact.ir.quantities import Share
from pact.ir.suite import CheckUse
from pact.plugins import load_plugin, plugin_fault, plugin_names, require_method

NEGATION = "not_"
_Bars = Annotated[
    Annotated[Share, Tag("one")] | Annotated[dict[str, Share], Tag("by field")],
    Discriminator(lambda written: "by field" if isinstance(written, dict) else "one"),
]

ColumnKind = Literal["text", "list", "json", "file", "files", "data"]
"""How a cell is read: as it is; as a list (a lone value is a list of one); as JSON; or as the path of a
file from the workspace's folder, which becomes a `data:` URL; or as a list of maps, where each `file` does; or as
`data`, which is JSON or the path of a JSON or YAML file."""


CauseKind = Literal["no_call", "wrong_tool", "wrong_argument", "surplus_call", "malformed", "wrong_order"]


class Cause(NamedTuple):
    """One thing that was wrong with an answer's tool calls, in a form that a report can count."""

    kind: CauseKind
    tool: str | None = None
    """The tool that was expected; for a surplus call, the one that was called."""
    argument: str | None = None


class Mark(NamedTuple):
    """What a check gives one answer: a score from 0 to 1, and the reason for it."""

    score: float
    reason: str = ""
    """Why it fell short, in words that a person or an optimiser can act on."""
    passed: bool | None = None
    """By default, whether the score is above 0 and at least the check's `threshold`."""
    moot: bool = False
    """The answer lacks what the check looks at, so the check's negation fails as well."""
    causes: tuple[Cause, ...] = ()
    """What was wrong with its tool calls. They count only where it does not pass."""
    fields: tuple[bool, ...] = ()
    """Whether each of the check's `marked_fields` is right."""


class Objection(NamedTuple):
    """Why a check cannot grade a case, and how to fix that."""

    cause: str
    fix: str


class NoMark(Exception):
    """What a check raises where it cannot tell whether an answer is right. Its argument says why, and what to do.

    The trial is then an error, unless the answer fails on another count.
    """


class UnknownCheck(Exception):
    """No check has the given name. Its arguments are the cause and the fix."""


@dataclass(frozen=True, slots=True)
class CheckResult:
    """A check's final result for one trial, with its threshold and negation applied."""

    metric: str
    passed: bool
    score: float
    reason: str
    dimension: str | None = None
    causes: tuple[Cause, ...] = ()
    fields: str = ""
    """`1` or `0` for each of the check's `marked_fields`."""
    passed_over: int = 0
    """How many of the suite's earlier checks of this metric gave no mark."""

    def __reduce__(self) -> tuple[Any, ...]:
        return reduced(self)


class Check(Document):
    """Grades an answer without calling a model. Subclass it, declare parameters as fields, and define `mark`."""

    version: ClassVar[int | str] = 1
    """Change it when the same answer could get another mark, so that recorded answers are regraded."""
    slow: ClassVar[bool] = False
    """Whether `mark` can take long, so that it must run in a thread while other trials go on."""

    metric: str
    """The check's name. `not_` before it negates a check that has no judge."""
    threshold: Share = 1
    """The least score, from 0 to 1, at which one answer passes."""
    dimension: Dimension | None = None
    """What the check is evidence of, for `weighted_score`."""
    # These two change no mark, so they are part of no digest. A subclass may have its own parameters of these names.
    id: Annotated[str, Field(pattern=r"\S")] | None = Field(None, exclude=True)
    """What reports call the check. By default its metric, or a `json_field`'s path, with a number where names
    repeat."""
    min_score: _Bars | None = Field(None, exclude=True)
    """The share of cases that must pass this check, or the cell fails. On `json_fields` it may be a map from fields to
    shares."""

    @property
    def own_id(self) -> str | None:
        """Its `id`, unless a subclass has declared that anew."""
        return self.id if self._inherits("id") else None

    @property
    def bar(self) -> float | dict[str, float] | None:
        """Its `min_score`, unless a subclass has declared that anew."""
        return self.min_score if self._inherits("min_score") else None

    def _inherits(self, name: str) -> bool:
        return bool(getattr(type(self).model_fields.get(name), "exclude", False))

    def default_id(self) -> str:
        """What reports call it where it has no `id`."""
        return self.metric

    def marked_fields(self) -> Sequence[str]:
        """The ids of the parts of an answer that it marks one by one, in each `Mark`'s `fields`."""
        return ()

    def columns(self) -> Mapping[str, ColumnKind]:
        """The further columns that it reads from `case.fields`. An empty or absent cell gives no field."""
        return {}

    def objection(self, case: Case) -> Objection | None:
        """Why this check could not fail, or could not pass, on `case`.

        An objection to a case that reports score refuses the suite as it loads. A search leaves other such cases out.
        """
        return None

    def reads_tool_calls(self) -> bool:
        """Whether it grades tool calls. If so, it cannot grade a remote agent. Only such checks can grade an app."""
        return False

    def reads_passages(self) -> bool:
        """Whether it needs passages: from the agent's retriever, or else each case's `retrieval_context`."""
        return False

    def named_tools(self) -> Collection[str]:
        """The tools that its parameters name. Each must be some agent's."""
        return ()

    def prepare(self, root: Path) -> Any:
        """Loads what it needs from the workspace's folder. Gives JSON that changes when that does."""
        return None

    def needs_isolation(self, case: Case) -> bool:
        """Whether `mark` could hang or end its process, and so gets another. By default, if it is a plug-in's."""
        return not type(self).__module__.startswith("pact.")

    def time_limit(self) -> float:
        """The seconds after which an isolated `mark` is given up, and the trial is an error."""
        return 10 if type(self).__module__.startswith("pact.") else 60

    def mark(self, case: Case, answer: Answer) -> Mark:
        """Grades one answer. An exception makes the trial an error, and never a failure."""
        raise NotImplementedError


class JudgedCheck(Check):
    """Grades an answer by asking a judge model. Subclass it, and define `ask`.

    It is asked only about a case that has passed every other check so far, unless it has a score of its own.
    """

    version: ClassVar[int | str] = 2

    threshold: Share = 0.5
    """The least score, from 0 to 1, at which one answer passes."""
    judge: Names = ()
    """The model that judges, by default `models.judge`. Of several, more than half must pass the answer."""

    @property
    def is_scored_alone(self) -> bool:
        """Whether it has an id or a bar. It is then asked about every answer, as for a `dimension`."""
        return bool(self.own_id or self.bar)

    def judges_text(self) -> bool:
        """Whether it grades the answer's text, which then must say something."""
        return True

    async def ask(self, case: Case, answer: Answer, judge: Judge) -> Mark:
        raise NotImplementedError


def check_class(metric: str) -> type[Check]:
    """The class of the check that `metric` names. Raises `UnknownCheck`."""
    name = metric.removeprefix(NEGATION)
    family, colon, member = name.partition(":")
    if family not in (known := plugin_names("checks")):
        fix = suggestion(metric, [*known, *(NEGATION + each for each in known)] if metric.startswith("not") else known)
        raise UnknownCheck(f"unknown check `{metric}`", fix)
    plugin = load_plugin("checks", family)
    if isinstance(plugin, type) and colon:
        raise UnknownCheck(f"unknown check `{metric}`", f"write `{{metric: {family}, …}}` with its parameters")
    found: type[Check] = plugin if isinstance(plugin, type) else plugin(member)
    if not (isinstance(found, type) and issubclass(found, Check)):
        raise plugin_fault("checks", family, "it is not a check", "subclass `pact.evals.check.Check`")
    seam, method = (JudgedCheck, "ask") if issubclass(found, JudgedCheck) else (Check, "mark")
    require_method("checks", family, found, seam, method)
    if name != metric and issubclass(found, JudgedCheck):
        raise UnknownCheck(f"`{name}` is judged, and cannot be negated", "say the opposite in its criteria")
    return found


def build_check(use: CheckUse) -> Check:
    check = check_class(use.metric).model_validate(use.data())
    columns, kinds = check.columns(), get_args(ColumnKind)
    if not isinstance(columns, Mapping) or any(kind not in kinds for kind in columns.values()):
        fix = f"return a dict from each column's name to one of {', '.join(map(repr, kinds))}"
        raise plugin_fault("checks", entry_point_name(use.metric), f"`columns` returned {columns!r}", fix)
    return check


def entry_point_name(metric: str) -> str:
    return metric.removeprefix(NEGATION).partition(":")[0]


def quoted(text: str, limit: int = 200) -> str:
    return f'"{text[:limit]}…"' if len(text) > limit else f'"{text}"'
