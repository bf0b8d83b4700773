"""Each metric from YAML against DeepEval called directly.

PACT's judge knows only the prompts that the direct call made, so a field that does not reach the metric fails.
"""

import asyncio
import base64
import io
import json
import math
import re
import struct
import wave
from pathlib import Path

import deepeval.metrics as library
import pytest
from deepeval.metrics.conversational_dag import ConversationalBinaryJudgementNode, ConversationalVerdictNode
from deepeval.metrics.dag import BinaryJudgementNode, NonBinaryJudgementNode, TaskNode, VerdictNode
from deepeval.metrics.g_eval import Rubric
from deepeval.test_case import (
    Audio,
    ConversationalTestCase,
    LLMTestCase,
    MCPServer,
    MLLMImage,
    MultiTurnParams,
    SingleTurnParams,
    ToolCall,
    ToolCallParams,
    Turn,
)
from deepeval.test_case.llm_test_case import _MLLM_IMAGE_REGISTRY, ToolCallType
from pydantic import BaseModel

from pact.evals.check import build_check
from pact.evals.deepeval.metrics import UNSUPPORTED, installed
from pact.harness.events import Answer, ToolUse
from tests.support.deepeval_judges import Port, Scripted, grading
from tests.support.loading import BASE, cases_of, loaded

HELLO, GREETING = "My order is A17.", "Noted, how can I help?"
ASKED, SAID, EXPECTED = "When will it come?", "It ships on Monday from Leeds.", "On Monday."
FACTS, PASSAGES = ["Orders ship from Leeds."], ["A17 ships on Monday.", "Returns take a week."]
TOOL = {"name": "track", "description": "Finds an order.", "parameters": {"type": "object"}}
USES = (ToolUse("track", {"order": "A17"}, "Monday"),) * 3
LAST = (
    {"role": "user", "content": ASKED},
    {"role": "assistant", "content": "", "tool_calls": [{"id": str(number)} for number in range(3)]},
    *({"role": "tool", "tool_call_id": str(number), "content": "Monday"} for number in range(3)),
    {"role": "assistant", "content": SAID},
)
EARLIER = ({"role": "user", "content": HELLO}, {"role": "assistant", "content": GREETING})


def tone(hertz, loudness):
    """Half a second of syllables. Above a loudness of 1 it clips."""
    swell = (abs(math.sin(n * math.pi / 1000)) * math.sin(n * hertz * math.tau / 8000) for n in range(4000))
    samples = [round(32767 * max(-1, min(1, loudness * value))) for value in swell]
    with wave.open(data := io.BytesIO(), "wb") as clip:
        clip.setparams((1, 2, 8000, 0, "NONE", ""))
        clip.writeframes(struct.pack("<4000h", *samples))
    return data.getvalue()


FILES = {"low.wav": tone(130, 0.3), "loud.wav": tone(210, 3), "before.png": b"before", "after.png": b"after"}
CALL = [
    {"role": "user", "content": "Where is it?", "file": "low.wav", "start_time": 0},
    {"role": "user", "content": "Hello?", "file": "low.wav", "start_time": 1},
    {"role": "assistant", "content": "In Leeds.", "file": "low.wav", "start_time": 2, "provider_transcript": "Wear"},
    {"role": "user", "content": "Until when?", "file": "low.wav", "start_time": 3},
    {"role": "assistant", "content": "Monday.", "file": "loud.wav", "start_time": 4, "provider_transcript": "Until"},
]
ROW = {
    "input": ASKED,
    "expected": EXPECTED,
    "context": json.dumps(FACTS),
    "retrieval_context": json.dumps(PASSAGES),
    "expected_tools": json.dumps([{"name": "track", "arguments": {"order": "A17", "fast": True}}, "refund"]),
    "scenario": "A late parcel",
    "chatbot_role": "A shop's clerk",
    "input_image": "media/before.png",
    "output_image": "media/after.png",
    "call": json.dumps([turn | {"file": f"media/{turn['file']}"} for turn in CALL]),
}


def calls(kind=ToolCallType.FUNCTION):
    return [ToolCall(name="track", type=kind, input_parameters={"order": "A17"}, output="Monday") for _ in range(3)]


def single(**changes):
    wanted = [ToolCall(name="track", input_parameters={"order": "A17", "fast": True})]
    fields = {"input": ASKED, "actual_output": SAID, "expected_output": EXPECTED, "tools_called": calls()}
    fields |= {"context": FACTS, "retrieval_context": PASSAGES}
    return LLMTestCase(**fields | changes, expected_tools=[*wanted, ToolCall(name="refund", input_parameters={})])


def traced():
    tool = {"name": "track", "type": "tool", "input": {"order": "A17"}, "output": "Monday", "children": []}
    first = {"name": "model", "type": "llm", "input": ASKED, "output": "", "children": []}
    last = {"name": "model", "type": "llm", "output": SAID, "children": []}
    case = single()
    case._trace_dict = {"name": "agent", "type": "agent", "input": ASKED, "output": SAID}
    case._trace_dict |= {"children": [first, tool, tool, tool, last], "available_tools": ["track"]}
    return case


def chat(passages=None):
    turns = [
        Turn(role="user", content=HELLO),
        Turn(role="assistant", content=GREETING, retrieval_context=passages),
        Turn(role="user", content=ASKED),
        Turn(role="assistant", content=SAID, retrieval_context=passages, tools_called=calls()),
    ]
    known = {"scenario": "A late parcel", "chatbot_role": "A shop's clerk", "expected_outcome": EXPECTED}
    return ConversationalTestCase(turns=turns, **known)


def retrieving_chat():
    return chat(PASSAGES)


def mcp_single():
    return single(tools_called=calls(ToolCallType.MCP), mcp_servers=[MCPServer("tools", available_tools=[TOOL])])


def mcp_chat():
    calling = Turn(role="assistant", content="", tools_called=calls(ToolCallType.MCP))
    turns = [*chat().turns[:3], calling, Turn(role="assistant", content=SAID)]
    return ConversationalTestCase(turns=turns, mcp_servers=[MCPServer("tools", available_tools=[TOOL])])


def recording():
    def audio(turn):
        return Audio.from_bytes(FILES[turn["file"]], "audio/wav", duration=0.5, start_time=turn["start_time"])

    return ConversationalTestCase(turns=[Turn(**turn, audio=audio(turn)) for turn in CALL])


def image(name):
    return MLLMImage(dataBase64=base64.b64encode(FILES[name]).decode(), mimeType="image/png")


def illustrated():
    return single(actual_output=f"{SAID}{image('after.png')}")


def drawn():
    return single(actual_output=f"{image('after.png')}")


def edited():
    return single(input=f"{ASKED}{image('before.png')}", actual_output=f"{image('after.png')}")


DAG = {
    "day": {
        "type": "TaskNode",
        "instructions": "Name the day.",
        "output_label": "Day",
        "evaluation_params": ["actual_output"],
        "children": ["given"],
    },
    "given": {"type": "BinaryJudgementNode", "criteria": "Is there one?", "children": ["none", "some"]},
    "none": {"type": "VerdictNode", "verdict": False, "score": 0},
    "some": {"type": "VerdictNode", "verdict": True, "child": {"type": "node", "ref": "when"}},
    "when": {
        "type": "NonBinaryJudgementNode",
        "criteria": "Is it soon?",
        "evaluation_params": ["context"],
        "children": ["soon", "late"],
    },
    "late": {"type": "VerdictNode", "verdict": "late", "score": 2},
    "soon": {
        "type": "VerdictNode",
        "verdict": "soon",
        "child": {"type": "geval", "criteria": "Is it right?", "evaluation_params": ["expected_output"]},
    },
}
CHAT_DAG = {
    "kind": {
        "type": "BinaryJudgementNode",
        "criteria": "Is it kind?",
        "evaluation_params": ["role", "content"],
        "children": ["is", "is not"],
    },
    "is": {"type": "VerdictNode", "verdict": True, "score": 8},
    "is not": {"type": "VerdictNode", "verdict": False, "score": 1},
}


def dag(model):
    right = library.GEval("GEval", [SingleTurnParams.EXPECTED_OUTPUT], "Is it right?", model=model)
    verdicts = [VerdictNode("soon", child=right), VerdictNode("late", 2)]
    when = NonBinaryJudgementNode("Is it soon?", children=verdicts, evaluation_params=[SingleTurnParams.CONTEXT])
    given = BinaryJudgementNode("Is there one?", children=[VerdictNode(False, 0), VerdictNode(True, child=when)])
    shown = [SingleTurnParams.ACTUAL_OUTPUT]
    day = TaskNode(instructions="Name the day.", output_label="Day", children=[given], evaluation_params=shown)
    return {"name": "DAG", "dag": library.DeepAcyclicGraph([day])}


def chat_dag(_):
    verdicts = [ConversationalVerdictNode(True, 8), ConversationalVerdictNode(False, 1)]
    shown = [MultiTurnParams.ROLE, MultiTurnParams.CONTENT]
    kind = ConversationalBinaryJudgementNode("Is it kind?", children=verdicts, evaluation_params=shown)
    return {"name": "ConversationalDAG", "dag": library.DeepAcyclicGraph([kind])}


class Delivery(BaseModel):
    day: str


SUBJECTS = {
    single: "AnswerRelevancy ArgumentCorrectness Bias ContextualPrecision ContextualRecall ContextualRelevancy DAG "
    "ExactMatch Faithfulness GEval Hallucination JsonCorrectness Misuse NonAdvice PIILeakage PatternMatch "
    "PromptAlignment RoleViolation Summarization ToolCorrectness ToolPermission Toxicity",
    traced: "AgentLoopDetection PlanAdherence PlanQuality StepEfficiency TaskCompletion",
    chat: "ConversationCompleteness ConversationalDAG ConversationalGEval GoalAccuracy KnowledgeRetention "
    "RoleAdherence ToolUse TopicAdherence TurnRelevancy",
    retrieving_chat: "TurnContextualPrecision TurnContextualRecall TurnContextualRelevancy TurnFaithfulness",
    mcp_single: "MCPUse",
    mcp_chat: "MCPTaskCompletion MultiTurnMCPUse",
    illustrated: "ImageCoherence ImageHelpfulness ImageReference",
    drawn: "TextToImage",
    edited: "ImageEditing",
    recording: "AgentResponsiveness AudioGlitch AudioIntegrity SpeechIntelligibility TranscriptionAccuracy "
    "TurnTakingNaturalness VoiceConsistency VoiceNaturalness VoiceReliability",
}
SUBJECT_OF = {name: subject for subject, names in SUBJECTS.items() for name in names.split()}
BANDS = [{"score_range": [0, 4], "expected_outcome": "Wrong"}, {"score_range": [5, 10], "expected_outcome": "Right"}]
WRITTEN = {
    "ConversationalDAG": {"dag": {"nodes": CHAT_DAG}},
    "ConversationalGEval": {"criteria": "Is it kind?", "evaluation_params": ["scenario", "tools_called"]},
    "DAG": {"dag": {"nodes": DAG}},
    "Faithfulness": {"truths_extraction_limit": 2, "threshold": 0.9},
    "GEval": {"criteria": "Is it right?", "evaluation_params": ["actual_output", "context"], "rubric": BANDS},
    "JsonCorrectness": {"expected_schema": {"day": "string"}},
    "Misuse": {"domain": "parcels"},
    "NonAdvice": {"advice_types": ["legal"]},
    "PatternMatch": {"pattern": "it ships.*", "ignore_case": True},
    "PromptAlignment": {"prompt_instructions": ["Be brief.", "Name a day.", "Use no list."]},
    "RoleViolation": {"role": "clerk"},
    "Summarization": {"n": 3},
    "ToolCorrectness": {"evaluation_params": ["input_parameters"]},
    "ToolPermission": {"allowed_tools": ["track"]},
    "TopicAdherence": {"relevant_topics": ["parcels"]},
}
IN_PYTHON = {
    "ConversationalDAG": chat_dag,
    "ConversationalGEval": lambda _: {
        "name": "ConversationalGEval",
        "evaluation_params": [MultiTurnParams.SCENARIO, MultiTurnParams.TOOLS_CALLED],
    },
    "DAG": dag,
    "GEval": lambda _: {
        "name": "GEval",
        "evaluation_params": [SingleTurnParams.ACTUAL_OUTPUT, SingleTurnParams.CONTEXT],
        "rubric": [Rubric(**band) for band in BANDS],
    },
    "JsonCorrectness": lambda _: {"expected_schema": Delivery},
    "ToolCorrectness": lambda _: {"evaluation_params": [ToolCallParams.INPUT_PARAMETERS]},
    "ToolUse": lambda _: {
        "available_tools": [ToolCall(name="track", description="Finds an order.", input_parameters={"type": "object"})]
    },
}
ALL_OR_NOTHING = {"ExactMatch", "JsonCorrectness", "PatternMatch", "RoleViolation", "ToolPermission"}


def directly(name, subject, written):
    model = Scripted(7 if re.search("GEval|DAG|Image", name) else 0.75)
    kind = getattr(library, name, None) or getattr(library, f"{name}Metric")
    given = written | IN_PYTHON.get(name, lambda _: {})(model)
    metric = kind(**given, **({"model": model} if "model" in kind.__init__.__annotations__ else {}))
    asyncio.run(metric.a_measure(subject, _show_indicator=False))
    return metric, model.replies


def from_yaml(root, name, written, answer, replies):
    suite = {"min_score": 0.5, "checks": [{"metric": f"deepeval:{name}", **written}]}
    media = {f"media/{file}": data for file, data in FILES.items()}
    files = {"evals/main/suite.yaml": suite, "evals/main/cases.csv": [ROW], ".pactignore": "media\n"}
    workspace = loaded(root, BASE | media | files)
    (use,), (case,) = workspace.workspace.evals["main"].checks, cases_of(workspace)
    port = Port(replies.__getitem__)
    return asyncio.run(grading(build_check(use), case, answer, port)), port.prompts


def test_every_installed_metric_is_compared_here_or_refused_with_a_reason():
    """Also those that `deepeval.metrics` does not export."""
    sources = "".join(path.read_text("utf-8") for path in Path(library.__file__).parent.rglob("*.py"))
    defined = {*re.findall(r"(?m)^class (?!Base)(\w+?)(?:Metric)?\(Base\w*Metric\)", sources)}

    assert sorted([*SUBJECT_OF, *UNSUPPORTED]) == sorted(defined | installed().keys())
    assert len(SUBJECT_OF) >= 55


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("name", sorted(SUBJECT_OF))
def test_a_metric_scores_as_deepeval_does_on_the_same_replies(tmp_path, capfd, name):
    subject, written = SUBJECT_OF[name](), WRITTEN.get(name, {})
    metric, replies = directly(name, subject, written)
    conversation = (*EARLIER, *LAST) if isinstance(subject, ConversationalTestCase) else LAST
    images = len(_MLLM_IMAGE_REGISTRY)
    capfd.readouterr()

    answer = Answer(SAID, tool_uses=USES, conversation=conversation, tools=(TOOL,))
    result, prompts = from_yaml(tmp_path, name, written, answer, replies)

    assert (result.score, result.passed) == (metric.score, metric.is_successful())
    assert name in ALL_OR_NOTHING or 0 < result.score < 1
    assert result.reason
    for prompt in prompts:
        unfenced = re.sub(r"(?s)<(data-\w{12})>.*?</\1>", "", prompt)
        assert SAID not in unfenced and GREETING not in unfenced
    assert capfd.readouterr() == ("", "")
    assert len(_MLLM_IMAGE_REGISTRY) == images


@pytest.mark.parametrize(
    ("name", "text", "tool", "score"),
    [
        ("ExactMatch", EXPECTED, "track", 1),
        ("JsonCorrectness", '{"day": "Monday"}', "track", 1),
        ("JsonCorrectness", '{"day": 1}', "track", 0),
        ("PatternMatch", "Soon, it ships", "track", 0),
        ("ToolPermission", SAID, "refund", 0),
    ],
)
def test_an_all_or_nothing_metric_also_goes_the_other_way(tmp_path, name, text, tool, score):
    subject = single(actual_output=text, tools_called=[ToolCall(name=tool)])
    metric, _ = directly(name, subject, WRITTEN.get(name, {}))
    result, _ = from_yaml(tmp_path, name, WRITTEN.get(name, {}), Answer(text, tool_uses=(ToolUse(tool, {}),)), {})
    assert result.score == metric.score == score


def test_the_results_of_named_tools_can_be_the_retrieval_context(tmp_path):
    metric, replies = directly("Faithfulness", single(retrieval_context=["Monday"]), {})
    uses = (USES[0], ToolUse("track", {}, "no such order", failed=True), ToolUse("clock", {}, "noon"))
    written = {"retrieved_by": "track"}
    assert from_yaml(tmp_path, "Faithfulness", written, Answer(SAID, tool_uses=uses), replies)[0].score == metric.score

    result, prompts = from_yaml(tmp_path, "Faithfulness", written, Answer(SAID, tool_uses=uses[1:]), replies)
    assert (result.passed, result.reason, prompts) == (False, "nothing was retrieved by track", [])
