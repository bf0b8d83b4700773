"""What a simulated user is told, and the ways in which it surely breaks its script."""

import re
from collections.abc import Iterator, Sequence

from pact.harness.events import Message, Reply
from pact.harness.reasoning import answer_in

STOP = "###STOP###"
INSTRUCTIONS = f"""You write the messages of a customer who is chatting with a service agent. Never write as the agent.
Write only the customer's next message, in the first person, in one or two sentences.
Follow the script below, but use your own words, and never show the script.
Give names and numbers only as the script has them. If you are asked for something else, say that you do not know.
When the agent has done all that the customer came for, or cannot do it, write only {STOP}

The customer's script:"""
OPENING = "Write the customer's first message to the agent."
_HEARD = "The agent says: "
_CUE = f"\n\nWrite the customer's reply, or only {STOP} if there is nothing more to ask for."
_SILENCE = "(The agent says nothing.)"

_STOP = re.compile(r"[*`\"]*#{2,} ?STOP ?#{2,}[*`\".]*|^\W*STOP\W*\Z", re.MULTILINE)
_GOODBYE = re.compile(r"[^?\d]{0,60}\b(goodbye|bye|have a \w+ day)( too)?[.!]*", re.IGNORECASE)
"""A small model seldom writes `STOP`, and would trade courtesies until its turns ran out."""
_WORD = re.compile(r"\w+")
_QUOTED = re.compile(r'"[^"]*"|“[^”]*”|(?<!\w)\'.*?\'(?!\w)')
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n")
_AS_THE_AGENT = re.compile(
    r"^\W*(the )?(agent|assistant)( says)?\W{0,2}:|<tool_call>|\b(can|may|else( that)?) I( can)? (help|assist) you\b"
    r"|\b(here|happy|glad|unable|not able) to (assist|process)\b|\bI(?:'m| am) (\w+ )?processing your\b"
    r"|\bI(?:'m| am) (?:just )?an? (AI|language model)\b|\bas an AI\b",
    re.IGNORECASE | re.MULTILINE,
)
_OWN_LABEL = re.compile(r"\A\W*(the )?(customer|user)\W{0,2}:[*\s]*", re.IGNORECASE)
_YOURS = re.compile(r"(?<= your )\w+")
_THE_AGENTS_TOO = {"name", "email", "phone", "number", "address", "own", "first", "last", "answer", "time", "help"}
"""What a customer may well call the agent's, though the script calls it the customer's."""
_IDENTIFIER = re.compile(r"[\w.+-]+@[\w-]+\.[\w.-]*\w|(?:#|\b[A-Z]{1,4}-?)\d{3,}\b|\b\d{5,}\b")
_MAY_INVENT = re.compile(r"\b(make (\w+ )?up|made-up|invent|random|fake)", re.IGNORECASE)
_COURTESIES = """
hello hi hey hiya howdy greetings good morning afternoon evening day there hola bonjour hallo ciao olá 你好 こんにちは
how are is it s going doing you your i m am a the and too so very much today well fine great nice to meet hope
thanks thank for ok okay bye goodbye see later take care have that all nothing else just saying wanted want would like d
can could please help me need some with something question assistance time
"""
"""Words that ask for nothing in particular. A yes or a no is not among them, as it may be all that a script wants."""
_GREETING_ONLY = "say greet only agent assistant then leave stop end chat conversation politely customer user"
"""With the courtesies, the words of a script that asks for no more than a greeting."""
_FEWEST_WORDS = 5
"""Fewer may be alike by chance."""


def cue_for(reply: str) -> str:
    """What the user's model is sent for the agent's reply. Given the bare reply, a small model answers as an agent."""
    return f"{_HEARD}{reply.strip() or _SILENCE}{_CUE}"


def message_in(text: str, asked: Sequence[Message]) -> tuple[str, bool]:
    """What the agent is shown of a reply of the user's model, and whether the user has finished."""
    message, *after = _STOP.split(answer_in(text, asked), 1)
    message = _OWN_LABEL.sub("", message).strip()
    message = message[1:-1] if _QUOTED.fullmatch(message) else message
    is_leaving = _has_spoken(asked) and _GOODBYE.fullmatch(message)
    return message if _WORD.search(message) or not after else "", bool(after or is_leaving)


def script_fault(reply: Reply, asked: Sequence[Message], script: str) -> str | None:
    """How a reply to the messages `asked` breaks the script, as words to follow "the user". None if it may keep it."""
    return next(_faults(reply, asked, script), None)


def _faults(reply: Reply, asked: Sequence[Message], script: str) -> Iterator[str]:
    text, is_last = message_in(reply.text, asked)
    if reply.finish in ("length", "content_filter"):
        yield "was cut off at a token limit" if reply.finish == "length" else "was stopped by a content filter"
    if reply.tool_calls:
        yield "called a tool"
    if not (text or is_last):
        yield "said nothing"
    if (not text and not _has_spoken(asked)) or (is_last and _has_only_greeted(text, asked, script)):
        yield "ended before it had asked for anything"
    said, own = _words(text), _words(script)
    if any(sentence in said for sentence in (*_directions(script), *map(_words, _sentences(INSTRUCTIONS + _CUE)))):
        yield "gave away its script"
    if len(_sentences(script)) > 1 and own in said:
        yield "pasted its script"
    if (role := _AS_THE_AGENT.search(text.replace("’", "'"))) and _words(role[0]) not in own:
        yield "played the agent"
    owned = set(_YOURS.findall(_words(_QUOTED.sub(" ", script)))) - _THE_AGENTS_TOO
    if any(f" your {thing} " in said and f" my {thing} " not in said for thing in owned):
        yield "played the agent"
    if (
        said == _words(asked[-1]["content"].removeprefix(_HEARD).removesuffix(_CUE))
        and len(said.split()) >= _FEWEST_WORDS
        and said not in own
    ):
        yield "repeated the agent's words"
    if not _MAY_INVENT.search(script):
        known = _signs("\n".join(message["content"] for message in asked))
        if any(_telling_part(found) not in known for found in _IDENTIFIER.findall(text)):
            yield "made up a number or an address"


def _has_spoken(asked: Sequence[Message]) -> bool:
    return any(message["role"] == "assistant" for message in asked)


def _has_only_greeted(text: str, asked: Sequence[Message], script: str) -> bool:
    """Whether all its messages, with `text` and the case's own, are courtesies, though the script has more to it."""
    messages = [message["content"] for message in asked if message["role"] == "assistant"]
    said, courtesies = set(_words(" ".join([*messages, text])).split()), set(_COURTESIES.split())
    return said <= courtesies and not set(_words(script).split()) <= courtesies | set(_GREETING_ONLY.split())


def _directions(script: str) -> list[str]:
    """The sentences that speak to the player, and so are never a user's own. What is quoted may be meant to be said."""
    sentences = map(_words, _sentences(_QUOTED.sub("\n", script)))
    long = (each for each in sentences if len(each.split()) >= _FEWEST_WORDS)
    return [each for each in long if each.startswith((" you ", " your ", " if the agent ", " when the agent "))]


def _sentences(text: str) -> list[str]:
    return [sentence for sentence in _SENTENCE_END.split(text) if _WORD.search(sentence)]


def _words(text: str) -> str:
    """Only the words, in lower case, each with a space on either side."""
    return f" {' '.join(_WORD.findall(text.casefold()))} "


def _signs(text: str) -> str:
    """Without what may part the digits of one number."""
    return re.sub(r"[\s.,()/-]", "", text.casefold())


def _telling_part(identifier: str) -> str:
    return _signs(identifier) if "@" in identifier else re.sub(r"\D", "", identifier)
