"""Finds which of an answer's numbers is its result. Where the wording leaves that open, it gives all that could be."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from pact.evals.latex import boxes_in
from pact.evals.numerals import Numeral, numerals_in, plain

_REACH = 48
_TIME_UNITS = ("second", "sec", "minute", "min", "hour", "hr", "h", "day", "week", "month", "year")
_TIME = f"(?:{'|'.join(_TIME_UNITS)})s?"
_MONTH = r"(?:jan|febr)uary|march|april|may|june|july|august|(?:septem|octo|novem|decem)ber"
_MARKUP = r"[\s*_`$€£¥\\({\[]*"
_ROUGHLY = r"(?:(?:about|approximately|around|roughly|exactly|just|only) )?"


def _pattern(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE | re.MULTILINE)


# Citations, links, a calculator's notes, the numbers of steps, the power of a unit, and choices that are listed.
_NO_AMOUNT = _pattern(
    r"\[\^?\d{1,3}(?: ?[,–-] ?\d{1,3})*\]|【[^】\n]{1,40}】|https?://\S+|<<[^<>\n]*>>|\bstep \d+"
    r"|(?:(?<=\dm)|(?<=\d m)|(?<=[\d ][ckm]m)|(?<=[\d ]ft))\^?\{?[23]\b|^A:.*(?:\n[B-F]:.*)+"
)
_ITEM = _pattern(r"^[ \t#*]*(\d{1,2})[.)](?=\**[ \t]+\S)")
_FIRST_ITEM = _pattern(r"[\s*]*1\.\** +\S")
_CORRECTION = _pattern(r"\b(?:wait|actually|correction|i meant?|sorry|oops)\b")
_RETRACTION = _pattern(r"wait\W+(?:no|that['’]s wrong)\W+it(?: is|['’]s) \W?\d")
_SENTENCE_END = _pattern(r"[.!?][*_\"')]*(?=\s)|[。！？]|\n")
_CONCLUSION = _pattern(
    r"(?:^|[.!?,;] |[。，])[ *]*(?:and )?(?:(?:so|therefore|thus|hence|finally|in total|altogether)\b|所以|因此)"
)
_CLAUSE_OF_CAUSE = _pattern(
    r"\b(?:because|since|assuming|given that|if(?![^.,\n=]{0,200}=))\b(?:(?! then | so )[^,;.\n]|[,.]\d){0,200}"
)
_CHECKING = _pattern(r"\b(?:(?:to|let['’]s|let me|we can) (?:check|verify)\b|check:|verification:)\s*(?:[^.\n]|\.\d)*")
_BRACKETS = _pattern(r"\([^()\n]{1,200}\)")
_RESTATEMENT = _pattern(r"\((?:or |i\.e\.,? |[~≈=] ?)?" + _ROUGHLY + r"[-$€£]*[\d.,]+[^\d=()]{0,20}\)")
_DAY = _pattern(rf"\b(?:{_MONTH}) \d\d?\b|\b\d\d? (?:{_MONTH})\b")
_BOLD = _pattern(r"\*\*[^*\n]{1,80}\*\*")

# What comes just before a number.
_DECLARED = _pattern(
    rf"(?:^ *####|^A:|\banswer\b(?: to (?:the|this|your) \w+)?\W{{0,3}}(?:is|would be|should be|[:=])\W??:?"
    rf"|答案?[是为為:]:?|答えは){_MARKUP}{_ROUGHLY}{_MARKUP}\Z"
)
_DENIED = _pattern(rf"(?:\bnot|n['’]t(?: be)?|\brather than|\binstead of|不是|而非)(?: equal to)?{_MARKUP}\Z")
_EQUATED = _pattern(rf"(?:(?<![<>!])=|≈|\\approx|\bequals|\bequal to|等于){_MARKUP}{_ROUGHLY}{_MARKUP}\Z")
_PREDICATED = _pattern(rf"(?:\b(?:is|are|was|be|gives|makes)|[是为])\b:?{_MARKUP}{_ROUGHLY}{_MARKUP}\Z")
_PREPOSITION = _pattern(rf"\b(?:in|of|for|from|on|at|by|with|after|among|than|per|over)(?: [a-z]+)? {_MARKUP}\Z")
_DURING = _pattern(r"\b(?:in|within|after|over|for|during|every) (?:just |only |about )?\Z")
_RELATIVE = _pattern(r"\b(?:out of|per) \Z|(?<![a-z])[a-z]{1,3}-?\Z")
# What comes just after it.
_A_TIME = _pattern(rf" ?{_TIME}\b")
_NO_RESULT = _pattern(r" (?:decimal|significant)\b|(?:st|nd|rd|th)\b|:\d\d\b")
_TIMES = _pattern(r" times\b")
_UNIT = _pattern(
    rf"\**[ -]?(?:[a-z]{{3,}}(?<!s) )?"
    rf"((?!(?:has|was|this|gives|makes|remains)\b)[a-z]{{2,}}s|[kcm]?m|[km]?g|m?l|{_TIME})\b"
)
_ONLY_A_UNIT = _pattern(r"[*_`$}\\)\]%° ]*(?:[a-z/²³]+[*_]*)?[.!。]?\s*")
# What comes between two numbers.
_OPERATOR = _pattern(
    r"%?(?: ?[a-z/]+){0,2}?[ )]*(?:[-–+*×÷/^·]|\\times|\\div|\\cdot"
    r"|\b(?:x|plus|minus|times|(?:divided|multiplied) by)\b)[ (\\$€£]*"
)
_ANOTHER_UNKNOWN = _pattern(r"\$?(?:,|,? and|,? or) \$?[a-z](?:_?\d)? ?= ?")
_ALTERNATIVE = _pattern(r"\**(?:, ?\**\d|[^\d.]{0,20}\b(?:or|and|to|maybe|perhaps|but)\b)")
_NEW_CLAUSE = _pattern(r"[,;，]|\b(?:and|but|or|which|that|while)\b")

# What makes a number less than a plain claim.
_BOUND = _pattern(rf"(?:(?<!no )(?<!not )\b(?:(?:more|less|fewer|greater|higher|lower) than|exceeds)){_MARKUP}\Z")
_UNKNOWN = _pattern(
    r"(?:(?:not|n['’]t|unable to) (?:be )?(?:say|tell|know|think|sure|certain|confirm|determine|verify)"
    r"|\bunclear|\bunsure) (?:for sure )?(?:whether|if|that|it)\b[^.,;:\n]*\Z"
)
_LIMIT = _pattern(rf"(?:\bat (?:least|most)|\bup to|\bnot? (?:more|less|fewer) than|[≤≥]|[<>]=){_MARKUP}\Z")
_GUESS = _pattern(
    r"(?:\b(?:(?<!left )over|under|above|below|almost|nearly|maybe|perhaps|possibly|(?:might|may|could) be)"
    r"|(?<![-=\w>\"/])(?<!^)>|^>(?! )|<)[ *$€£]*\Z|\b(?:whether|doubt)\b[^.,;:\n]*\Z|\bnot sure\W+\Z"
)
_LIMIT_AFTER = _pattern(r"\**(?: [a-z]+)?,? at (?:least|most)\b(?! \w)")
_OPEN_END = _pattern(r"\**(?:\+(?! ?[\d($])|\?|(?: [a-z]+)? or (?:more|less|fewer)\b)")

# The parts of a sentence.
_CLAUSE_END = _pattern(r"[,;] |[.!?](?=\s)|\n|\b(?=after \w+ing\b|(?:in|ex)clud(?:es|ing)\b|(?:and|but|so)\b)")
_DETAIL = _pattern(r"after \w+ing\b|(?:in|ex)clud")
_SHARE = _pattern(r"\b(?:each|per|every|apiece)\b")
_REMAINDER = _pattern(r"\d,? (?:(?:with|and) a )?(?:remainder(?: of)?|r) ?\Z")
_NAMING = _pattern(r"\b(?:bus|train|flight|route|gate|platform|room|page|chapter|version) #?\Z")
_ASSIGNED = _pattern(r"(?:^|[,.:;$(]|\b[a-z]{2,} )[ *$]*\b([a-z]) ?= ?\Z")
_FILLER = _pattern(
    r"how|many|much|what|is|are|was|were|do|does|did|has|have|had|will|would|be|the|an?|of|in|to|for|there"
    r"|it|s?he|they|we|i|you|his|her|their|s|total|amount|number|cost|price|pay"
)

_ASKS_AMOUNT = _pattern(r"\bhow (?:many|much|long|old|far)\b")
_ASKS_CALENDAR_YEAR = _pattern(r"^when (?:was|were|did)\b|^year\b|\b(?:what|which) year\b")
_ASKS_LIMIT = _pattern(r"\b(?:least|most|fewest|m(?:in|ax)(?:imum)?|limit|up to|needs?|needed|required?|must|can)\b")
_ASKS_QUOTIENT = _pattern(r"\A(?!.*\b(?:remain|left|mod)).*(?:divi|quotient|[÷/])")
_ASKS_SHARE = _pattern(r"\b(?:each|per|every|apiece|average|one|an?|share\w*|split|divide\w*)\b")
_ASKS_UNKNOWN = _pattern(r"\b(?:what is|find|solve for|value of) \$?([a-z])\$?(?: ?[?.:]|$| (?:then|if|when|given)\b)")
_ASKS_TIME = _pattern(rf"\b(?:how (?:long|old|soon)|when|time|duration|(?:many|in|what|which|of) (?:\w+ )?{_TIME})\b")
_ASKS_DURATION = _pattern(r"\bhow (?:long (?!is|was)|much time|old)")
_ASKS_YEAR = _pattern(r"\b(?:when|year)\b")
_ASKS_UNIT = _pattern(r"\b(?:how many|number of) (?:more |total )?([a-z]+)|\bin ([a-z]+) ?[?,]")
_ASKS_MONEY = _pattern(r"\b(?:how much(?! time)|cost|price|dollars)\b")


@dataclass(frozen=True)
class _Mention:
    """A number, and the part that it plays in its sentence."""

    numeral: Numeral
    sentence: int
    operand: bool
    aside: bool
    """It tells a circumstance or a reason."""
    equated: bool
    predicated: bool
    """It is what the number before it is said to be, as in `half of 90 is 45`."""
    unit: str
    """What it counts, in the singular, where a plural, a measure or a currency says so."""


class _Spans:
    """The places where a pattern matches."""

    def __init__(self, matches: Iterable[re.Match[str]]) -> None:
        self._spans = [match.span() for match in matches]

    def __contains__(self, numeral: Numeral) -> bool:
        at = bisect_right(self._spans, numeral.start, key=lambda span: span[0])
        return at > 0 and numeral.start < self._spans[at - 1][1]


def possible_results(answer: str, question: str) -> list[Numeral]:
    """The numbers that a reader could take for the result: one where that is clear, and none where there is none."""
    text = _without_references(plain(answer))
    boxed = [answer[start:end] for start, end in boxes_in(answer) if answer[start:end].strip()]
    # A box that holds `none` or `\pi` is still the result.
    if boxed and not any(map(numerals_in, boxed)):
        return []
    numerals = [each for each in numerals_in(text) if not _precedes(_DENIED, text, each)]
    if len({(each.value, each.partial) for each in numerals}) <= 1:
        return numerals[-1:]
    return [mention.numeral for mention in _AnswerParser(text, numerals, plain(question)).results()]


def is_disclaimed(answer: str, result: Numeral) -> bool:
    """Whether the answer does not give the number as its result, as in `more than 10` or `I cannot say if it is 10`."""
    return _precedes(_BOUND, answer, result) or _precedes(_UNKNOWN, answer, result)


def is_hedged(answer: str, result: Numeral, question: str) -> bool:
    """Whether the answer gives the number as a guess, or as a limit where none is asked for."""
    limit = _precedes(_LIMIT, answer, result) or _LIMIT_AFTER.match(answer, result.end)
    is_limit = bool(limit) and not _ASKS_LIMIT.search(_asked(question))
    is_open = _precedes(_GUESS, answer, result) or bool(_OPEN_END.match(answer, result.end))
    return is_limit or is_open or is_disclaimed(answer, result)


def _asked(question: str) -> str:
    """The last sentence that asks something, or else all of it."""
    return next((each for each in reversed(re.split(r"(?<=[.!?])\s", question)) if "?" in each), question)


def _stems(text: str) -> set[str]:
    """Of the words that say what the text is about."""
    words = (word for word in re.findall("[a-z]+", text.lower()) if not _FILLER.fullmatch(word))
    return {re.sub(r"(?<=..)(?:ing|ed|e?s|e)\Z", "", word) for word in words}


def _without_references(text: str) -> str:
    """Blanks what is no amount, unless there is nothing else, as in `[42]`."""
    is_list = [item[1] for item in _ITEM.finditer(text)][:2] == ["1", "2"]
    bare = _ITEM.sub(lambda item: " " * len(item[0]), text) if is_list else text
    bare = _NO_AMOUNT.sub(lambda match: " " * len(match[0]), bare)
    return bare if re.search(r"\d", bare) else text


def _precedes(pattern: re.Pattern[str], text: str, numeral: Numeral) -> bool:
    return bool(pattern.search(text, max(0, numeral.start - _REACH), numeral.start))


def _keeping(mentions: Sequence[_Mention], wanted: Callable[[_Mention], object]) -> Sequence[_Mention]:
    """Those that are wanted; or all, if none is."""
    return [*filter(wanted, mentions)] or mentions


class _AnswerParser:
    """One answer with several numbers, read beside its question."""

    def __init__(self, text: str, numerals: list[Numeral], question: str) -> None:
        self._text = text
        self._given = {each.value for each in numerals_in(question)}
        self._asked = asked = _asked(question)
        self._topic = _stems(asked)
        self._clause_ends = [0, *(match.end() for match in _CLAUSE_END.finditer(text)), len(text)]
        self._asks_time = bool(_ASKS_TIME.search(asked))
        self._units = {(many or unit).lower().removesuffix("s") for many, unit in _ASKS_UNIT.findall(asked)}
        self._units |= {"dollar"} if _ASKS_MONEY.search(asked) else set()
        self._units |= set(_TIME_UNITS) if _ASKS_DURATION.search(asked) else set()
        self._ends = [*(match.end() for match in _SENTENCE_END.finditer(text)), len(text)]
        self._bold = _Spans(_BOLD.finditer(text))
        self._asides = [
            _Spans(_CLAUSE_OF_CAUSE.finditer(text)),
            _Spans(_CHECKING.finditer(text)),
            _Spans(_DAY.finditer(text) if _ASKS_YEAR.search(asked) else ()),
            _Spans(match for match in _BRACKETS.finditer(text) if not _RESTATEMENT.fullmatch(match[0])),
        ]
        gaps = [text[first.end : second.start] for first, second in pairwise(numerals)]
        self._mentions = [*map(self._mention, numerals, [None, *gaps], [*gaps, None])]

    def _mention(self, numeral: Numeral, gap_before: str | None, gap_after: str | None) -> _Mention:
        text, gaps = self._text, (gap_before, gap_after)
        is_money = text[max(0, numeral.start - 1) : numeral.start] in ("$", "€", "£")
        unit = word[1].lower().removesuffix("s") if (word := _UNIT.match(text, numeral.end)) else ""
        follows_its_subject = gap_before is not None and not (
            _NEW_CLAUSE.search(gap_before) or _SENTENCE_END.search(gap_before)
        )
        return _Mention(
            numeral,
            sentence=bisect_right(self._ends, numeral.start),
            operand=any(gap and len(gap) < _REACH and _OPERATOR.fullmatch(gap) for gap in gaps),
            aside=self._is_aside(numeral),
            equated=_precedes(_EQUATED, text, numeral) and not _ANOTHER_UNKNOWN.fullmatch(gap_before or ""),
            predicated=follows_its_subject and _precedes(_PREDICATED, text, numeral),
            unit="dollar" if is_money else unit,
        )

    def _is_aside(self, numeral: Numeral) -> bool:
        text, end = self._text, numeral.end
        duration = not self._asks_time and _A_TIME.match(text, end) and _precedes(_DURING, text, numeral)
        repetition = "time" not in self._units and _TIMES.match(text, end) and not _precedes(_EQUATED, text, numeral)
        clock = numeral.partial and text[numeral.start - 1] == ":"
        elsewhere = any(numeral in spans for spans in self._asides)
        part_of_a_name = text[numeral.start].isdigit() and _precedes(_RELATIVE, text, numeral)
        remainder = _precedes(_REMAINDER, text, numeral) and _ASKS_QUOTIENT.match(self._asked)
        other_kind = duration or repetition or clock or remainder or _NO_RESULT.match(text, end)
        return bool(other_kind or elsewhere or part_of_a_name)

    def _clause(self, mention: _Mention) -> str:
        at = bisect_right(self._clause_ends, mention.numeral.start)
        return self._text[self._clause_ends[at - 1] : self._clause_ends[at]]

    def _restates_the_question(self, mention: _Mention) -> bool:
        return self._topic <= _stems(self._clause(mention))

    def results(self) -> Sequence[_Mention]:
        """What the answer declares to be its result; or else what its working comes to."""
        last = self._mentions[-1].numeral.start
        corrected = max((match.start() for match in _CORRECTION.finditer(self._text, 0, last)), default=0)
        mentions = [each for each in self._mentions if each.numeral.start >= corrected]
        if clear := self._declared(mentions) or self._solved(mentions):
            return clear
        if _RETRACTION.match(self._text, corrected):
            return self._concluded(mentions)
        # A word like `actually` may take back what was said before it, or only add to it.
        before = self._mentions[: -len(mentions)]
        earlier = (before and self._declared(before)) or self._opening()
        return [*earlier, *self._concluded(mentions)]

    def _solved(self, mentions: Sequence[_Mention]) -> list[_Mention]:
        """The values of the unknown that is asked for, where the answer ends like `x = 3 and y = 4`."""
        if not (unknown := _ASKS_UNKNOWN.search(self._asked)):
            return []
        values = []
        for each in reversed(mentions):
            start = each.numeral.start
            if each.operand or not (name := _ASSIGNED.search(self._text, max(0, start - _REACH), start)):
                break
            if name[1] == unknown[1] and not each.aside:
                values.append(each)
        return [each for each in values if each.sentence == values[0].sentence]

    def _concluded(self, mentions: Sequence[_Mention]) -> Sequence[_Mention]:
        """What the working comes to. It may answer the question first, and then go on to something else."""
        results = self._narrowed(self._from_the_last_conclusion(mentions))
        first, clause = results[0], self._clause(results[0])
        if not self._topic or first.equated or self._restates_the_question(first):
            return results
        earlier = [
            each
            for each in mentions
            if each.sentence == first.sentence and each.numeral.start < first.numeral.start
            if not (each.operand or each.aside or each.numeral.value in self._given)
            if self._restates_the_question(each) and not _SHARE.search(self._clause(each))
        ]
        if earlier and _SHARE.search(clause) and not _ASKS_SHARE.search(self._asked):
            return earlier
        return [*earlier, *results] if _stems(clause) - self._topic - {"so"} else results

    def _opening(self) -> list[_Mention]:
        """The number of a first sentence like `She has 42.`, which may be a result that the rest explains."""
        first, *rest = self._mentions
        value = first.numeral.value
        is_used = value in self._given or any(each.operand and each.numeral.value == value for each in rest)
        stands_alone = first.sentence == 0 and not first.aside and self._ends_its_sentence(first)
        return [first] if stands_alone and not is_used else []

    def _declared(self, mentions: Sequence[_Mention]) -> Sequence[_Mention]:
        boxes = {place for box in boxes_in(self._text) for place in range(*box)}
        if boxed := [each for each in mentions if each.numeral.start in boxes]:
            return self._narrowed([each for each in boxed if each.sentence == boxed[-1].sentence])
        announced = [each for each in mentions if _precedes(_DECLARED, self._text, each.numeral)]
        if announced and self._ends_its_sentence(announced[-1]):
            return announced[-1:]
        if not (stressed := announced[-1] if announced else self._stressed(mentions)):
            return []
        later = [each for each in mentions if each.numeral.start >= stressed.numeral.start]
        sentence = [each for each in later if each.sentence == stressed.sentence]
        own = [stressed] if self._outweighs(stressed, sentence[1:]) else self._narrowed(sentence)
        # What looks like the result may only be where the working starts.
        goes_on = self._from_the_last_conclusion(later)
        if goes_on[0].sentence == stressed.sentence:
            return own
        return self._narrowed(goes_on) if stressed.operand else [*own, *self._narrowed(goes_on)]

    def _outweighs(self, mention: _Mention, rest: Sequence[_Mention]) -> bool:
        """Whether the rest of its sentence only describes it, as in `the answer is 42 seats in 6 rows`."""
        numeral = mention.numeral
        is_firm = numeral in self._bold or _precedes(_PREDICATED, self._text, numeral)
        is_open = mention.operand or numeral.value in self._given or _ALTERNATIVE.match(self._text, numeral.end)
        return is_firm and not is_open and not any(each.equated or each.predicated for each in rest)

    def _stressed(self, mentions: Sequence[_Mention]) -> _Mention | None:
        """The one number that is in bold, or that the answer opens with as a sentence of its own."""
        bold = [each for each in mentions if each.numeral in self._bold and not each.aside and not each.operand]
        bold = [each for each in bold if each.numeral.value not in self._given or each is mentions[-1]] or bold
        if len({each.numeral.value for each in bold}) == 1:
            return bold[-1]
        opens = re.fullmatch(_MARKUP, self._text[: mentions[0].numeral.start]) and not _FIRST_ITEM.match(self._text)
        return mentions[0] if opens and self._ends_its_sentence(mentions[0]) else None

    def _ends_its_sentence(self, mention: _Mention) -> bool:
        return bool(_ONLY_A_UNIT.fullmatch(self._text, mention.numeral.end, self._ends[mention.sentence]))

    def _from_the_last_conclusion(self, mentions: Sequence[_Mention]) -> Sequence[_Mention]:
        """Leaves out the working before the last `so` or `=`."""
        last = mentions[-1].numeral.start
        connectives = [match.start() for match in _CONCLUSION.finditer(self._text, 0, last)]
        # In `she has 8 because 5 + 3 = 8`, the conclusion starts before its reason.
        claims = {each.sentence: each.numeral.start for each in reversed(mentions) if not each.aside}
        equated = (each for each in mentions if each.equated and not each.operand)
        starts = [claims.get(each.sentence, 0) if each.aside else each.numeral.start for each in equated]
        start = max([0, *connectives, *starts])
        return [each for each in mentions if each.numeral.start >= start]

    def _narrowed(self, mentions: Sequence[_Mention]) -> Sequence[_Mention]:
        """Takes out, in turn, each kind of number that is not a result, as long as another is left."""
        mentions = _keeping(mentions, lambda each: not each.operand)
        mentions = _keeping(mentions, lambda each: not each.aside)
        # The result may happen to be a number of the question, and would then come last.
        closing = None if _precedes(_PREPOSITION, self._text, mentions[-1].numeral) else mentions[-1]
        mentions = _keeping(
            mentions, lambda each: each.numeral.value not in self._given or each is closing or each.equated
        )
        if (last := mentions[-1]).predicated or last.equated:
            mentions = [each for each in mentions if each is last or each.sentence != last.sentence]
        if all(each.unit for each in mentions):
            mentions = _keeping(mentions, lambda each: each.unit in self._units)
        return self._without_details(self._of_the_kind_asked(mentions))

    def _of_the_kind_asked(self, mentions: Sequence[_Mention]) -> Sequence[_Mention]:
        """A year, an amount and not the number of a bus, or a percentage and not its fraction."""
        text = self._text
        if _ASKS_CALENDAR_YEAR.search(self._asked):
            years = _keeping(mentions, lambda each: 1000 <= each.numeral.value < 2200 and not each.unit)
            return [each for each in mentions if each in years or _precedes(_PREPOSITION, text, each.numeral)]
        if _ASKS_AMOUNT.search(self._asked):
            return _keeping(mentions, lambda each: each.unit or not _precedes(_NAMING, text, each.numeral))
        if "percent" in self._asked:
            fractions = {each.numeral.value / 100 for each in mentions if text.startswith("%", each.numeral.end)}
            return _keeping(mentions, lambda each: each.numeral.value not in fractions)
        return mentions

    def _without_details(self, mentions: Sequence[_Mention]) -> Sequence[_Mention]:
        """Of a claim and its detail, as in `$18, including $3 tax`, keeps the one that restates the question."""
        if len(mentions) != 2 or not _DETAIL.match(self._clause(mentions[1])):
            return mentions
        claim, detail = mentions
        both_fit = self._restates_the_question(claim) and self._topic & _stems(self._clause(detail))
        if both_fit or claim.sentence != detail.sentence:
            return mentions
        return next(([each] for each in mentions if self._restates_the_question(each)), mentions)
