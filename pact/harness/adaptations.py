"""The table of adaptations: for each quirk, how servers word their refusal, and how the request is respelled."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from pact.harness import respelling
from pact.harness.prompted_tools import with_tools_in_prompt
from pact.harness.respelling import ChatRequest
from pact.ir.families import Quirk


class Adaptation(NamedTuple):
    """What is done about one quirk."""

    refusal: str
    """A regular expression for what a server says of it, in lower case."""
    respell: Callable[[ChatRequest], ChatRequest]
    note: str
    """What a report says was done."""


_NOT_TAKEN = (
    "(?:unsupported|unrecognized|unknown|unexpected|extra_forbidden|additional propert"
    "|(?:not|n't) (?:be )?(?:support|allow|permit|accept|enabled|recogni))"
)


def not_taken(field: str) -> str:
    """Matches where a field is named close to words that say that it is not taken at all."""
    return f"(?:{field}).{{0,80}}{_NOT_TAKEN}|{_NOT_TAKEN}.{{0,80}}(?:{field})"


ADAPTATIONS = {
    Quirk.MAX_COMPLETION_TOKENS: Adaptation(
        # A server that only finds the value too high might ignore the other name, and the limit with it.
        r"^(?!.*(?:too large|too high|exceed|at most|less than|context length|maximum))(?=.*max_completion_tokens)"
        rf"|(?:unsupported|unrecognized|unknown)[a-z_ ]{{0,30}}\W{{1,5}}max_tokens|max_tokens\W{{1,4}}is {_NOT_TAKEN}",
        respelling.with_max_completion_tokens,
        "`max_tokens` sent as `max_completion_tokens`",
    ),
    Quirk.MAX_TOKENS: Adaptation(
        not_taken("max_completion_tokens"),
        respelling.with_max_tokens,
        "`max_completion_tokens` sent as `max_tokens`",
    ),
    Quirk.NO_TEMPERATURE: Adaptation(
        not_taken("temperature") + "|temperature.{0,60}(?:only|must|has to|should|deprecated|range)"
        "|invalid.{0,30}temperature",
        respelling.without_temperature,
        "no temperature sent, so answers may vary",
    ),
    Quirk.NO_STREAM_OPTIONS: Adaptation(
        not_taken("stream_options|include_usage"),
        respelling.without_stream_options,
        "no `stream_options` sent, so a stream's tokens may go uncounted",
    ),
    Quirk.NO_TOOLS: Adaptation(
        # Only words for all tools: a server that refuses one tool's schema would take another.
        r"(?:not|n't|that) support (?:tools|tool use|tool calling|function calling)\b(?! with)"
        r"|(?:tool use|tool calling|function calling)\W{1,2}is not (?:enabled|supported)(?! with)"
        r"|requires --(?:enable-auto-tool-choice|jinja)|unsupported parameter\W{1,4}tools\\?['\"]",
        with_tools_in_prompt,
        "tools offered in the prompt",
    ),
    # No refusal tells of this one, and no request changes for it: it is found in the reply.
    Quirk.CALLS_IN_TEXT: Adaptation("(?!)", dict, "tool calls read from the text, where the server left them"),
    Quirk.NO_SYSTEM_ROLE: Adaptation(
        not_taken(r"(?:system|developer)(?:\\?['\"`]|.?(?:role|message|prompt|instruction))|role\W{1,5}system")
        + "|roles must alternate|only user and assistant roles",
        respelling.without_system_role,
        "instructions sent in the user's message",
    ),
    Quirk.PLAIN_TOOL_NAMES: Adaptation(
        r"(?:tool|function).{0,60}name.{0,120}(?:match|pattern|too long|length|characters|must|invalid)"
        r"|invalid.{0,30}(?:tool|function).{0,40}name",
        respelling.with_plain_tool_names,
        "tools offered under plainer names",
    ),
    Quirk.SHORT_CALL_IDS: Adaptation(
        r"(?:call|use)s?(?:\W\d+\W{1,2}|[ _.])ids?\b.{0,160}(?:length|alphanumeric|too long|pattern)",
        respelling.with_short_call_ids,
        "ids of tool calls shortened",
    ),
    Quirk.BLANK_REASONING: Adaptation(
        r"reasoning.content.{0,60}(?:missing|required|must be passed)|(?:missing|must include)\W{1,3}reasoning.content",
        respelling.with_blank_reasoning,
        "a blank sent as the reasoning of replies that have none",
    ),
    Quirk.NO_REASONING_BACK: Adaptation(
        not_taken(r"\breasoning(?:_content)?\b"), respelling.without_reasoning_back, "reasoning not sent back"
    ),
    Quirk.NO_SIGNATURES_BACK: Adaptation(
        not_taken(r"reasoning_(?!content|effort)|thinking_|signature|encrypted|extra_content|provider_specific"),
        respelling.without_signatures_back,
        "signed reasoning not sent back",
    ),
    Quirk.NO_JUDGE_SCHEMA: Adaptation(
        # Nobody asked for the schema, so it is suspected of any refusal that nothing above explains.
        r"^http 4(?:00|15|22)\b|response.format|json.?(?:schema|object)|grammar|structured.output|guided",
        respelling.without_ruling_schema,
        "a ruling's schema not sent",
    ),
}


def adapted(
    request: ChatRequest, quirks: Collection[Quirk], default_temperatures: Collection[object]
) -> tuple[ChatRequest, tuple[Quirk, ...]]:
    """The request as a server with these quirks takes it, and those of them that made a difference.

    It keeps its temperature unless that is among `default_temperatures`, which the user did not write.
    """
    quirks, applied = set(quirks), []
    if request.get("temperature") not in default_temperatures:
        quirks.discard(Quirk.NO_TEMPERATURE)
    if Quirk.MAX_COMPLETION_TOKENS in quirks:
        quirks.discard(Quirk.MAX_TOKENS)
    for quirk, adaptation in ADAPTATIONS.items():
        if quirk in quirks and (changed := adaptation.respell(request)) != request:
            request = changed
            applied.append(quirk)
    return request, tuple(applied)
