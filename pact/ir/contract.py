"""What must be true of an agent, whatever its strategy."""

import math
import re
from fnmatch import fnmatch
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema, model_validator

from pact.ir.document import Document, Names, invalid, shorthand
from pact.ir.json_schema import Schema, choices_of, with_null_types
from pact.ir.policy import Policy
from pact.ir.predicates import PredicateError, parse_predicate
from pact.ir.quantities import GIB, Amounts, Durations, read_size

HARDWARE_CLASSES = {"embedded-s": 4 * GIB, "embedded-m": 16 * GIB, "embedded-l": 64 * GIB}
"""The most that model and runtime may hold at peak, inclusive."""


def _hardware_limit(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if value in HARDWARE_CLASSES:
        return HARDWARE_CLASSES[value]
    try:
        return read_size(value)
    except ValueError:
        classes = ", ".join(f"`{name}`" for name in HARDWARE_CLASSES)
        raise invalid(f"`{value}` is neither a hardware class nor a size", f"use {classes} or `6GiB`") from None


HardwareLimit = Annotated[
    int,
    Field(gt=0, lt=2**53),
    BeforeValidator(_hardware_limit),
    WithJsonSchema({"type": ["string", "integer"], "examples": [*HARDWARE_CLASSES, "6GiB"]}),
]


def _predicate(source: str) -> str:
    try:
        parse_predicate(source)
    except PredicateError as error:
        raise invalid(error.args[0], error.args[1], "bad-predicate") from None
    return " ".join(source.split()) if "\n" in source else source


def _all_of(value: Any) -> Any:
    if isinstance(value, list) and all(isinstance(each, str) for each in value):
        return " && ".join(f"({_predicate(each)})" if "||" in each else _predicate(each) for each in value)
    return value


def _platform(name: str) -> str:
    system, _, machine = name.lower().replace("/", "-").partition("-")
    if system not in ("linux", "darwin", "windows") or not re.fullmatch(r"\w+", machine):
        raise invalid(f"`{name}` is no platform", "write it like `linux-aarch64`, `linux-x86_64` or `darwin-arm64`")
    same = {"aarch64": "arm64"} if system == "darwin" else {"arm64": "aarch64"}
    return f"{system}-{(same | {'amd64': 'x86_64'}).get(machine, machine)}"


_Predicate = Annotated[
    str,
    AfterValidator(_predicate),
    BeforeValidator(_all_of),
    WithJsonSchema({"type": ["string", "array"], "items": {"type": "string"}, "examples": ["context >= 16k"]}),
]


class Slo(Document):
    """Limits on a statistic over a cell's trials. `p95` says that 95% of them keep the limit."""

    ttft: Durations = {}
    """Limits on the time to the first token of a trial's first call, such as `{p50: 300ms, p99: 1s}`. A statistic is
    `mean`, `worst` or a percentile."""
    tpot: Durations = {}
    """Limits on the time for each further token."""
    e2e: Durations = {}
    """Limits on the time in a trial's model calls, live tool calls and code. Waits in PACT's queue do not count."""
    throughput: Amounts = {}
    """The least output tokens for each second that a trial spends in model calls."""
    cost: Amounts = {}
    """Limits on the US dollars for one trial, at the catalogue's price."""
    concurrency: Annotated[int, Field(gt=0, le=100_000)] | None = None
    """How many trials are in flight while time is measured, by default 1."""

    @property
    def is_timed(self) -> bool:
        return bool(self.ttft or self.tpot or self.e2e or self.throughput)

    def limits(self) -> list[tuple[str, str, float]]:
        """Each figure, statistic and limit."""
        figures = ("ttft", "tpot", "e2e", "throughput", "cost")
        return [(figure, name, limit) for figure in figures for name, limit in getattr(self, figure).items()]


class Io(Document):
    """The form of an agent's input and answer. A bare list stands for `output`."""

    model_config = {"json_schema_extra": {"type": ["object", "array"], "additionalProperties": False}}
    list_field = "output"

    input: Schema | None = None
    """A schema that every case's input must keep. `pact check` refuses a case that breaks it."""
    media: Names = ()
    """The content types that may come with an input, such as `image/*`. By default, any."""
    output: Annotated[tuple[str, ...], Field(min_length=1)] | Schema | None = None
    """The allowed answers, or a JSON Schema. An answer that still breaks it after `output_retries` fails. Letter case
    and quotes around an allowed answer, and a Markdown fence around JSON, are forgiven."""
    _bare_list = shorthand("output", list)

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        answers = self.output if isinstance(self.output, tuple) else ()
        if len({text.strip().casefold() for text in answers} - {""}) < len(answers):
            raise invalid("an allowed answer is empty, or listed twice", "list each once")
        return self

    def takes(self, content_type: str) -> bool:
        return not self.media or any(
            fnmatch(content_type, each) or content_type.startswith(f"{each}/") for each in self.media
        )

    def output_schema(self) -> dict[str, Any] | None:
        schema = {"enum": list(self.output)} if isinstance(self.output, tuple) else self.output
        if not schema:
            return schema
        return {"type": "string"} | schema if choices_of(schema) else with_null_types(schema, inside_only=True)


class Contract(Document):
    """What an agent must achieve, whatever its variant and model: its suites, answer format, speed and limits."""

    evals: Names = ()
    """The suites that the agent must pass."""
    capabilities: _Predicate | None = None
    """What the model must satisfy, such as `MMLU > 60 && context >= 16k`. Of a list, every entry must hold."""
    io: Io = Field(default_factory=Io)
    """The form of the input and of the answer."""
    slo: Slo = Field(default_factory=Slo)
    """Limits on time and cost. A cell that misses one fails."""
    policy: Policy = Field(default_factory=Policy)
    """Rules for its tool calls, besides the workspace's `policies`. A team's hold for its members too."""
    hardware: HardwareLimit | None = None
    """The most memory that model and runtime may hold at peak: `embedded-s` (4 GiB), `embedded-m` (16 GiB),
    `embedded-l` (64 GiB), or a size such as `6GiB`."""
    platform: Annotated[str, AfterValidator(_platform)] | None = None
    """Where `hardware` and the SLO's times must hold, such as `linux-aarch64`. Another host's figure is an estimate."""

    @property
    def context(self) -> int | None:
        """The least context that `capabilities` demands."""
        least = parse_predicate(self.capabilities).least("context") if self.capabilities else None
        return math.ceil(least) if least and least > 0 else None
