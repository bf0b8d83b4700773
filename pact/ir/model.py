"""A model of the catalogue: where its answers come from, and what is known of it."""

import re
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import Discriminator, Field, Tag, field_validator, model_validator

from pact.digests import digest
from pact.errors import suggestion
from pact.ir.document import Document, Prose, invalid, shorthand
from pact.ir.engine_flags import require_free_flags
from pact.ir.families import FAMILIES, Quirk
from pact.ir.quantities import Amounts, Count, Durations, Seconds, Size
from pact.ir.settings import ExtraBody

SPEEDS = ("ttft", "tpot", "e2e", "throughput")
_Dollars = Annotated[float, Field(ge=0)]
_BY_FORM = Discriminator(lambda value: "by statistic" if isinstance(value, dict) else "typical")
_Time = Annotated[Annotated[Seconds, Tag("typical")] | Annotated[Durations, Tag("by statistic")], _BY_FORM]
_Rate = Annotated[Annotated[float, Field(gt=0), Tag("typical")] | Annotated[Amounts, Tag("by statistic")], _BY_FORM]


class Cost(Document):
    """A price, in US dollars per million tokens."""

    input: _Dollars
    output: _Dollars
    cached_input: _Dollars | None = None
    cache_write: _Dollars | None = None

    def of(self, input_tokens: int, output_tokens: int, cached: int = 0, stored: int = 0) -> float:
        """What a call costs. Of its `input_tokens`, `cached` came from the cache and `stored` went into it."""
        dollars = self.input * input_tokens + self.output * output_tokens
        if cached and self.cached_input is not None:
            dollars += (self.cached_input - self.input) * cached
        if stored and self.cache_write is not None:
            dollars += (self.cache_write - self.input) * stored
        return dollars / 1e6

    def most(self, input_tokens: int, output_tokens: int) -> float:
        """The most that a call can cost, whatever the cache does."""
        return max(self.of(input_tokens, output_tokens), self.of(input_tokens, output_tokens, stored=input_tokens))

    def uncached(self) -> dict[str, Any]:
        """All of it that a mark or a verdict can rest on: what a cache holds during an eval says little of later."""
        return {"input": self.input, "output": self.output}


class Pricing(Document):
    """What a model costs: either `input` and `output`, or `hourly`."""

    input: _Dollars | None = None
    """US dollars per million tokens of the prompt."""
    output: _Dollars | None = None
    """US dollars per million tokens of the reply."""
    cached_input: _Dollars | None = None
    """The price of prompt tokens that the provider reads from its cache. By default, `input`."""
    cache_write: _Dollars | None = None
    """The price of prompt tokens that the provider writes to its cache. By default, `input`."""
    hourly: _Dollars | None = None
    """US dollars for an hour of the hardware that serves it. With a throughput, that gives a price for tokens."""

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        per_token = self.input, self.output, self.cached_input, self.cache_write
        if (None in per_token[:2]) if self.hourly is None else any(price is not None for price in per_token):
            fix = "give `input` and `output` in US dollars per million tokens, or `hourly` for your own hardware"
            raise invalid("a cost is either per token or per hour", fix)
        return self


class FigureProvenance(Document):
    """Where a figure comes from."""

    source: str | None = None
    """Where the figure was published or measured."""
    date: str | None = None
    """When the figure was measured."""
    harness: str | None = None
    """The software that measured the figure."""

    def lacks(self) -> tuple[str, ...]:
        """The parts of its provenance that are missing or blank."""
        parts = (part for part in ("source", "date", "harness", "contamination") if part in type(self).model_fields)
        return tuple(part for part in parts if not (getattr(self, part) or "").strip())


class Benchmark(FigureProvenance):
    """A model's score on a benchmark, and its source. A bare number stands for `score`."""

    model_config = {"json_schema_extra": {"type": ["object", "number"], "additionalProperties": False}}

    score: float
    """The score, on the benchmark's own scale."""
    contamination: str | None = None
    """What is known of overlap between the benchmark and the model's training data."""
    _bare_score = shorthand("score", int, float)


class Speed(FigureProvenance):
    """Estimates of what an SLO limits. Each is a typical value, or values by statistic: `{p50: 1s, p95: 2s}`."""

    ttft: _Time | None = None
    """The time to the first token."""
    tpot: _Time | None = None
    """The time for each further token."""
    e2e: _Time | None = None
    """The time for a whole answer."""
    throughput: _Rate | None = None
    """Tokens a second that one request's answer comes at, over its whole time."""
    concurrency: Annotated[float, Field(ge=1)] = 1
    """How many requests were in flight while these were measured."""

    def __bool__(self) -> bool:
        return any(getattr(self, figure) for figure in SPEEDS)

    def statistics(self, figure: str) -> dict[str, float]:
        given = getattr(self, figure)
        return given if isinstance(given, dict) else {}

    def typical(self, figure: str) -> float | None:
        given: float | dict[str, float] | None = getattr(self, figure)
        return given.get("p50", given.get("mean")) if isinstance(given, dict) else given


class Figures(Document):
    """What one run measured of one model."""

    of: str
    """The digest of the model that it ran. The figures lapse when the id comes to mean another."""
    benchmarks: dict[str, Benchmark] = {}
    """The scores that the run measured, by name."""
    slo: Speed = Field(default_factory=Speed)
    """The speed that the run measured."""


class Limits(Document):
    """Limits on the requests to a model. They hold across all workers of a run."""

    concurrency: Annotated[int, Field(gt=0, le=100_000)] | None = None
    """The most requests in flight: by default 32 over the network, and 128 for an engine that PACT starts."""
    requests_per_minute: Count | None = None
    """The most requests in a minute. By default there is no limit."""
    tokens_per_minute: Count | None = None
    """The most tokens in a minute. By default there is no limit."""
    timeout: Seconds | None = None
    """How long one request may take: by default 120 s over the network, and 600 s on an engine that PACT starts."""
    retries: Annotated[int, Field(ge=0, le=20)] | None = None
    """How often a request is sent again after a network or server error, by default 3."""


class Serving(Document):
    """How we serve weights. What is left out is worked out from the weights and the nodes."""

    context: Count | None = None
    """The most tokens of prompt plus answer that the engine sets memory aside for. The built-in profile has 4,096."""
    concurrency: Annotated[int, Field(gt=0, le=1024)] | None = None
    """How many requests of that length the engine sets memory aside for."""
    dtype: Literal["float32", "bfloat16", "float16"] | None = None
    """The number type that the weights are loaded in. GGUF weights take none."""
    memory: Size | None = None
    """The memory that one engine needs, in place of PACT's estimate."""
    cpus: Annotated[int, Field(gt=0, lt=2**53)] | None = None
    """The most cores that one engine takes when it runs on CPUs, by default 8."""
    gpus: Annotated[float, Field(ge=0)] | None = None
    """A share of one GPU, or a whole number of them for tensor parallelism. 0 keeps it on CPUs."""
    replicas: Annotated[int, Field(gt=0, lt=2**53)] | None = None
    """The most engines to run at once, by default 8."""
    node_labels: dict[str, str] | None = None
    """Serve only on nodes that carry these Ray labels."""
    tool_parser: str | None = None
    """vLLM's parser for this model's tool calls, such as `hermes`. Native tool calling needs it where the chat template
    is of no known family."""
    flags: dict[str, tuple[str | int | float, ...]] | None = None
    """Further words for an engine's command, by the engine's name, such as `{vllm: [--kv-cache-dtype, fp8]}`."""
    start_timeout: Seconds | None = None
    """How long an engine may take to start, by default 600 s."""

    def flags_for(self, engine: str) -> list[str]:
        return [str(word) for word in (self.flags or {}).get(engine, ())]

    @field_validator("flags")
    @classmethod
    def _free_flags(cls, flags: dict[str, tuple[Any, ...]] | None) -> dict[str, tuple[Any, ...]] | None:
        for words in (flags or {}).values():
            require_free_flags([str(word) for word in words])
        return flags

    @field_validator("gpus")
    @classmethod
    def _share_or_whole(cls, gpus: float | None) -> float | None:
        if gpus and gpus > 1 and gpus % 1:
            raise invalid(f"{gpus} GPUs cannot be reserved", "give a share below 1, or a whole number")
        return gpus


class Model(Document):
    """A model that agents can name: its `weights`, `endpoint` or `provider`, and what is known of it."""

    index_file = "model"

    description: Prose | None = None
    """Free text about the model."""
    weights: str | None = None
    """Weights for PACT to serve: a Hugging Face repository, or a folder starting with `.`, `/` or `~`. For GGUF, a
    file, or a repository with a quantisation, as in `owner/repository:Q4_K_M`."""
    lora: str | None = None
    """A LoRA to serve over the `weights`: the folder that PEFT saved, or a GGUF file."""
    trained_on: str | None = None
    """The file of rows that it was fine-tuned on. A test case that is found there voids the proof."""
    endpoint: str | None = None
    """The base URL of an OpenAI-compatible server, usually ending in `/v1`."""
    provider: str | None = None
    """A LiteLLM id, such as `anthropic/claude-haiku-4-5`."""
    host: bool = False
    """Whether a host provides the model under this id."""
    name: str | None = None
    """What the endpoint calls the model. By default, its id in the catalogue."""
    api_key_env: str | None = None
    """The environment variable that holds the key."""
    revision: str | None = None
    """The weights' branch, tag or commit. For a hosted model, any text: answers are reused until it changes."""
    family: str | None = None
    """The model's family, such as `mistral`. That family's quirks then hold from the first request."""
    quirks: tuple[Quirk, ...] = ()
    """What its server refuses. A run finds these out by itself, at the price of a few refused requests."""
    extra_body: ExtraBody = {}
    """Further fields of every request to it, such as `chat_template_kwargs`."""
    context: Count | None = None
    """The most tokens of prompt plus answer that the model can take."""
    parameters: Count | None = None
    """How many parameters the model has."""
    capabilities: dict[str, bool | float | str] = {}
    """Facts that a contract may demand. `tool_calling` is `native` or `prompt`. `structured_output` says whether an
    endpoint enforces a schema. `vision`, `audio`, `video` and `documents` say which media it takes."""
    benchmarks: dict[str, Benchmark] = {}
    """Its scores by benchmark, which a contract's `capabilities` may demand."""
    cost: Pricing | None = None
    """Its price, for tokens or by the hour."""
    slo: Speed = Field(default_factory=Speed)
    """Estimates of its speed."""
    limits: Limits = Field(default_factory=Limits)
    """Limits on the requests to it, in place of the profile's."""
    serving: Serving = Field(default_factory=Serving)
    """How its `weights` are served, in place of the profile's settings."""

    @field_validator("endpoint")
    @classmethod
    def _plain_url(cls, endpoint: str | None) -> str | None:
        return endpoint and plain_url(endpoint).rstrip("/").removesuffix("/chat/completions").removesuffix(
            "/embeddings"
        )

    @field_validator("capabilities")
    @classmethod
    def _known_values(cls, capabilities: dict[str, bool | float | str]) -> dict[str, bool | float | str]:
        for name, value in capabilities.items():
            if isinstance(value, str) and value.casefold() in ("no", "off", "false"):
                raise invalid(f"`{name}: {value}` is text, which would count as true", "write `false`, with no quotes")
        if capabilities.get("tool_calling") not in (None, True, False, "native", "parallel", "prompt"):
            raise invalid(f"`tool_calling` cannot be `{capabilities['tool_calling']}`", "use `native` or `prompt`")
        return capabilities

    @field_validator("family")
    @classmethod
    def _known_family(cls, family: str | None) -> str | None:
        if family is not None and family not in FAMILIES:
            raise invalid(f"unknown family `{family}`", suggestion(family, FAMILIES))
        return family

    @field_validator("api_key_env")
    @classmethod
    def _names_a_variable(cls, name: str | None) -> str | None:
        return name and variable_name(name)

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if sum(map(bool, (self.weights, self.endpoint, self.provider, self.host))) != 1:
            raise invalid(
                "a model needs exactly one of `weights`, `endpoint` and `provider`, or `host: true`",
                "give `weights` for us to serve, `endpoint` for an OpenAI-compatible URL, or a LiteLLM `provider`",
                "model-source",
            )
        if self.lora is not None and not (self.weights and self.lora):
            fix = "give its path, and the base model under `weights`; for a LoRA that a server has, give its `name`"
            raise invalid("`lora` needs a path, and `weights` for us to serve it over", fix, "model-source")
        if self.serving.dtype and is_gguf(self.weights or ""):
            raise invalid(
                "GGUF weights have their precision in the file", "remove `serving.dtype`, or take another file"
            )
        return self

    def identity(self) -> dict[str, Any]:
        """What says which model this is."""
        fields = {"weights", "lora", "endpoint", "provider", "name", "revision"}
        return self.model_dump(include=fields, exclude_none=True)

    def local_paths(self) -> dict[str, str]:
        """Those of its fields that are paths from the workspace's folder."""
        paths = {"lora": self.lora, "trained_on": self.trained_on}
        paths |= {"weights": self.weights} if self.weights and self.weights.startswith(".") else {}
        return {field: path for field, path in paths.items() if path and not path.startswith(("/", "~"))}

    def known_quirks(self) -> tuple[Quirk, ...]:
        """Its own and its family's."""
        return tuple(sorted({*self.quirks, *(FAMILIES[self.family].quirks if self.family else ())}))

    def digest(self) -> str:
        return digest(self.identity())

    def price(self, tokens_per_second: float | None = None) -> Cost | None:
        """Its price for tokens, or None if unknown. An hourly cost is charged to the tokens that it writes.

        `tokens_per_second` is of all requests together. By default it comes from `slo`.
        """
        if self.cost and self.cost.input is not None and self.cost.output is not None:
            return Cost(**self.cost.model_dump(include=set(Cost.model_fields)))
        rate = tokens_per_second or (self.slo.typical("throughput") or 0) * self.slo.concurrency
        if self.cost and self.cost.hourly is not None and rate:
            return Cost(input=0, output=self.cost.hourly / (rate * 3600) * 1e6)
        return None


def is_gguf(weights: str) -> bool:
    return weights.lower().endswith(".gguf") or (":" in weights and not weights.startswith((".", "/", "~")))


def plain_url(url: str) -> str:
    """Refuses a URL that could hold a secret, since it is written into the run's log."""
    try:
        parts = urlsplit(url)
        readable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        readable = False
    if not readable:
        raise invalid("this is not an http or https URL", "write it like `http://localhost:8000/v1`")
    if parts.username or parts.password or parts.query:
        raise invalid("the URL holds a login or a query", "remove it, and name the key with `api_key_env`")
    return url


def variable_name(name: str) -> str:
    # The value is not quoted back: what fails here is often the key itself.
    if not re.fullmatch(r"[A-Za-z_]\w*", name):
        raise invalid("this must name an environment variable, not hold the key", "write it like `OPENAI_API_KEY`")
    return name
