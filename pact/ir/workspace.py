"""The workspace: everything that a team has written."""

from typing import Annotated, Literal

from pydantic import Field

from pact.ir.agent import Agent, Team
from pact.ir.document import Document, Form, Names, Prose
from pact.ir.graph import Graph
from pact.ir.learning import CampaignRecord
from pact.ir.model import Figures, Model
from pact.ir.policy import Policies
from pact.ir.precision import Precisions
from pact.ir.profile import Profile
from pact.ir.resources import Guardrail, Hook, Memory, Retriever
from pact.ir.skill import SkillSource
from pact.ir.suite import Suite
from pact.ir.tool import Recording, Tool

FORMAT = "pact.dev/v1"


class Models(Document):
    """The workspace's own models, and those that judge and optimise."""

    catalog: dict[str, Model] = {}
    """Adds to the built-in catalogue; an entry with a built-in id overrides it."""
    figures: dict[str, dict[str, Figures]] = {}
    """Written by `pact catalog record`: by run, then by model."""
    judge: str | None = None
    """The model that judged checks ask, unless they name their own."""
    user: str | None = None
    """The model that plays the user of each case that has a `user`."""
    embedder: str | None = None
    """The model that embeds texts, for retrievers with `rank_by: embedder` and for apps."""
    optimizer: str | None = None
    """The model that `pact optimize` reflects with. By default, the strongest that the workspace names."""


class Matrix(Document):
    """What `pact grid run` crosses. An axis that is left out takes its default."""

    agents: Names = ()
    """By default, every agent that has evals."""
    variants: Names = ()
    """By default, `base` and every variant."""
    models: Names = ()
    """By default, each strategy's own model."""
    precisions: Precisions = ()
    """For the models that we serve, such as `bf16`, `q8_0` or `q4_k_m`. By default, the weights' own."""
    adapters: Names = ()
    """By default, `reference`."""


class Workspace(Document):
    """A project's agents, suites, models and tools. Each field may also be a file or folder of its name."""

    index_file = "workspace"

    format: Annotated[Literal["pact.dev/v1"], Form.NONE] = "pact.dev/v1"
    name: Annotated[str | None, Form.NONE] = None
    description: Prose | None = None
    agents: dict[str, Agent] = {}
    teams: dict[str, Team] = {}
    evals: dict[str, Suite] = {}
    models: Models = Field(default_factory=Models)
    tools: dict[str, Tool] = {}
    recordings: dict[str, Recording] = {}
    skills: dict[str, SkillSource] = {}
    memory: dict[str, Memory] = {}
    retrievers: dict[str, Retriever] = {}
    guardrails: dict[str, Guardrail] = {}
    hooks: dict[str, Hook] = {}
    loops: dict[str, Graph] = {}
    policies: Policies = Field(default_factory=Policies)
    profiles: dict[str, Profile] = {}
    """`default` always applies; another is added to it by `--profile`."""
    campaigns: dict[str, CampaignRecord] = {}
    """Written by `pact optimize`: what each campaign tried and rejected, and each look at a test."""
    matrix: Matrix = Field(default_factory=Matrix)
    include: Names = ()
    """Patterns of further files that tools, checks and apps need on a cluster. Those that they name go anyway."""
    dependencies: Names = ()
    """Python requirements that a cluster's nodes must have. Those that are missing are installed."""
