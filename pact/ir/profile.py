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
    """The most model calls of a campaign. `--budget`, `--margin` and `--retain` override the fields so named."""
    margin: Share | None = None
    retain: Annotated[float, Field(gt=0, le=2)] | None = None
    examples: Count | None = None
    """The most examples that a candidate may show."""
    nearest: tuple[Count, ...] | None = None
    """The numbers of nearest examples that `auto` tries, the most promising first. With none, it needs no embedder."""
    left_out: Count | None = None
    """The most training cases that are left out in turn, to compare ways of answering by example."""
    generations: Count | None = None
    """The most generations the optimiser `examples` runs."""
    choices: Count | None = None
    """The most labels that `auto` holds a model to."""
    draws: Count | None = None
    """How many candidates the optimiser `random` draws."""
    dspy_demos: Count | None = None
    dspy_taught: Count | None = None
    """Train cases that DSPy's teacher tries, and so that demos are drawn from."""
    dspy_trials: Count | None = None
    prompt_tokens: Count | None = None
    """The longest prompt for the reflector."""
    rewritten_tokens: Count | None = None
    """The longest text that is rewritten. A longer one is only added to, since its rewrite would be cut off."""
    assumed_context: Count | None = None
    """The context length of a model whose own is not known."""


_BY_KEY = (Settings, SuiteSettings, Limits, Serving, TrialBudget, Sandbox, Retrieval, SearchLimits, DimensionWeights)


class Profile(Document):
    """Defaults and limits, for whatever an agent, a suite or a model does not set itself."""

    index_file = "profile"

    loop: str | None = None
    tool_loop: str | None = None
    """The loop of an agent that has tools."""
    max_steps: Count | None = None
    budget: TrialBudget = Field(default_factory=TrialBudget)
    sandbox: Sandbox = Field(default_factory=Sandbox)
    retrieval: Retrieval = Field(default_factory=Retrieval)
    output_retries: _Retries | None = None
    """How often the model is asked again for an answer that keeps `contract.io`."""
    judge_settings: Settings = Field(default_factory=Settings)
    judge_retries: _Retries | None = None
    """How often a judge is asked again after a reply that is cut off or cannot be read."""
    reflector_settings: Settings = Field(default_factory=Settings)
    user_settings: Settings = Field(default_factory=Settings)
    user_turns: Count | None = None
    """The most messages that a simulated user sends in one trial."""
    slo_concurrency: Count | None = None
    tool_timeout: Seconds | None = None
    tool_start_timeout: Seconds | None = None
    """How long a server may take to start and list its tools."""
    tool_result_characters: Count | None = None
    """How much of a live result the model sees. A result over the built-in figure is not cut, but an error."""
    app_timeout: Seconds | None = None
    app_processes: Count | None = None
    settings: Settings = Field(default_factory=Settings)
    suite: SuiteSettings = Field(default_factory=SuiteSettings)
    dimension_weights: DimensionWeights = Field(default_factory=DimensionWeights)
    limits: Limits = Field(default_factory=Limits)
    """For every model that is called over the network."""
    local_limits: Limits = Field(default_factory=Limits)
    """For each engine that we start on CPUs."""
    gpu_limits: Limits = Field(default_factory=Limits)
    """For each engine that we start on GPUs."""
    serving: Serving = Field(default_factory=Serving)
    search: SearchLimits = Field(default_factory=SearchLimits)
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
    return Profile.model_validate(yaml.safe_load((files("pact.ir") / "profile.yaml").read_bytes()))


@cache
def built_in_tiers() -> dict[str, Profile]:
    written = yaml.safe_load((files("pact.ir") / "tiers.yaml").read_bytes())
    return {name: Profile.model_validate(tier) for name, tier in written.items()}


def overlay(base: D, *overrides: Document | None) -> D:
    """`base`, with each of its fields that an override gives replaced; maps of defaults merge by key."""
    for override in filter(None, overrides):
        fields = {name: value for name, value in override.written().items() if name in type(base).model_fields}
        for name, value in fields.items():
            if isinstance(below := getattr(base, name), _BY_KEY):
                fields[name] = overlay(below, value)
        base = base.model_copy(update=fields)
    return base
