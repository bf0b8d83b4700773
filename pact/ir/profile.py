"""Profiles hold defaults. The built-in one is `profile.yaml`, beside this file, and `tiers.yaml` has those to add."""

from collections.abc import Sequence
from functools import cache, reduce
from importlib.resources import files
from typing import Annotated, Any, TypeVar

import yaml
from pydantic import Field, PrivateAttr

from pact.ir.dimensions import DimensionWeights
from pact.ir.document import Document
from pact.ir.model import Limits, Serving
from pact.ir.quantities import Count, Seconds, Share
from pact.ir.resources import Retrieval, Sandbox, TrialBudget
from pact.ir.settings import Settings
from pact.ir.suite import SuiteSettings

D = TypeVar("D", bound=Document)
_Retries = Annotated[int, Field(ge=0, le=20)]


class SearchLimits(Document):
    """What bounds `pact optimize` and `pact resolve`."""

    budget: Count | None = None
    """The most model calls of a campaign where `--budget` is not given, by default 1,000."""
    margin: Share | None = None
    """The least gain in score that is worth adopting where `--margin` is not given, by default 0.05."""
    retain: Annotated[float, Field(gt=0, le=2)] | None = None
    """The share of the baseline's score that `pact resolve` must keep where `--retain` is not given, by default
    0.95."""
    examples: Count | None = None
    """The most examples that a candidate may show, by default 96."""
    nearest: tuple[Count, ...] | None = None
    """The numbers of nearest examples that `auto` tries in turn, by default 8, 3 and 16. With `[]` it needs no
    embedder."""
    slots: Count | None = None
    """The number of nearest examples by which `auto` tries to fill slots, by default 128."""
    left_out: Count | None = None
    """The most training cases that are left out in turn to compare ways of answering by example, by default 2,000."""
    generations: Count | None = None
    """The most generations that the optimiser `examples` runs, by default 50."""
    choices: Count | None = None
    """The most labels that `auto` holds a model to, by default 100."""
    draws: Count | None = None
    """How many candidates the optimiser `random` draws, by default 1,000."""
    dspy_demos: Count | None = None
    """The most examples that DSPy may put in a prompt, by default 16."""
    dspy_taught: Count | None = None
    """How many training cases DSPy's teacher tries, by default 64. Its examples are drawn from those."""
    dspy_trials: Count | None = None
    """The most trials of DSPy's search, by default 60."""
    prompt_tokens: Count | None = None
    """The most tokens in a prompt for the reflector, by default 6,000."""
    rewritten_tokens: Count | None = None
    """The most tokens of a text that is rewritten, by default 500. A longer one is only added to, since its rewrite
    would be cut off."""
    assumed_context: Count | None = None
    """The context length of a model whose own is not known, by default 8,192."""


_BY_KEY = (Settings, SuiteSettings, Limits, Serving, TrialBudget, Sandbox, Retrieval, SearchLimits, DimensionWeights)


class Profile(Document):
    """Defaults and limits, for whatever an agent, a suite or a model does not set itself."""

    index_file = "profile"

    loop: str | None = None
    """The loop of an agent that has no tools, by default `direct`."""
    tool_loop: str | None = None
    """The loop of an agent that has tools, by default `react`."""
    max_steps: Count | None = None
    """The most nodes of its loop that an agent may pass for one answer, by default 25."""
    budget: TrialBudget = Field(default_factory=TrialBudget)
    """Defaults for each agent's `budget`."""
    sandbox: Sandbox = Field(default_factory=Sandbox)
    """Limits on the code that a model writes."""
    retrieval: Retrieval = Field(default_factory=Retrieval)
    """Defaults for each retriever."""
    output_retries: _Retries | None = None
    """How often the model is asked again for an answer that keeps `contract.io`, by default twice."""
    judge_settings: Settings = Field(default_factory=Settings)
    """How judges decode: by default at a temperature of 0, with at most 1,024 tokens."""
    judge_retries: _Retries | None = None
    """How often a judge is asked again after a reply that cannot be read, by default twice. After one that was cut off,
    its `max_tokens` is doubled."""
    reflector_settings: Settings = Field(default_factory=Settings)
    """How the model that proposes rewrites decodes: by default at a temperature of 0, with at most 1,024 tokens."""
    user_settings: Settings = Field(default_factory=Settings)
    """How a simulated user decodes: by default at a temperature of 0, with at most 1,024 tokens."""
    user_turns: Count | None = None
    """The most messages that a simulated user sends in one trial, by default 20. The trial is then graded as it stands
    and flagged `max-turns`. A FAIL that rests on the default limit is `UNDECIDED`."""
    slo_concurrency: Count | None = None
    """How many trials are in flight while an SLO's times are measured, by default 1."""
    tool_timeout: Seconds | None = None
    """How long one call of a tool may take, by default 60 s."""
    tool_start_timeout: Seconds | None = None
    """How long an MCP server may take to start and list its tools, by default 60 s."""
    tool_result_characters: Count | None = None
    """How much of a live result the model sees. By default nothing is cut, and a result of over 10,000,000 characters
    makes the trial an error."""
    app_timeout: Seconds | None = None
    """How long an app may take for one turn, by default 600 s."""
    app_processes: Count | None = None
    """How many processes of an app may run at once beside one worker, by default 8."""
    settings: Settings = Field(default_factory=Settings)
    """Defaults for each agent's `settings`. The only built-in one is a temperature of 0."""
    suite: SuiteSettings = Field(default_factory=SuiteSettings)
    """Defaults for each suite."""
    dimension_weights: DimensionWeights = Field(default_factory=DimensionWeights)
    """How much each dimension counts in `weighted_score`."""
    limits: Limits = Field(default_factory=Limits)
    """Limits for every model that is called over the network."""
    local_limits: Limits = Field(default_factory=Limits)
    """Limits for each engine that PACT starts on CPUs."""
    gpu_limits: Limits = Field(default_factory=Limits)
    """Limits for each engine that PACT starts on GPUs."""
    serving: Serving = Field(default_factory=Serving)
    """Defaults for the models that PACT serves."""
    search: SearchLimits = Field(default_factory=SearchLimits)
    """Limits on `pact optimize` and `pact resolve`."""
    _from_user: frozenset[str] = PrivateAttr(frozenset())

    def overlaid(self, other: "Profile", by_user: bool) -> "Profile":
        """This profile with `other` over it. It keeps track of which values the user wrote."""
        groups = ((group, value) for group, value in other.written().items() if isinstance(value, Document))
        fields = {f"{group}.{name}" for group, value in groups for name in value.written()}
        fields |= other.written().keys()
        result = overlay(self, other)
        result._from_user = self._from_user | fields if by_user else self._from_user - fields
        return result

    def is_built_in(self, field: str) -> bool:
        """Whether a field, such as `max_steps` or `serving.context`, has a value that the user did not write."""
        return field not in self._from_user and value_at(self, field.split(".")) is not None

    def default_temperatures(self, group: str) -> tuple[float, ...]:
        """The temperature of a group of settings, such as `judge_settings`, unless it has none or the user's."""
        return (getattr(self, group).temperature,) if self.is_built_in(f"{group}.temperature") else ()

    def default(self, field: str) -> Any:
        """The value of a field that must have one, such as `search.budget`: `null` stands for the built-in one."""
        value = value_at(self, field.split("."))
        return value_at(built_in_profile(), field.split(".")) if value is None else value


def value_at(document: Document, path: Sequence[str]) -> Any:
    return reduce(getattr, path, document)


@cache
def built_in_profile() -> Profile:
    return Profile.model_validate(yaml.load((files("pact.ir") / "profile.yaml").read_bytes(), yaml.CSafeLoader))


@cache
def built_in_tiers() -> dict[str, Profile]:
    written = yaml.load((files("pact.ir") / "tiers.yaml").read_bytes(), yaml.CSafeLoader)
    return {name: Profile.model_validate(tier) for name, tier in written.items()}


def overlay(base: D, *overrides: Document | None) -> D:
    """`base`, with each of its fields that an override gives replaced; maps of defaults merge by key."""
    known = type(base).model_fields
    for override in filter(None, overrides):
        fields = {name: value for name, value in override.written().items() if name in known}
        for name, value in fields.items():
            if isinstance(below := getattr(base, name), _BY_KEY):
                fields[name] = overlay(below, value)
        base = base.model_copy(update=fields)
    return base
