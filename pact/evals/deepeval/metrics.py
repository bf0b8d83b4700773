"""The installed DeepEval's metrics, and what their classes do not say of themselves."""

import inspect
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import deepeval.metrics

from pact.errors import suggestion
from pact.evals.check import UnknownCheck

_HOSTED = "it runs only on a hosted model of its makers, which cannot be put behind the tap"
_RAGAS = "it only wraps the `ragas` library, which PACT does not run"
UNSUPPORTED = {
    "ArenaGEval": (
        "it names a winner among several answers, and a check grades one",
        "use `deepeval:GEval` with `expected_output`, and compare the cells' scores",
    ),
    "ConversationalJevEval": (_HOSTED, "ask the same questions in `deepeval:ConversationalGEval`"),
    "JevEval": (_HOSTED, "ask the same questions in `deepeval:GEval`"),
    "CitationFaithfulness": (
        "it is a community metric, which is not among DeepEval's own",
        "use `deepeval:GEval` with `retrieval_context`, and ask whether each citation supports its claim",
    ),
    "RAGASAnswerRelevancy": (_RAGAS, "use `deepeval:AnswerRelevancy`"),
    "RAGASContextualEntitiesRecall": (_RAGAS, "use `deepeval:ContextualRecall`, which counts statements instead"),
    "RAGASContextualPrecision": (_RAGAS, "use `deepeval:ContextualPrecision`"),
    "RAGASContextualRecall": (_RAGAS, "use `deepeval:ContextualRecall`"),
    "RAGASFaithfulness": (_RAGAS, "use `deepeval:Faithfulness`"),
    "Ragas": (_RAGAS, "it is the mean of the five RAGAS metrics; use the checks that stand in for those"),
}
"""Why not, and the way round."""

RECORDED = (
    "AgentResponsiveness",
    "AudioGlitch",
    "AudioIntegrity",
    "SpeechIntelligibility",
    "TranscriptionAccuracy",
    "TurnTakingNaturalness",
    "VoiceConsistency",
    "VoiceNaturalness",
    "VoiceReliability",
)
IMAGES = {
    "ImageCoherence": {"actual_output", "output_image"},
    "ImageEditing": {"input_image", "output_image"},
    "ImageHelpfulness": {"actual_output", "output_image"},
    "ImageReference": {"actual_output", "output_image"},
    "TextToImage": {"output_image"},
}
# These take a model, and their score does not come from it.
_UNJUDGED = ("AudioGlitch", "JsonCorrectness", "ToolCorrectness")


@dataclass(frozen=True)
class Metric:
    """One of DeepEval's metric classes, and what it needs."""

    name: str
    type: Any

    @cached_property
    def parameters(self) -> dict[str, inspect.Parameter]:
        return dict(inspect.signature(self.type, eval_str=True).parameters)

    @property
    def judged(self) -> bool:
        return "model" in self.parameters and self.name not in _UNJUDGED

    @property
    def conversational(self) -> bool:
        return issubclass(self.type, deepeval.metrics.BaseConversationalMetric)

    @property
    def needs(self) -> frozenset[str]:
        """The parts of a test case that it reads whatever its parameters: DeepEval's names, `call` and the images."""
        if self.name in RECORDED:
            return frozenset({"call"})
        if self.name in IMAGES:
            return frozenset(IMAGES[self.name])
        listed = getattr(self.type, "_required_test_case_params" if self.conversational else "_required_params", [])
        names = {part.value for part in listed} if isinstance(listed, list) else set()
        names |= {part for part in ("chatbot_role", "mcp_servers") if getattr(self.type, f"_requires_{part}", False)}
        return frozenset(names | ({"content"} if self.conversational else set()))


@cache
def installed() -> dict[str, Metric]:
    classes = inspect.getmembers(deepeval.metrics, lambda member: hasattr(member, "a_measure"))
    metrics = (Metric(name.removesuffix("Metric"), found) for name, found in classes if not name.startswith("Base"))
    return {metric.name: metric for metric in metrics}


def metric_named(name: str) -> Metric:
    """The supported metric of this name. Raises `UnknownCheck`."""
    if name in UNSUPPORTED:
        why, way_round = UNSUPPORTED[name]
        raise UnknownCheck(f"`deepeval:{name}` cannot be a check: {why}", way_round)
    if name not in installed():
        known = (f"deepeval:{each}" for each in installed().keys() - UNSUPPORTED.keys())
        raise UnknownCheck(f"DeepEval has no metric `{name}`", suggestion(f"deepeval:{name}", known))
    return installed()[name]
