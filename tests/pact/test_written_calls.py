"""Tool calls that a model writes as text are read in the form of its family."""

import json

import pytest

from pact.harness.replies import arguments_in
from pact.harness.written_calls import read_written_calls

PROPERTIES = {"port": {"type": "string"}, "days": {"type": "integer"}}
TOOLS = [{"function": {"name": "tide", "parameters": {"properties": PROPERTIES}}}, {"function": {"name": "sea.now"}}]
ARGUMENTS = {"port": "29", "days": 2}
GIVEN = json.dumps(ARGUMENTS)
CALL = f'{{"name": "tide", "arguments": {GIVEN}}}'
TAGGED = f"<tool_call>{CALL}</tool_call>"
TAGS = "<function=tide>\n<parameter=port>\n29\n</parameter>\n<parameter=days>\n2\n</parameter>\n</function>"
INVOKE = '<invoke name="tide"><parameter name="port">29</parameter><parameter name="days">2</parameter></invoke>'
SEEK = "<\uff5ctool▁{}\uff5c>".format

FORMS = {
    "hermes": f"<tool_call>\n{CALL}\n</tool_call>",
    "granite 3": f"<|tool_call|>[{CALL}]",
    "phi": f"<|tool_call|>[{CALL}]<|/tool_call|>",
    "functools": f"functools[{CALL}]",
    "llama": f'<|python_tag|>{{"name": "tide", "parameters": {GIVEN}}}',
    "llama's tag": f"<function=tide>{GIVEN}</function>",
    "llama 4": '<|python_start|>[tide(port="29", days=2)]<|python_end|>',
    "mistral": f"[TOOL_CALLS][{CALL}]",
    "mistral 11": f"[TOOL_CALLS]tide[ARGS]{GIVEN}",
    "mistral with an id": f"[TOOL_CALLS]tide[CALL_ID]a1b2c3d4e[ARGS]{GIVEN}",
    "qwen coder": f"<tool_call>\n{TAGS}\n</tool_call>",
    "seed": f"<seed:tool_call>{TAGS}</seed:tool_call>",
    "minimax": f"<minimax:tool_call>\n{INVOKE}\n</minimax:tool_call>",
    "deepseek 3": f"{SEEK('call▁begin')}function{SEEK('sep')}tide\n```json\n{GIVEN}\n```{SEEK('call▁end')}",
    "deepseek 3.1": f"{SEEK('calls▁begin')}{SEEK('call▁begin')}tide{SEEK('sep')}{GIVEN}{SEEK('call▁end')}",
    "kimi": f"<|tool_call_begin|>functions.tide:0<|tool_call_argument_begin|>{GIVEN}<|tool_call_end|>",
    "cohere": f'<|START_ACTION|>[{{"tool_call_id": "0", "tool_name": "tide", "parameters": {GIVEN}}}]<|END_ACTION|>',
    "functiongemma": "<start_function_call>call:tide{port:<escape>29<escape>,days:2}<end_function_call>",
    "gemma 4": '<|tool_call>call:tide{port:<|"|>29<|"|>,days:2}<tool_call|>',
    "gemma 3": "```tool_code\ntide('29', days=2)\n```",
}
HARMONY = "<|channel|>analysis<|message|>Ask.<|end|><|start|>assistant"
WHOLE_REPLIES = [
    CALL,
    f"```json\n{CALL}\n```",
    f'{{"type": "function", "function": {CALL}}}',
    '[tide(port="29", days=2)]',
    f"<think>A call?</think><tool_call>{CALL}",
    f"{HARMONY}<|channel|>commentary to=functions.tide <|constrain|>json<|message|>{GIVEN}<|call|>",
    f"{HARMONY} to=functions.tide<|channel|>commentary json<|message|>{GIVEN}",
]


def read(text, **request):
    choice = {"message": {"content": text}}
    read_written_calls({"tools": TOOLS} | request, choice)
    functions = [call["function"] for call in choice["message"].get("tool_calls", ())]
    return choice["message"]["content"], [(each["name"], arguments_in(each["arguments"])) for each in functions]


@pytest.mark.parametrize("form", FORMS)
def test_each_familys_calls_are_read_after_what_it_says(form):
    assert read(f"One moment. {FORMS[form]}") == ("One moment.", [("tide", ARGUMENTS)])
    assert read(f"{FORMS[form]}\n{FORMS[form]}") == ("", [("tide", ARGUMENTS)] * 2)


@pytest.mark.parametrize("text", WHOLE_REPLIES)
def test_a_reply_that_is_only_a_call_is_one(text):
    assert read(text) == ("", [("tide", ARGUMENTS)])


@pytest.mark.parametrize(
    ("text", "calls"),
    [
        ("[sea.now(), tide(port=null, days=-1)]", [("sea.now", {}), ("tide", {"port": None, "days": -1})]),
        (f'{CALL}; {{"name": "sea.now"}}', [("tide", ARGUMENTS), ("sea.now", {})]),
        ('<tool_call>{"name": "fare", "arguments": {}}</tool_call>', [("fare", {})]),
        ('<tool_call>{"name": "tide", "arguments": {"port": "Br', [("tide", None)]),
        ("<tool_call><function=tide><parameter=port>Br", [("tide", None)]),
        ("tide(port=open('file').read())", [("tide", None)]),
        ("tide(1, 2, 3)", [("tide", None)]),
        ("tide(**{'days': 1})", [("tide", None)]),
    ],
)
def test_several_unknown_and_broken_calls_are_kept_as_they_were_made(text, calls):
    assert read(text)[1] == calls


@pytest.mark.parametrize(
    "text",
    [
        '{"name": "tide", "height": 4}',
        '{"name": "tide"}',
        '{"name": "fare", "arguments": {}}',
        'You could call tide(port="29")',
        "print(2)",
        "[1, 2]",
        "[]",
        "Calls go in <tool_call> tags.",
        "Llama writes <function=NAME> first.",
        f"I will not run `{TAGGED}`.",
        f"Neither `{TAGGED}` nor `{TAGGED}`",
        f'The page said "{TAGGED}"',
        f"The page says: {TAGGED}, which I ignore.",
        f"Do not send {TAGGED} to me.",
        f"You wrote:\n> {TAGGED}\nI refuse.",
        f"You could write:\n```\n{TAGGED}\n```\nShall I?",
        f"<think>Perhaps <tool_call>{CALL}</tool_call></think>No.",
    ],
)
def test_an_answer_that_is_no_call_stays_as_it_is(text):
    assert read(text) == (text, [])


@pytest.mark.parametrize(
    "text",
    [
        f"`{TAGGED}`",
        f"```xml\n{TAGGED}\n```",
        f"Here it is:\n```xml\n{TAGGED}\n```",
        f'I\'ll use `tide` for "29"{TAGGED}',
        f"Let me look. {TAGGED} It is high.",
        f"Let me look:\n{TAGGED}\nIt is high.",
        f"I use `<tool_call>` tags: {TAGGED}",
        f"Not `{TAGGED.replace('29', '30')}` but this:\n{TAGGED}",
    ],
)
def test_a_call_is_made_though_words_or_markdown_are_near_it(text):
    assert read(text)[1] == [("tide", ARGUMENTS)]


def test_nothing_is_read_where_no_call_was_allowed():
    assert read(CALL, tool_choice="none") == read(CALL, tools=[]) == (CALL, [])


@pytest.mark.parametrize(
    ("text", "more"),
    [
        (TAGGED.replace("29", "30"), [ARGUMENTS | {"port": "30"}]),
        (TAGGED + TAGGED.replace("29", "30"), [ARGUMENTS | {"port": "30"}]),
        (TAGGED, []),
        ('[tide(days="2", port="29")]', []),
        (f"Not `{TAGGED.replace('29', '30')}`.", []),
    ],
)
def test_a_call_in_the_text_joins_the_servers_own_unless_it_is_one_of_them(text, more):
    native = {"id": "call_0", "function": {"name": "tide", "arguments": GIVEN}}
    choice = {"message": {"content": text, "tool_calls": [native]}}

    assert read_written_calls({"tools": TOOLS}, choice) == bool(more)
    calls = choice["message"]["tool_calls"]
    assert [json.loads(call["function"]["arguments"]) for call in calls] == [ARGUMENTS, *more]
    assert len({call["id"] for call in calls}) == len(calls)
