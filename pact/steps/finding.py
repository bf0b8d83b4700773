"""Finds the steps among a program's calls: which calls belong together, and the template that they share."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, cached_property, lru_cache
from itertools import takewhile

from pact.ir.step import StepTemplate
from pact.portable import unused
from pact.steps.matching import most_specific_first, pieces_of, step_of
from pact.steps.prompts import Prompt
from pact.steps.templates import as_template, fixed_texts

Hide = Callable[[str, int], str]
"""Redacts a text that so many different inputs came with."""

_FIRST = 300
_THEN_EVERY = 200
_MOST_SEEN = 4000
_MOST_STEPS = 30
"""Of one kind. A text that fewer than one in so many calls have is a value, and no step's own."""
_FEW = 8
_TRIED = 8
_LITTLE = 20
"""The characters that the prompts of unrelated steps may share, as in `You are a`."""
_GENERIC = 60
"""The length up to which a system message may serve all steps alike."""
_USERS_WORDS = 6
_WHOLE_INPUT = "{{ input }}"
_SENTENCE = re.compile(r"(\n?)([^\n.!?:。\uff1a]*\w[^\n.!?:。\uff1a]*[.!?:。\uff1a]*)(?=(\n?))")
_INTRODUCES = re.compile(
    r"(?im)(?:[:\uff1a>\"`=]|--|^#.*|\b(?:context|document|passage|source|excerpt|note|article)s?\b.{0,40})\W*\Z"
)
"""How fixed text ends where a value follows."""
_LEAD = re.compile(r"[^:\n]{8,200}:\s*")
_TASK = re.compile(
    r"(?i)\b(route|classify|triage|label|extract|summari[sz]e|translate|rewrite|grade|rate|review|check|plan|draft|reply"
    r"|answer|write|generate|judge)\b(?! (?:only|with|in|as)\b|:)"
)
_OTHER_TASK = re.compile(
    r"(?im)(?:^|[.!?:] )(name|find|identify|list|detect|pick|choose|decide|convert|correct|explain|describe|tag|score"
    r"|sort|count|compare|parse|suggest) "
)
"""Words that are a task only where they begin a sentence."""

_Sentence = tuple[str, str]
"""`system` or `user`, and the text."""


class SeenCall:
    """What finding steps needs of one call."""

    def __init__(self, prompt: Prompt, answer: str, setup: object = None) -> None:
        """`setup` is equal for calls with the same model and settings."""
        self.prompt, self.answer, self._setup = prompt, answer, setup

    @cached_property
    def form(self) -> object:
        """What is the same for nearly all calls of one step, and often differs between steps."""
        is_json, is_short = self.answer.lstrip().startswith(("{", "[", "```json")), len(self.answer.split()) <= 3
        return self._setup, "any" if self.prompt.tools else "json" if is_json else "label" if is_short else "prose"


def find_steps(calls: Iterable[SeenCall], hide: Hide = lambda text, _: text) -> dict[str, StepTemplate]:
    """The steps by name. It keeps the first calls, a few of the later, and those that fit no step so far."""
    seen: list[SeenCall] = []
    known: list[tuple[str, StepTemplate]] = []
    due = _FIRST
    for number, call in enumerate(calls):
        found = step_of(known, call.prompt)
        is_new = not (found and all(map(str.strip, found[1].variables.values())))
        if len(seen) < _MOST_SEEN and (is_new or (number % _THEN_EVERY == 0 and len(seen) < _MOST_SEEN // 2)):
            seen.append(call)
            if is_new and len(seen) >= due:
                known, due = most_specific_first(_steps_in(seen, hide)), len(seen) * 5 // 4
    return _steps_in(seen, hide)


def _steps_in(calls: Sequence[SeenCall], hide: Hide) -> dict[str, StepTemplate]:
    kinds: defaultdict[object, dict[tuple[str, ...], _Member]] = defaultdict(dict)
    for call, examples in zip(calls, _examples_of([call.prompt for call in calls], hide), strict=True):
        member = _Member(call, examples)
        kinds[call.prompt.offer, bool(call.prompt.system), examples].setdefault((*member.texts.values(),), member)
    order = {id(call): number for number, call in enumerate(calls)}
    groups = [group for members in kinds.values() for group in _parted([*members.values()])]
    found = [(_template(group, hide), group) for group in sorted(groups, key=lambda group: order[id(group[0].call)])]
    templates = []
    for template, group in found:
        bare = template.model_copy(update={"user": _WHOLE_INPUT})
        others = [member for each, members in found if each == bare for member in members]
        templates.append(bare if others and _is_a_greeting(template, group, others) else template)
    return _named([each for at, each in enumerate(templates) if each not in templates[:at]])


def _is_a_greeting(template: StepTemplate, group: list["_Member"], bare: list["_Member"]) -> bool:
    """Whether a group's fixed text is only how some users begin, given calls that send the same with the input bare.

    A program's own text is long or names a task, or its calls differ in form or work on the others' inputs.
    """
    (lead, *rest), _ = pieces_of(template.user)
    words = re.findall(r"\w+", lead)
    if not template.system or any(rest) or len(words) >= _USERS_WORDS or "\n" in lead:
        return False
    names_a_task = any(_TASK.match(word) or _OTHER_TASK.match(f"{word} ") for word in words)
    return not (names_a_task or _differ_in_form(group, bare) or _share_inputs(group, bare))


def _examples_of(prompts: Sequence[Prompt], hide: Hide) -> Iterator[tuple[tuple[str, str], ...]]:
    """For each prompt, the opening exchanges that most like it have too, before various inputs."""

    def exchanges(prompt: Prompt) -> Iterator[tuple[str, str]]:
        turns = prompt.turns
        for asked, answered, following in zip(turns[::2], turns[1::2], turns[2::2], strict=False):
            if (asked["role"], following["role"]) != ("user", "user") or "tool_calls" in answered:
                return
            yield asked["content"], answered["content"]

    openings = [((prompt.offer, prompt.system[:_LITTLE]), *exchanges(prompt)) for prompt in prompts]
    counts, inputs = Counter[object](), defaultdict[object, set[str]](set)
    for opening, prompt in zip(openings, prompts, strict=True):
        for length in range(1, len(opening) + 1):
            counts[opening[:length]] += 1
            inputs[opening[:length]].add(prompt.turns[-1]["content"])
    # A conversation's first message was once the whole of a call, and an example's never is.
    asked = {(prompt.system, prompt.turns[0]["content"]) for prompt in prompts if len(prompt.turns) == 1}

    @cache
    def is_shown(opening: tuple[tuple[str, str], ...], system: str) -> bool:
        # Examples that are picked for each input stay with their cases.
        is_usual = counts[opening] * (4 if len(opening) == 2 else 1) >= counts[opening[:-1]]
        is_clean = all(hide(text, len(inputs[opening])) == text != "" for text in opening[-1])
        return is_usual and len(inputs[opening]) > 1 and (system, opening[1][0]) not in asked and is_clean

    for opening, prompt in zip(openings, prompts, strict=True):
        lengths = takewhile(lambda n: is_shown(opening[:n], prompt.system), range(2, len(opening) + 1))  # noqa: B023
        yield opening[1 : max(lengths, default=1)]


class _Member:
    """A call among those that offer the same, with the two texts that a template describes."""

    def __init__(self, call: SeenCall, examples: tuple[tuple[str, str], ...]) -> None:
        self.call, self.examples = call, examples
        asked = next(turn for turn in call.prompt.turns[2 * len(examples) :] if turn["role"] == "user")
        self.texts: dict[str, str] = {"system": call.prompt.system, "user": asked["content"]}
        self.inputs = {text for text, _ in _sentences(asked["content"]) if len(text) >= _FEW}
        self.instructions = {("system", _masked(text)) for text, _ in _sentences(call.prompt.system)}
        """The sentences that could be its step's own. In a user's message, those are set apart from the rest."""
        for text, is_apart in _sentences(asked["content"]):
            if (is_apart or not call.prompt.system) and (text.count(" ") > 1 or text.endswith(":")):
                self.instructions.add(("user", _masked(text)))
        if not call.prompt.system:
            self.instructions.add(("user", " ".join(asked["content"].split(maxsplit=4)[:4])))


@lru_cache(maxsize=256)
def _sentences(text: str) -> list[tuple[str, bool]]:
    """Each with whether a colon or a line's end sets it apart."""
    return [(said.strip(), bool(start or end) or said.endswith(":")) for start, said, end in _SENTENCE.findall(text)]


def _masked(text: str) -> str:
    return re.sub(r"\d+", "0", text)


def _parted(group: list[_Member]) -> Iterator[list[_Member]]:
    """A group as its steps. It is cut in two by the sentences that only some of its calls have."""
    holders: defaultdict[_Sentence, list[int]] = defaultdict(list)
    for number, member in enumerate(group):
        for sentence in sorted(member.instructions):
            holders[sentence].append(number)
    least = 1 if len(group) <= _FEW else max(2, len(group) // _MOST_STEPS)
    cuts: defaultdict[tuple[int, ...], list[_Sentence]] = defaultdict(list)
    for sentence, holding in holders.items():
        if least <= len(holding) < len(group):
            cuts[(*holding,)].append(sentence)
    shared = cache(lambda part: fixed_texts((member.texts[part] for member in group), is_users=part == "user"))
    for numbers in sorted(cuts, key=lambda each: -len(each) * sum(len(text) for _, text in cuts[each]))[:_TRIED]:
        inside, chosen = [group[number] for number in numbers], set(numbers)
        outside = [member for number, member in enumerate(group) if number not in chosen]
        if _are_steps(inside, outside, cuts[numbers], shared):
            yield from _parted(inside)
            yield from _parted(outside)
            return
    yield group


def _are_steps(
    inside: list[_Member], outside: list[_Member], own: list[_Sentence], shared: Callable[[str], list[str]]
) -> bool:
    """Whether the sentences that only `inside` has are another task's, and not a value such as a retrieved text."""
    part = min(part for part, _ in own)
    said, system = [text for of, text in own if of == part], inside[0].texts["system"]
    is_instruction = part == "system" or any(text.endswith(":") for text in said)
    if (len(inside) == 1 and not is_instruction) or _is_one_of_a_pool(inside, outside, part, said):
        return False
    if _differ_in_form(inside, outside):
        return True
    if _INTRODUCES.search((fixed := shared(part))[0][-_GENERIC:]):
        return False
    new_words = set(" ".join(said).split()).difference(_masked(outside[0].texts[part]).split())
    common = "".join(fixed).strip()
    if not is_instruction:
        is_mostly_own = not (system or fixed[0] or fixed[-1] or ":" in common)
    else:
        is_one_value = len(new_words) == 1 and bool(fixed[0])
        is_mostly_own = len(common) < max(_LITTLE, len(" ".join(new_words))) and not is_one_value
    if is_mostly_own and (part == "system" or len(system) < _GENERIC):
        return True
    return len(new_words) > 2 and _share_inputs(inside, outside)


def _differ_in_form(inside: list[_Member], outside: list[_Member]) -> bool:
    form, count = Counter(member.call.form for member in inside).most_common(1)[0]
    return count >= 0.9 * len(inside) and sum(member.call.form == form for member in outside) <= 0.1 * len(outside)


def _is_one_of_a_pool(inside: list[_Member], outside: list[_Member], part: str, said: list[str]) -> bool:
    """Whether the text is one among others that come and go on both sides, as retrieved passages do."""
    usual = set.intersection(*(member.instructions for member in inside))
    elsewhere = set().union(*(member.instructions for member in outside)) - usual
    others = sum(len(text) for member in inside for of, text in member.instructions & elsewhere if of == part)
    return 2 * others > len(inside) * len("".join(said)) and len(inside) < len(outside)


def _share_inputs(one: list[_Member], other: list[_Member]) -> bool:
    """Whether most calls of either side work on an input or an answer of the other's."""
    counts = Counter(text for member in (*one, *other) for text in member.inputs)

    def takes_from(takers: list[_Member], givers: list[_Member]) -> bool:
        given = {text for member in givers for text in (*member.inputs, *dict(_sentences(member.call.answer)))}
        rarest = (min(sorted(member.inputs), key=counts.__getitem__, default=None) for member in takers)
        return 2 * sum(text in given for text in rarest) > len(takers)

    return takes_from(one, other) or takes_from(other, one)


def _template(group: list[_Member], hide: Hide) -> StepTemplate:
    systems, users = ([member.texts[part] for member in group] for part in ("system", "user"))
    prompt, inputs, names = group[0].call.prompt, len(set(users)), set[str]()
    of_user = fixed_texts(users, _USERS_WORDS if prompt.system else 2)
    if len(group) == 1:
        of_user = [lead[0] if (lead := _LEAD.match(users[0])) and not prompt.system else "", ""]
    system = as_template(
        [hide(piece, inputs) for piece in fixed_texts(systems, is_users=False)], systems, names, "value"
    )
    user = as_template([hide(piece, inputs) for piece in of_user], users, names, "text")
    return StepTemplate(
        system=system,
        user=_WHOLE_INPUT if re.fullmatch(r"\{\{ \w+ \}\}", user) else user,
        examples=group[0].examples,
        tools=prompt.tools,
        output=prompt.output,
        offer=prompt.offer,
    )


def _named(templates: Sequence[StepTemplate]) -> dict[str, StepTemplate]:
    """Each under the first verb that says its task, less those that all of them have."""
    verbs = [[verb.lower() for verb in _TASK.findall(f"{each.system}\n{each.user}")] for each in templates]
    usual = set(verbs[0]).intersection(*verbs) if len(verbs) > 1 else set()
    named: dict[str, StepTemplate] = {}
    for template, own in zip(templates, verbs, strict=True):
        other = _OTHER_TASK.search(f"{template.system}\n{template.user}")
        fallback = "act" if template.tools else other[1].lower() if other else "step"
        stem = next((verb for verb in own if verb not in usual), fallback)
        named[unused(stem, named)] = template
    return named
