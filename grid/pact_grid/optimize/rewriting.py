"""The texts of a strategy that a reflector may rewrite, and how it is asked to, in words that a small one follows."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from pact.evals.cases import variables_text
from pact.ir.learning import Edit
from pact.ir.strategy import Strategy
from pact_grid.optimize.edits import speakers
from pact_grid.optimize.merging import only_adds
from pact_grid.optimize.optimizer import BYTES_PER_TOKEN, Rollout, Task, tokens_in

Texts = dict[str, str]
"""By part: `instructions`, `skills:NAME` or `tool_descriptions:NAME`. A member's begin with `PATH//`."""

_CALLED = {
    "instructions": "instructions",
    "skills": "text of the skill `{}`",
    "tool_descriptions": "description of the tool `{}`",
}
_PROMPT = """An assistant was given this as the {called}:
```
{text}
```

It then made these mistakes.

{mistakes}
{rejected}
{ask}"""
_REWRITE = (
    "Write a better version of the {called}, so that the assistant avoids mistakes like these. Speak to the assistant. "
    "Keep every name, label and format that it needs. Give general rules, and do not copy the inputs. "
    "Use at most {words} words. Reply with the new text only."
)
_ADD = (
    "Write one to three short rules to add to the {called}, so that the assistant avoids mistakes like these. "
    "Speak to the assistant. Give general rules, and do not copy the inputs. "
    "Use at most 50 words. Reply with the new rules only."
)
_VARIABLES = "Each input has its own value for {}. Keep that as it is written, and put no value in its place.\n"
_REJECTED = "\nThese versions were tried before and rejected. Do not write them again.\n{}\n"

_MOST_REJECTED = 3

_LEAD_IN = re.compile(
    r"\A[#* ]*(?:(?:sure|here)\b[^\n]{0,120}:\**[ \t]*\n|(?:new|better|improved|revised)(?: \w+){1,2}\**:\**)", re.I
)
_FENCED = re.compile(r"\A```[\w-]*\n(.*)\n```(?:\n[^`]*)?\Z", re.DOTALL)
_QUOTED = re.compile(r'\A"([^"]*)"\Z')


def texts_of(strategy: Strategy, edit: Edit) -> Texts:
    texts, edits = Texts(), dict(edit.walk())
    for path, member in speakers(strategy).items():
        own = _own_texts(member, edits.get(path, Edit()))
        texts |= {f"{path}//{part}" if path else part: text for part, text in own.items()}
    return texts


def _own_texts(strategy: Strategy, edit: Edit) -> Texts:
    texts = {"instructions": strategy.instructions if edit.instructions is None else edit.instructions}
    for name, skill in strategy.skills.items():
        if not skill.host:
            texts[f"skills:{name}"] = (edit.skills or {}).get(name, skill.body)
    for name, function in strategy.functions.items():
        if edit.tools is None or name in edit.tools:
            texts[f"tool_descriptions:{name}"] = (edit.tool_descriptions or {}).get(name, function.description)
    return texts


def _place_of(part: str) -> tuple[str, str, str]:
    """A part's member, field and name."""
    member, _, own = part.rpartition("//")
    field, _, name = own.partition(":")
    return member, field, name


def edited(strategy: Strategy, start: Edit, texts: Texts) -> Edit:
    """`start`, with those of `texts` that differ from its own."""
    edit = start
    for part, text in texts_of(strategy, start).items():
        if texts[part] != text:
            member, field, name = _place_of(part)
            edit = edit.for_member(member, **{field: {name: texts[part]} if name else texts[part]})
    return edit


def mistake_in(rollout: Rollout) -> dict[str, str]:
    steps = []
    for event in rollout.events:
        calls = [*event.get("tool_calls", ()), *event.get("uses", ())]
        steps += [f"{call['name']}({call['arguments']})" for call in calls]
        if event["event"] == "tool":
            steps.append(f"returned {_clipped(event['text'], 200)}")
    flags = f" ({', '.join(rollout.flags)})" if rollout.flags else ""
    return {
        "Input": rollout.case.input,
        **({"Variables": values} if (values := variables_text(rollout.case)) else {}),
        **({"Tool calls": "; ".join(steps)} if steps else {}),
        "Answer": rollout.output,
        "Feedback": rollout.feedback + flags,
    }


class RewriteRequest(NamedTuple):
    """A prompt that asks the reflector to rewrite one text, or to add to it."""

    prompt: str
    text: str
    """As it is now."""
    adds: bool

    def text_from(self, reply: str) -> str | None:
        """The new text, out of the reflector's reply. None where the reply changes nothing."""
        new = _LEAD_IN.sub("", reply.strip()).strip()
        for wrapping in (_FENCED, _QUOTED):
            new = wrapping.sub(r"\1", new).strip()
        if not new or new == self.text or (self.adds and new in self.text):
            return None
        return (
            f"{self.text}\n\n{new}".strip()
            if self.adds and self.text not in new and not only_adds(self.text, new)
            else new
        )


def request_for(
    task: Task, part: str, text: str, mistakes: Sequence[Mapping[str, Any]], adds: bool
) -> RewriteRequest | None:
    """A request that leaves half of the reflector's context for the reply. None if no mistake fits in it."""
    room = min((task.reflector_context or 0) // 2, task.profile.default("search.prompt_tokens"))
    adds = adds or tokens_in(text) > min(room // 3, task.profile.default("search.rewritten_tokens"))
    member, field, name = _place_of(part)
    called, size = _CALLED[field].format(name), room * BYTES_PER_TOKEN
    called += f" of `{member}`, one member of a team" if member else ""
    words = {
        "called": called,
        "text": _clipped(text, size // 3 + BYTES_PER_TOKEN),
        "rejected": _rejected(task, part, size // 5),
        "ask": (_ADD if adds else _REWRITE).format(called=called, words=len(text.split()) + 50),
    }
    if field == "instructions" and (variables := speakers(task.strategy)[member].variables):
        words["ask"] = _VARIABLES.format(", ".join(f"{{{{ {each} }}}}" for each in variables)) + words["ask"]
    request, shown = None, []
    for mistake in mistakes:
        shown.append("\n".join(f"{label}: {_clipped(value, size // 16)}" for label, value in mistake.items()))
        if tokens_in(prompt := _PROMPT.format(mistakes="\n\n".join(shown), **words)) > room:
            break
        request = RewriteRequest(prompt, text, adds)
    return request


def _rejected(task: Task, part: str, size: int) -> str:
    written, lines = texts_of(task.strategy, Edit())[part], dict[str, str]()
    for tried in task.rejected:
        if (text := texts_of(task.strategy, tried.edit).get(part, written)) != written:
            shown = _clipped(text, size // _MOST_REJECTED)
            lines.setdefault(text, f"- Passed {tried.score:.0%} of {tried.cases} cases: {shown}")
    return _REJECTED.format("\n".join(list(lines.values())[:_MOST_REJECTED])) if lines else ""


def _clipped(text: str, size: int) -> str:
    """Cuts a text to about `size` bytes. Both ends stay, since a question or an addition often comes last."""
    if len(data := text.encode()) <= size:
        return text
    half = max(size // 2, 1)
    return f"{data[:half].decode(errors='ignore')} … {data[-half:].decode(errors='ignore')}"
