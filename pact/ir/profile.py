"""Profiles hold defaults. The built-in one is `profile.yaml`, beside this file."""

from functools import cache
from importlib.resources import files
from typing import Annotated, TypeVar

import yaml
from pydantic import Field

from pact.ir.dimensions import DimensionWeights
from pact.ir.document import Document
from pact.ir.model import Limits, Serving
from pact.ir.quantities import Count, Seconds
from pact.ir.resources import Budget, Sandbox
from pact.ir.settings import Settings
from pact.ir.suite import Bar

D = TypeVar("D", bound=Document)
_Retries = Annotated[int, Field(ge=0, le=20)]


class Profile(Document):
    index_file = "profile"

    loop: str | None = None
    tool_loop: str | None = None
    """The loop of an agent that has tools."""
    max_steps: Count | None = None
    budget: Budget = Field(default_factory=Budget)
    sandbox: Sandbox = Field(default_factory=Sandbox)
    output_retries: _Retries | None = None
    """How often the model is asked again for an answer that keeps `contract.io`."""
    judge_settings: Settings = Field(default_factory=Settings)
    judge_retries: _Retries | None = None
    """How often a judge is asked again after a reply that is cut off or cannot be read."""
    reflector_settings: Settings = Field(default_factory=Settings)
    slo_concurrency: Count | None = None
    tool_timeout: Seconds | None = None
    app_timeout: Seconds | None = None
    app_processes: Count | None = None
    settings: Settings = Field(default_factory=Settings)
    suite: Bar = Field(default_factory=Bar)
    dimension_weights: DimensionWeights = Field(default_factory=DimensionWeights)
    limits: Limits = Field(default_factory=Limits)
    """For every model that is called over the network."""
    local_limits: Limits = Field(default_factory=Limits)
    """For each engine that we start on CPUs."""
    gpu_limits: Limits = Field(default_factory=Limits)
    """For each engine that we start on GPUs."""
    serving: Serving = Field(default_factory=Serving)


@cache
def built_in_profile() -> Profile:
    return Profile.model_validate(yaml.safe_load((files("pact.ir") / "profile.yaml").read_bytes()))


def overlay(base: D, *overrides: Document | None) -> D:
    """`base`, with each of its fields that an override gives replaced; maps of defaults merge by key."""
    for override in filter(None, overrides):
        fields = {name: value for name, value in override.written().items() if name in type(base).model_fields}
        for name, value in fields.items():
            if isinstance(
                below := getattr(base, name), Settings | Bar | Limits | Serving | Budget | Sandbox | DimensionWeights
            ):
                fields[name] = overlay(below, value)
        base = base.model_copy(update=fields)
    return base
