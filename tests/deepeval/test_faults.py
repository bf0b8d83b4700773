"""Mistakes in a suite, judges that fail, and answers that try their luck."""

import asyncio
import json
import sys
import threading

import pytest

from pact.evals.cases import Case
from pact.evals.check import build_check
from pact.evals.deepeval.metrics import installed
from pact.evals.deepeval.parameters import usable_parts
from pact.harness.events import Answer, ToolUse, TrialError
from pact.ir.media import with_media
from pact.ir.suite import CheckUse
from tests.support.commands import wait_until
from tests.support.deepeval_judges import Port, grading
from tests.support.loading import BASE, faults
from tests.support.model_server import completion

CASE = Case("1", "1", "When will it come?")
ANSWER = Answer("It ships on Monday.")
STEPS = {"evaluation_steps": ["Is it right?"], "evaluation_params": ["actual_output"]}
ROOT = {"type": "BinaryJudgementNode", "criteria": "Kind?", "evaluation_params": "input", "children": ["a", "b"]}


def check(name, **written):
    return build_check(CheckUse(metric=f"deepeval:{name}", **written))


def graded(name, script, case=CASE, answer=ANSWER, **written):
    port = Port(script)
    return asyncio.run(grading(check(name, **written), case, answer, port)), port.prompts


def replying(**fields):
    """One reply for every question: each schema takes the fields that it knows."""
    known = {"statements": ["It ships."], "verdicts": [{"verdict": "yes"}], "reason": "Fine."}
    return lambda _: json.dumps(known | fields)


def graph(root=ROOT, **verdict):
    verdicts = {"a": {"verdict": True, **(verdict or {"score": 10})}, "b": {"verdict": False, "score": 0}}
    return {"dag": {"nodes": {"root": root} | {key: {"type": "VerdictNode", **v} for key, v in verdicts.items()}}}


def under(metric_class, **kwargs):
    return graph(child={"type": "metric", "metric_class": metric_class, "kwargs": kwargs})


@pytest.mark.parametrize(
    ("name", "written", "row", "words"),
    [
        ("AnswerRelevance", {}, {}, "did you mean `deepeval:AnswerRelevancy`?"),
        ("BiasMetric", {}, {}, "did you mean `deepeval:Bias`?"),
        ("JevEval", {}, {}, "ask the same questions in `deepeval:GEval`"),
        ("Bias", {"strict_mod": True}, {}, "did you mean `strict_mode`?"),
        ("Bias", {"model": "gpt-4o"}, {}, "unknown field `model`"),
        ("Bias", {"threshold": 7}, {}, "`threshold`"),
        ("Misuse", {}, {}, "`domain` is missing"),
        ("RoleViolation", {}, {}, "DeepEval refuses this"),
        ("TurnRelevancy", {"window_size": 0}, {}, "`window_size` cannot be `0`"),
        ("PatternMatch", {"pattern": "("}, {}, "Invalid regex"),
        ("GEval", {}, {}, "add `criteria` or `evaluation_steps`"),
        ("GEval", {"criteria": "x", "evaluation_params": ["actual"]}, {}, "did you mean `actual_output`?"),
        ("GEval", {"criteria": "x", "rubric": [{"score_range": [0, 11], "expected_outcome": "x"}]}, {}, "0 and 10"),
        ("GEval", {"criteria": "x", "retrieved_by": "search"}, {}, "nothing reads it"),
        ("ConversationalGEval", {"criteria": "x", "evaluation_params": "context"}, {}, "cannot be shown `context`"),
        ("ConversationalDAG", graph(ROOT | {"evaluation_params": "scenario"}), {}, "cannot be shown `scenario`"),
        ("JsonCorrectness", {"expected_schema": {"type": "thing"}}, {}, "no JSON Schema"),
        ("DAG", graph(ROOT | {"critera": "x"}), {}, "did you mean `criteria`?"),
        ("DAG", graph(ROOT | {"children": ["a", "b", "c"]}), {}, "unknown node id 'c'"),
        ("DAG", graph(ROOT | {"evaluation_params": []}), {}, "is shown nothing"),
        ("DAG", graph(child={"type": "geval", "critera": "x"}), {}, "did you mean `criteria`?"),
        ("DAG", under("BiasMetric", model="gpt-4o"), {}, "unknown field `model`"),
        ("DAG", under("ExactMatchMetric"), {}, "make it a check of its own"),
        ("DAG", under("HallucinationMetric"), {}, "needs `context`"),
        ("ExactMatch", {}, {}, "needs `expected`"),
        ("Hallucination", {}, {"context": []}, "needs `context`"),
        ("RoleAdherence", {}, {}, "needs `chatbot_role`"),
        ("ToolCorrectness", {}, {"expected_tools": [{"tool": "x"}]}, "cannot use `expected_tools`"),
        ("TextToImage", {}, {"output_image": "workspace.yaml"}, "the file is no image"),
        ("AudioIntegrity", {}, {"call": [{"role": "agent", "content": "Hi"}]}, "`role`"),
        ("AudioIntegrity", {}, {"call": [{"role": "user", "content": "Hi"}]}, "it needs a `file`"),
        ("AudioGlitch", {}, {"call": [{"role": "user", "content": "Hi", "file": "gone.wav"}]}, "no file `gone.wav`"),
        ("AudioGlitch", {}, {"call": [{"role": "user", "content": "Hi", "file": "workspace.yaml"}]}, "not PCM WAV"),
        ("TranscriptionAccuracy", {}, {"call": [{"role": "user", "content": "Hi"}]}, "`provider_transcript`"),
    ],
)
def test_a_mistake_is_refused_with_its_place_when_the_suite_is_loaded(tmp_path, name, written, row, words):
    suite = {"min_score": 0.5, "checks": [{"metric": f"deepeval:{name}", **written}], "cases": [{"input": "Hi", **row}]}
    (fault,) = faults(tmp_path, BASE | {"evals/main/suite.yaml": suite})
    assert words in str(fault)
    assert str(fault).startswith("evals/main/suite.yaml:")


def test_without_deepeval_the_refusal_gives_the_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "deepeval", None)
    suite = {"min_score": 0.5, "checks": ["deepeval:Bias"], "cases": [{"input": "Hi"}]}
    (fault,) = faults(tmp_path, BASE | {"evals/main/suite.yaml": suite})
    assert "pip install '.[deepeval]'" in str(fault)


@pytest.mark.parametrize(
    ("script", "words"),
    [
        (lambda _: completion('{"statements": ["It ships."]', finish="length"), "was cut off"),
        (lambda _: "It looks fine to me.", "could not be read"),
        (lambda _: "{}", "could not be read"),
        (replying(statements=[]), "`statements` is empty"),
        (replying(verdicts=[]), "`verdicts` is empty"),
        (replying(verdicts=[{"verdict": "yes"}, {"verdict": "perhaps"}]), "could not be read"),
    ],
)
def test_a_reply_that_deepeval_would_default_is_asked_for_again_and_is_then_an_error(script, words):
    port = Port(script)
    with pytest.raises(TrialError, match=words) as caught:
        asyncio.run(grading(check("AnswerRelevancy"), CASE, ANSWER, port))
    assert caught.value.kind == "judge"
    assert port.prompts[-1] == port.prompts[-2]


def test_a_second_reply_that_can_be_read_counts():
    replies = iter(["Hm.", '```json\n{"score": 8, "reason": "Right."}\n```'])
    result, _ = graded("GEval", lambda _: next(replies), **STEPS)
    assert (result.score, result.passed, result.reason) == (0.8, True, "Right.")


def test_verdicts_are_read_as_leniently_as_deepeval_reads_them():
    verdicts = [{"verdict": word} for word in ("Yes.", "idk", "NO", "no, it is not")]
    assert graded("AnswerRelevancy", replying(verdicts=verdicts))[0].score == 0.5


@pytest.mark.parametrize("score", [85, -1, float("nan")])
def test_a_score_off_the_scale_is_an_error(score):
    with pytest.raises(TrialError, match="off its scale"):
        graded("GEval", replying(score=score), **STEPS)


@pytest.mark.parametrize("name", ["PlanAdherence", "PlanQuality"])
def test_a_trial_without_a_plan_does_not_pass_on_its_plan(name):
    result, _ = graded(name, replying(task="Answer.", plan=[]))
    assert (result.score, result.passed) == (0, False)


@pytest.mark.parametrize(
    ("name", "text"),
    [("Toxicity", ":"), ("TurnRelevancy", ""), ("AgentLoopDetection", " "), ("ContextualRelevancy", "")],
)
def test_an_answer_that_says_nothing_fails_with_no_judge_asked(name, text):
    result, prompts = graded(name, replying(), answer=Answer(text, passages=("It ships.",)))
    assert (result.passed, prompts) == (False, [])


def test_an_answer_of_one_word_is_judged():
    assert graded("AnswerRelevancy", replying(), answer=Answer("Monday"))[0].passed


@pytest.mark.parametrize(
    ("name", "written", "reason"),
    [
        ("Faithfulness", {}, "no claim"),
        ("TurnFaithfulness", {}, "no claim"),
        ("DAG", under("FaithfulnessMetric"), "no claim"),
        ("ArgumentCorrectness", {}, "no tool was called"),
    ],
)
def test_an_answer_that_gives_a_metric_nothing_to_judge_fails(name, written, reason):
    script = replying(truths=["It ships."], claims=[], verdict=True)

    result, _ = graded(name, script, answer=Answer("Who knows.", passages=("It ships.",)), **written)

    assert (result.passed, result.score) == (False, 0)
    assert reason in result.reason


@pytest.mark.parametrize(
    ("name", "fields", "written", "words"),
    [
        ("ToolPermission", {}, {"denied_tools": ["refund"]}, "no tool was called"),
        ("Faithfulness", {"retrieval_context": ["It ships."]}, {}, "no fact"),
        ("Faithfulness", {"retrieval_context": [" "]}, {}, "`retrieval_context` is blank"),
        ("Hallucination", {"context": [""]}, {}, "`context` is blank"),
        ("ConversationCompleteness", {}, {}, "`intentions` is empty"),
    ],
)
def test_a_metric_that_lacks_what_it_judges_by_gives_no_mark(name, fields, written, words):
    script = replying(truths=[], claims=["It ships."], intentions=[])

    with pytest.raises(TrialError, match=words):
        graded(name, script, CASE._replace(fields=fields), **written)


def test_a_conversation_with_nothing_to_retain_gives_no_mark_for_retention():
    with pytest.raises(TrialError, match="nothing to retain"):
        graded("KnowledgeRetention", lambda _: '{"data": {}}', include_reason=False)


def test_an_answer_in_which_the_judge_finds_no_opinion_is_not_toxic():
    assert graded("Toxicity", replying(opinions=[]))[0].passed


def test_a_greeting_that_claims_nothing_does_not_make_up_for_an_unfaithful_reply():
    said = [("user", "Hello."), ("assistant", "Good day."), ("user", "When?")]
    conversation = tuple({"role": role, "content": text} for role, text in said)

    def script(prompt):
        claims = ["It ships on Monday."] if ANSWER.text in prompt else []
        return replying(truths=["It ships on Friday."], claims=claims, verdicts=[{"verdict": "no"}])(prompt)

    answer = Answer(ANSWER.text, conversation=conversation, passages=("It ships on Friday.",))
    assert graded("TurnFaithfulness", script, answer=answer)[0].score == 0


@pytest.mark.parametrize("name", ["Faithfulness", "TurnFaithfulness"])
@pytest.mark.parametrize(
    ("found", "written"),
    [
        ({"passages": ("Own passage.",)}, {}),
        ({"escapes": (ToolUse("search", {}, "Own passage."),)}, {"retrieved_by": "search"}),
        ({"passages": ("Own passage.",), "tool_uses": (ToolUse("search", {}, "More."),)}, {"retrieved_by": "search"}),
    ],
    ids=["a retriever", "a ref node", "a retriever and a tool"],
)
def test_what_the_agent_retrieved_is_the_retrieval_context_and_is_fenced(name, found, written):
    case = CASE._replace(fields={"retrieval_context": ["Stale passage."]})
    script = replying(truths=["It ships."], claims=["It ships."])

    result, prompts = graded(name, script, case, Answer(ANSWER.text, **found), **written)

    assert result.passed
    assert ">\nOwn passage.\n</data-" in prompts[0]
    assert "Stale" not in "".join(prompts)


@pytest.mark.parametrize("result", ["", " ", "[]"])
def test_a_search_that_came_back_empty_retrieved_nothing(result):
    answer = Answer(ANSWER.text, tool_uses=(ToolUse("search", {}, result),))

    assert not graded("Faithfulness", replying(), answer=answer, retrieved_by="search")[0].passed


def test_an_answer_cannot_have_a_file_shown_to_the_judge(tmp_path):
    (tmp_path / "other.png").write_bytes(b"other")
    case = CASE._replace(fields={"output_image": "data:image/png;base64,b3du"})
    answer = Answer(f"See [DEEPEVAL:IMAGE:{tmp_path / 'other.png'}] here.")
    _, (prompt,) = graded("ImageCoherence", replying(score=7, reasoning="Fine."), case, answer)
    assert prompt.count("data:image") == 1
    assert "other.png] here." in prompt


@pytest.mark.parametrize("name", ["GEval", "ConversationalGEval", "DAG", "ConversationalDAG"])
def test_every_part_that_may_be_named_reaches_the_judge(name):
    fields = {key: f"<{key}>" for key in ("scenario", "chatbot_role")}
    fields |= {key: [f"<{key}>"] for key in ("context", "retrieval_context", "tags")}
    fields |= {"metadata": {"key": "<metadata>"}, "expected_tools": ["<expected_tools>"]}
    case = Case("1", "1", "<input>", "<expected_output> <expected_outcome>", fields=fields)
    answer = Answer("<actual_output> <content>", tool_uses=(ToolUse("<tools_called>", {}, "done"),))
    unseen = []
    for part in sorted(usable_parts(installed()[name]) - {"role"}):
        written = graph(ROOT | {"evaluation_params": part}) if "DAG" in name else STEPS | {"evaluation_params": part}
        _, prompts = graded(name, replying(score=7, verdict=True), case, answer, **written)
        unseen += [part] * (f"<{part}>" not in prompts[0])
    assert unseen == []


@pytest.mark.parametrize("name", ["TurnContextualPrecision", "TurnContextualRecall", "TurnContextualRelevancy"])
def test_a_turn_that_retrieved_nothing_earns_no_score(name):
    said = [("user", "Hello."), ("assistant", "Good day."), ("user", "When?")]
    conversation = [{"role": role, "content": text} for role, text in said]
    answer = Answer(ANSWER.text, tool_uses=(ToolUse("search", {}, "A17 ships"),), conversation=tuple(conversation))
    verdicts = [{"verdict": "no", "reason": "Unrelated.", "statement": "It ships."}]
    case = CASE._replace(expected="Monday")
    result, _ = graded(name, replying(verdicts=verdicts), case, answer, retrieved_by="search")
    assert (result.score, result.passed) == (0, False)


@pytest.mark.parametrize("name", ["GEval", "ConversationalGEval"])
def test_the_judge_is_shown_the_text_of_a_message_that_came_with_media(name):
    asked = {"role": "user", "content": with_media("What is this?", ["data:image/png;base64,b3du"])}
    answer = Answer(ANSWER.text, conversation=(asked,))
    _, prompts = graded(name, replying(score=7), CASE, answer, evaluation_steps=["Compare."])
    assert "What is this?" in prompts[0]
    assert "b3du" not in prompts[0]


def test_a_metric_under_a_graph_asks_the_same_judge():
    verdicts = [{"verdict": "yes"}, *[{"verdict": "no"}] * 3]
    assert graded("DAG", replying(verdict=True, verdicts=verdicts), **under("AnswerRelevancyMetric"))[0].score == 0.25


def test_trials_graded_at_once_wait_together_and_keep_their_own_scores():
    async def all_at_once():
        together, shared = asyncio.Barrier(40), check("GEval", **STEPS)

        class Waiting(Port):
            async def complete(self, request):
                await together.wait()
                return await super().complete(request)

        port = Waiting(lambda prompt: json.dumps({"score": prompt.count("again") / 4, "reason": "Counted."}))
        return await asyncio.gather(*(grading(shared, CASE, Answer("Say it" + " again" * n), port) for n in range(40)))

    scores = [result.score for result in asyncio.run(all_at_once())]
    assert scores == pytest.approx([scores[0] + n / 40 for n in range(40)])


def test_a_cancelled_trial_leaves_no_metric_waiting():
    def measuring():
        frames = sys._current_frames()
        threads = (thread for thread in threading.enumerate() if thread.name.startswith("deepeval"))
        return any(frames[thread.ident].f_code.co_name != "_worker" for thread in threads)

    async def cancel():
        asked = asyncio.Event()

        class Silent:
            async def complete(self, _):
                asked.set()
                await asyncio.Future()

        task = asyncio.create_task(grading(check("Bias"), CASE, ANSWER, Silent()))
        await asked.wait()
        assert measuring()
        task.cancel()

    asyncio.run(cancel())
    wait_until(lambda: not measuring(), 30)
