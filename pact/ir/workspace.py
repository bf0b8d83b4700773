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
    """Your models by id, besides the built-in ones. An entry with a built-in id overrides that one."""
    figures: dict[str, dict[str, Figures]] = {}
    """What runs measured, by run and then by model. `pact catalog record` writes it."""
    judge: str | None = None
    """The model that judged checks ask, unless they name their own."""
    user: str | None = None
    """The model that plays the user of each case that has a `user`."""
    embedder: str | None = None
    """The model that embeds texts for picked examples, retrievers and apps. Except for an app, the default is
    `all-minilm-l6-v2`. Its `weights` need `tokenizer.json`, and `onnx/model.onnx` or `model.onnx`. An endpoint with no
    `context` is taken to read 512 tokens."""
    optimizer: str | None = None
    """The model that `pact optimize` reflects with. By default, the strongest that the workspace names."""


class Matrix(Document):
    """What `pact grid run` crosses. An axis that is left out takes its default."""

    agents: Names = ()
    """The agents to run. By default, every agent that has evals."""
    variants: Names = ()
    """The variants to run. By default, `base` and every variant."""
    models: Names = ()
    """The models to run each variant on. By default, the variant's own."""
    precisions: Precisions = ()
    """The precisions to serve weights at, such as `bf16`, `q8_0` or `q4_k_m`. By default, the weights' own."""
    adapters: Names = ()
    """The frameworks to run each variant in. By default `reference`, which is PACT's own."""


class Workspace(Document):
    """A project's agents, suites, models and tools. Each field may also be a file or folder of its name."""

    index_file = "workspace"

    format: Annotated[Literal["pact.dev/v1"], Form.NONE] = "pact.dev/v1"
    """The version of the workspace format."""
    name: Annotated[str | None, Form.NONE] = None
    """The workspace's name."""
    description: Prose | None = None
    """What the workspace is for."""
    agents: dict[str, Agent] = {}
    """The agents, by name."""
    teams: dict[str, Team] = {}
    """The teams, by name. A team can be used wherever an agent can."""
    evals: dict[str, Suite] = {}
    """The suites, by name."""
    models: Models = Field(default_factory=Models)
    """Your own models, and those that judge, embed, optimise and play the user."""
    tools: dict[str, Tool] = {}
    """Tools that any agent may name."""
    recordings: dict[str, Recording] = {}
    """Saved results of tools, by the tool's name. `pact record` writes them."""
    skills: dict[str, SkillSource] = {}
    """Skills that any agent may name. Each is a folder with a `SKILL.md`, whose front matter has a `description` and at
    most 20,000 characters."""
    memory: dict[str, Memory] = {}
    """Memories that any agent may name."""
    retrievers: dict[str, Retriever] = {}
    """Retrievers that any agent may name."""
    guardrails: dict[str, Guardrail] = {}
    """Guardrails that any agent may name."""
    hooks: dict[str, Hook] = {}
    """Hooks that any agent may name."""
    loops: dict[str, Graph] = {}
    """Your own graphs, which an agent may name as its `loop` or `pattern`."""
    policies: Policies = Field(default_factory=Policies)
    """Rules for every agent's tool calls, and what is redacted from saved text."""
    profiles: dict[str, Profile] = {}
    """Sets of defaults, by name. `default` always applies, and `--profile` lays another over it."""
    campaigns: dict[str, CampaignRecord] = {}
    """Written by `pact optimize`: what each campaign tried and rejected, and each look at a test."""
    matrix: Matrix = Field(default_factory=Matrix)
    """The agents, variants, models, precisions and adapters that `pact grid run` crosses."""
    include: Names = ()
    """Patterns of further files that tools, checks and apps read, or load other than by `import`. They are sent to a
    cluster, and a lock covers them."""
    dependencies: Names = ()
    """Python requirements that a cluster's nodes must have. Those that are missing are installed."""
