"""What follows from the weights' chat template: where reasoning starts, its switch, and how tools are called."""

import json

import pytest

from pact.harness.reasoning import answer_in
from pact_grid.tap.emulation import lift, lower
from tests.support.serving import bound, command_of

TURNS = "{% for m in messages %}{{ m.content }}{% endfor %}<|im_start|>assistant\n"
ALWAYS = "{% if messages %}{% set lead = 1 %}{% endif %}{{ lead }}" + TURNS + "<think>\n"
UNLESS_OFF = TURNS + "{% if enable_thinking is false %}<think>\n\n</think>\n\n{% else %}<think>\n{% endif %}"
IF_ON = TURNS + "{{ '<think>' if thinking else '</think>' }}"
BY_PROMPT = TURNS + "<think>{% if '/no_think' in messages[-1].content %}</think>{% endif %}"
TOKENS = {"added_tokens_decoder": {"7": {"content": "<think>"}, "8": {"content": "</think>"}}}
LABELS = {"type": "json_schema", "json_schema": {"schema": {"type": "string", "enum": ["billing"]}}}


def binding_for(tmp_path, template, tokenizer=None):
    files = {"chat_template.jinja": template, "tokenizer_config.json": json.dumps(tokenizer or {})}
    return bound(tmp_path, files).binding


def answer(binding, text, finish="length", asked="Which team?", reasoning=None, **settings):
    request = {"messages": [{"role": "user", "content": asked}], **settings}
    message = {"content": text, "reasoning": reasoning}
    lift(request, {"choices": [{"message": message, "finish_reason": finish}]}, binding)
    return answer_in(message["content"])


@pytest.mark.parametrize(
    ("template", "given"),
    [
        (ALWAYS, {}),
        (ALWAYS, {"finish": "stop", "stop": ["\n\n"]}),
        (UNLESS_OFF, {}),
        (BY_PROMPT, {}),
        (IF_ON, {"reasoning_effort": "high"}),
        (IF_ON, {"extra_body": {"chat_template_kwargs": {"thinking": True}}}),
        (TURNS + "<seed:think>", {}),
        ("{% generation %}{% endgeneration %}" + TURNS + "<think>Okay, ", {}),
    ],
)
def test_reasoning_that_the_template_opened_and_a_limit_ended_is_no_answer(tmp_path, template, given):
    assert answer(binding_for(tmp_path, template), "It could be billing, or", **given) == ""


@pytest.mark.parametrize(
    ("template", "given"),
    [
        (TURNS, {"asked": "What is <think>"}),
        (IF_ON, {}),
        (UNLESS_OFF, {"reasoning_effort": "none"}),
        (BY_PROMPT, {"asked": "Which team? /no_think"}),
        (ALWAYS, {"reasoning": "The engine has set this apart."}),
        (ALWAYS, {"response_format": LABELS, "finish": "stop", "stop": ["\n"]}),
        ("{% broken", {}),
    ],
)
def test_an_answer_that_is_cut_off_stays_an_answer(tmp_path, template, given):
    assert answer(binding_for(tmp_path, template), "billing", **given) == "billing"


@pytest.mark.parametrize("mark", ["think", "thought"])
def test_what_follows_the_closing_mark_is_the_answer(tmp_path, mark):
    binding = binding_for(tmp_path, f"{TURNS}<{mark}>\n")

    assert answer(binding, f"Not returns.</{mark}>billing", "stop") == "billing"


def test_a_template_is_also_found_in_the_tokenizers_config(tmp_path):
    config = {"chat_template": [{"name": "default", "template": ALWAYS}]}

    assert answer(bound(tmp_path, {"tokenizer_config.json": json.dumps(config)}).binding, "billing, or") == ""


@pytest.mark.parametrize(
    ("template", "tokenizer", "parser"),
    [(ALWAYS, TOKENS, "deepseek_r1"), (ALWAYS, {}, None), (UNLESS_OFF, TOKENS, None), (BY_PROMPT, TOKENS, None)],
)
def test_vllm_gets_a_parser_only_where_every_reply_starts_in_its_marks(tmp_path, template, tokenizer, parser):
    assert command_of(binding_for(tmp_path, template, tokenizer)).get("--reasoning-parser") == parser


@pytest.mark.parametrize(
    ("template", "effort", "sent"),
    [
        (UNLESS_OFF, "none", {"chat_template_kwargs": {"enable_thinking": False}}),
        (IF_ON, "low", {"reasoning_effort": "low", "chat_template_kwargs": {"thinking": True}}),
        ("Reasoning: {{ reasoning_effort }}" + TURNS, "low", {"reasoning_effort": "low"}),
    ],
)
def test_an_effort_reaches_the_template_in_its_own_words(tmp_path, template, effort, sent):
    request = {"messages": [], "reasoning_effort": effort}

    assert lower(request, binding_for(tmp_path, template)) == {"messages": [], **sent}


def test_an_effort_that_the_template_would_ignore_is_refused(tmp_path):
    assert "reasoning_effort" in binding_for(tmp_path, ALWAYS).refused


def with_tools(call):
    """A template that writes each earlier call as `call` does."""
    calls = "{% for each in m.tool_calls or [] %}{% set f = each.function %}" + call + "{% endfor %}"
    return "{{ tools | tojson(ensure_ascii=False) }}{% for m in messages %}{{ m.content }}" + calls + "{% endfor %}"


HERMES = with_tools("<tool_call>\n{{ f | tojson }}</tool_call>")
UNKNOWN = with_tools("CALL {{ f.name }} {{ f.arguments }}")


@pytest.mark.parametrize(
    ("template", "parser"),
    [
        (HERMES, "hermes"),
        (with_tools("<tool_call>\n<function={{ f.name }}>{{ f.arguments.text }}"), "qwen3_coder"),
        (with_tools("[TOOL_CALLS] [{{ f | tojson }}]"), "mistral"),
        (with_tools("[TOOL_CALLS]{{ f.name + '[ARGS]' + f.arguments }}"), "mistral"),
        (with_tools("assistant<|end_header_id|>\n\n{{ f | tojson }}"), "llama3_json"),
        (UNKNOWN, None),
        (with_tools(""), None),
        (TURNS, None),
    ],
)
def test_vllm_calls_tools_natively_where_the_template_writes_calls_in_a_known_form(tmp_path, template, parser):
    binding = binding_for(tmp_path, template)

    assert (command_of(binding).get("--tool-call-parser"), "tools" in binding.emulated) == (parser, parser is None)


@pytest.mark.parametrize(
    ("tokenizer", "written", "flags", "by_prompt"),
    [
        (HERMES, "prompt", [], True),
        (HERMES, None, ["--chat-template", "other.jinja"], True),
        (UNKNOWN, "native", [], False),
        (TURNS, "native", [], True),
        (TURNS, "native", ["--chat-template", "other.jinja"], False),
        ([{"name": "default", "template": TURNS}, {"name": "tool_use", "template": HERMES}], "native", [], False),
    ],
)
def test_what_the_catalogue_says_of_tools_holds_unless_the_model_would_not_see_them(
    tmp_path, tokenizer, written, flags, by_prompt
):
    files = {"tokenizer_config.json": json.dumps({"chat_template": tokenizer})}
    serving = {"tool_parser": "hermes", "flags": {"vllm": flags}}

    binding = bound(tmp_path, files, serving, capabilities={"tool_calling": written} if written else {}).binding

    assert ("tools" in binding.emulated) == by_prompt
