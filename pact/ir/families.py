"""Model families as data: how each marks its reasoning, its tool calls and its turns, and what its servers refuse.

A server may call a model anything, so every reply is read for the marks of all families.
"""

from enum import StrEnum
from typing import Literal, NamedTuple


class Quirk(StrEnum):
    """Something that a model's server will not take, and that a request can do without."""

    MAX_COMPLETION_TOKENS = "max_completion_tokens"
    """`max_tokens` is sent under this name."""
    MAX_TOKENS = "max_tokens"
    """An app's `max_completion_tokens` is sent under this name."""
    NO_TEMPERATURE = "no_temperature"
    """The temperature of the built-in profile or of a built-in loop is left out, so answers may vary."""
    NO_STREAM_OPTIONS = "no_stream_options"
    """A stream does not ask for a count of its tokens. If it then gets none, its cost and `tpot` are unknown."""
    NO_TOOLS = "no_tools"
    """Tools are offered in the prompt."""
    NO_SYSTEM_ROLE = "no_system_role"
    """The instructions go at the start of the user's message."""
    PLAIN_TOOL_NAMES = "plain_tool_names"
    """A tool is offered under a name of at most 64 letters, digits, `_` and `-`. Checks still use its own name."""
    SHORT_CALL_IDS = "short_call_ids"
    """Each earlier call has nine letters and digits as its id, as Mistral's models need."""
    BLANK_REASONING = "blank_reasoning"
    """An earlier reply with no reasoning has a space as its `reasoning_content`, as DeepSeek and Kimi demand."""
    NO_REASONING_BACK = "no_reasoning_back"
    """The plain reasoning of earlier turns is not sent back."""
    NO_SIGNATURES_BACK = "no_signatures_back"
    """The signed or encrypted reasoning of earlier turns is not sent back."""
    NO_JUDGE_SCHEMA = "no_judge_schema"
    """A judge is not sent the schema of its reply, which its prompt describes too. An agent's is never left out."""
    CALLS_IN_TEXT = "calls_in_text"
    """The server leaves tool calls in the reply's text, and they are read there."""


class ReasoningMarks(NamedTuple):
    """What a model puts around the reasoning that its reply opens with."""

    openings: tuple[str, ...]
    closing: str
    """A regular expression, which also takes in whatever announces the answer."""
    kind: Literal["tokens", "template", "tags", "words"] = "tokens"
    """How sure a sign they are.

    `tokens` are nothing else. With `template` the opening may lie in the prompt, so the closing alone counts.
    `tags` are also what a user may ask for, and count only where the prompt does not hold them.
    `words` may begin any answer, and so count only where they are closed too.
    """
    vllm_parser: str | None = None
    """vLLM's reasoning parser for a reply that starts inside them. It needs both marks to be single tokens."""


class TurnMarks(NamedTuple):
    """The tokens around one turn of a conversation."""

    start: str
    """A regular expression."""
    end: str


class ToolForm(NamedTuple):
    """How a model writes a tool call."""

    opening: str
    """A regular expression for what stands just before the tool's name."""
    vllm_parser: str


class CallMarks(NamedTuple):
    """What a model puts around tool calls in its text. Both are regular expressions without groups."""

    opening: str
    closing: str = r"\Z"


class Family(NamedTuple):
    """Models that share a chat format."""

    reasoning: tuple[ReasoningMarks, ...] = ()
    turns: tuple[TurnMarks, ...] = ()
    quirks: tuple[Quirk, ...] = ()
    """Those that hold from the first request, for a model that names this as its `family`."""
    tool_forms: tuple[ToolForm, ...] = ()
    calls: tuple[CallMarks, ...] = ()
    """By which its calls are found where a server leaves them in the text."""
    answer_tokens: tuple[str, ...] = ()
    """Those that it puts around the result within its answer. They are no part of the text."""


THINKING_SWITCHES = ("enable_thinking", "thinking")
"""What chat templates call the option that turns reasoning on and off."""

_THINK = ReasoningMarks(("<think>",), "</think>", "template", "deepseek_r1")
_CHATML = TurnMarks(r"<\|im_start\|>", "<|im_end|>")
_END_OF_TEXT = TurnMarks(r"<\|startoftext\|>", "<|endoftext|>")
_SENTENCE = TurnMarks(r"<s(?:\s[^<>]*)?>", "</s>")
_HARMONY = r"<\|start\|>"
_NAME_IN_JSON = r'\s*\{\s*"name":\s*"'
_HERMES = ToolForm("<tool_call>" + _NAME_IN_JSON, "hermes")
_TOOL_CALL = CallMarks("<tool_call>", "</tool_call>")
_TOOL_CALL_TOKEN = CallMarks(r"<\|tool_call\|>", r"<\|/tool_call\|>")

FAMILIES = {
    "cohere": Family(
        (ReasoningMarks(("<|START_THINKING|>", "<|START_RESPONSE|>"), r"<\|START_RESPONSE\|>|<\|END_THINKING\|>"),),
        (
            TurnMarks(r"<\|START_RESPONSE\|>", "<|END_RESPONSE|>"),
            TurnMarks(r"<\|START_OF_TURN_TOKEN\|>", "<|END_OF_TURN_TOKEN|>"),
        ),
        calls=(CallMarks(r"<\|START_ACTION\|>", r"<\|END_ACTION\|>"),),
    ),
    "deepseek": Family(
        (_THINK,),
        (TurnMarks("<\uff5cUser\uff5c>", "<\uff5cend▁of▁sentence\uff5c>"), TurnMarks("### Instruction:", "<|EOT|>")),
        calls=(
            CallMarks(
                "(?:<\uff5ctool▁calls▁begin\uff5c>)?<\uff5ctool▁call▁begin\uff5c>(?:function<\uff5ctool▁sep\uff5c>)?",
                "<\uff5ctool▁call▁end\uff5c>",
            ),
        ),
    ),
    "exaone": Family(
        (_THINK, ReasoningMarks(("<thought>",), "</thought>", "tags")), (TurnMarks(r"\[\|user\|]", "[|endofturn|]"),)
    ),
    "gemma": Family(
        (ReasoningMarks(("<|channel>",), r"<channel\|>"),),
        (TurnMarks("<start_of_turn>", "<end_of_turn>"), TurnMarks(r"<\|turn>", "<turn|>"), TurnMarks("<bos>", "<eos>")),
        calls=(
            CallMarks("<start_function_call>call:", "<end_function_call>"),
            CallMarks(r"<\|tool_call>call:", r"<tool_call\|>"),
            CallMarks("```tool_code", "```"),
        ),
    ),
    "glm": Family((_THINK,), answer_tokens=("<|begin_of_box|>", "<|end_of_box|>")),
    "gpt-oss": Family(
        (
            ReasoningMarks(
                ("<|channel|>", "<|start|>assistant", "assistant<|channel|>"),
                r"<\|channel\|>final ?(?:<\|constrain\|>\w+)?<\|message\|>"
                r"|(?:<\|channel\|>commentary|<\|start\|>assistant) (?=to=functions\.)",
                "template",
            ),
            # The same, from a server that skips special tokens; and as Bedrock rewrites it.
            ReasoningMarks(("analysisWe ", "analysisThe ", "analysisUser ", "analysisI "), "assistantfinal"),
            ReasoningMarks(("analysis",), "assistantfinal", "words"),
            ReasoningMarks(("<reasoning>",), "</reasoning>", "tags"),
        ),
        (TurnMarks(_HARMONY, "<|return|>"), TurnMarks(_HARMONY, "<|end|>")),
        tool_forms=(ToolForm(r"assistant to=functions\.", "openai"),),
        calls=(CallMarks(r"\bto=functions\.", r"<\|call\|>"),),
    ),
    "granite": Family(
        (
            _THINK,
            ReasoningMarks(
                ("Here is my thought process:", "Here's my thought process:"), "Here(?: is|'s) my response:", "words"
            ),
        ),
        (TurnMarks(r"<\|start_of_role\|>", "<|end_of_text|>"),),
        tool_forms=(_HERMES,),
        calls=(_TOOL_CALL, _TOOL_CALL_TOKEN),
    ),
    "kimi": Family(
        (_THINK, ReasoningMarks(("◁think▷",), "◁/think▷")),
        (_CHATML,),
        tool_forms=(ToolForm(r"<\|tool_call_begin\|>(?:functions\.)?", "kimi_k2"),),
        calls=(
            CallMarks(
                r"(?:<\|tool_calls_section_begin\|>)?<\|tool_call_begin\|>(?:functions\.)?", r"<\|tool_call_end\|>"
            ),
        ),
    ),
    "llama": Family(
        turns=(
            TurnMarks(r"<\|start_header_id\|>", "<|eot_id|>"),
            TurnMarks(r"<\|start_header_id\|>", "<|eom_id|>"),
            TurnMarks(r"<\|header_start\|>", "<|eot|>"),
            TurnMarks(r"<\|begin_of_text\|>", "<|end_of_text|>"),
            _SENTENCE,
        ),
        tool_forms=(ToolForm(r"assistant<\|end_header_id\|>" + _NAME_IN_JSON, "llama3_json"),),
        calls=(CallMarks(r"<\|python_(?:tag|start)\|>", r"<\|python_end\|>"), CallMarks("(?=<function=)")),
    ),
    "minimax": Family(
        (_THINK, ReasoningMarks(("<mm:think>",), "</mm:think>", "template")),
        tool_forms=(ToolForm(r'<minimax:tool_call>\s*<invoke name="', "minimax_m2"),),
        calls=(CallMarks("<minimax:tool_call>", "</minimax:tool_call>"),),
    ),
    "mistral": Family(
        (ReasoningMarks(("[THINK]",), r"\[/THINK]", "template"),),
        (_SENTENCE,),
        (Quirk.SHORT_CALL_IDS,),
        (ToolForm(rf"\[TOOL_CALLS]\s*(?:\[{_NAME_IN_JSON})?", "mistral"),),
        (CallMarks(r"\[TOOL_CALLS]"),),
    ),
    "nova": Family((ReasoningMarks(("<thinking>",), "</thinking>", "tags"),)),
    "openai-reasoning": Family(quirks=(Quirk.MAX_COMPLETION_TOKENS, Quirk.NO_TEMPERATURE, Quirk.PLAIN_TOOL_NAMES)),
    "openthinker": Family(
        (
            ReasoningMarks(
                ("<|begin_of_thought|>", "<|begin_of_solution|>"), r"<\|begin_of_solution\|>|<\|end_of_thought\|>"
            ),
        ),
        (TurnMarks(r"<\|begin_of_solution\|>", "<|end_of_solution|>"), _CHATML),
    ),
    "phi": Family(
        (_THINK,),
        (TurnMarks(r"<\|(?:user|assistant)\|>", "<|end|>"), _CHATML, _END_OF_TEXT),
        calls=(_TOOL_CALL_TOKEN, CallMarks(r"\bfunctools(?=\[)")),
    ),
    "qwen": Family(
        (_THINK,),
        (_CHATML, _END_OF_TEXT),
        tool_forms=(_HERMES, ToolForm(r"<tool_call>\s*<function=", "qwen3_coder")),
        calls=(_TOOL_CALL,),
    ),
    "seed": Family(
        (ReasoningMarks(("<seed:think>",), "</seed:think>", "template", "seed_oss"),),
        (TurnMarks("<seed:bos>", "<seed:eos>"),),
        tool_forms=(ToolForm(r"<seed:tool_call>\s*<function=", "seed_oss"),),
        calls=(CallMarks("<seed:tool_call>", "</seed:tool_call>"),),
    ),
    "smollm": Family((_THINK,), (_CHATML, _END_OF_TEXT), calls=(_TOOL_CALL,)),
}
