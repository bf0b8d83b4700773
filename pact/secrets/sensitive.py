"""The built-in kinds of `policies.redact`: how a value of each is told, by its shape or by the words around it."""

import ipaddress
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, lru_cache

from pact.ir.policy import Kind
from pact.secrets.keys import KEY_SHAPES


def digits_of(text: str) -> str:
    """Only the digits of a text."""
    return re.sub(r"\D", "", text)


def _card_in(text: str) -> str:
    """The longest start of `text` that passes Luhn's check: an expiry date or a code often follows the number."""
    for end in reversed([group.end() for group in re.finditer(r"\d+", text)]):
        digits = [int(digit) for digit in reversed(digits_of(text[:end]))]
        if 13 <= len(digits) <= 19 and (sum(digits[::2]) + sum(sum(divmod(2 * d, 10)) for d in digits[1::2])) % 10 == 0:
            return text[:end]
    return ""


def _iban_in(text: str) -> str:
    for end in reversed([group.end() for group in re.finditer(r"\w+", text)]):
        plain = "".join(text[:end].split())
        if len(plain) >= 15 and int("".join(str(int(sign, 36)) for sign in plain[4:] + plain[:4])) % 97 == 1:
            return text[:end]
    return ""


def _ip_in(text: str) -> str:
    try:
        ipaddress.ip_address(text)
    except ValueError:
        return ""
    return text


def _phone_in(text: str) -> str:
    is_date = re.match(r"\d{1,2}([-./])\d{1,2}\1\d{2,4}\b(?![-./]\d)", text)
    return text if len(digits_of(text)) >= (8 if text.startswith("+") else 9) and not is_date else ""


# What people call a secret. A short name counts only as a word of its own, since "shipping" is no PIN.
_PASSWORD = (
    r"(?:pass[ _-]?(?:word|phrase|code|wort)|passwd|kennwort|wachtwoord|contraseña|mot de passe|пароль|密码|パスワード"
    r"|(?<![a-z])(?:pwd|pw|senha)|(?<=_)pass|(?:seed|recovery)[ _-]?phrase|security[ _-]?answer)"
)
_CODE = (
    r"(?<![a-z])(?:(?:m?pin|t?otp|cv[vc]2?|[2m]fa)(?:[ _-]?(?:code|number))?|验证码|(?:one[ _-]?time|verification"
    r"|security|two[ _-]?factor|auth(?:enticat(?:ion|or))?|log[ _-]?in|sign[ _-]?in|sms|access|recovery|backup|reset"
    r"|unlock|door|digit)[ _-]?code)"
)
_TOKEN = (
    r"(?:(?:api|access|secret|private|licen[cs]e|signing|encryption|master|account|subscription|auth|app)[ _-]?key"
    r"|secret|token|credential)"
)
_NAME = rf"(?:{_PASSWORD}|{_CODE}|{_TOKEN})"
_AFTERNAME = r"(?:[_-]?(?:\d|hash|confirm(?:ation)?|value))?"
_SECRET_FIELD = re.compile(
    rf"(?:(?:{_PASSWORD}|{_CODE}|api[ _-]?key|secret|credential)s|{_NAME}|authorization|cookie|^pass){_AFTERNAME}$",
    re.IGNORECASE,
)
_PHONE_FIELD = re.compile(r"(?:phone|mobile|fax|\btel)(?:[_ -]?(?:number|no))?$", re.IGNORECASE)

# What is said of a secret, or stands in for one, and is none.
_ORDINARY = re.compile(
    r"(?i)[a-z]{2,}(?:ed|ing|ly|[ai]ble|less|ful|n['\u2019]t)|[*x•.…_#?-]+|<.*>|\$\{?[a-z_]+\}?|\{\{?.*\}|\[.*\]"
    r"|\d+[ -]?(?:digits?|char\w*|letters?|times?|days?|hours?|minutes?|seconds?|bits?)(?:-\w+)*|\d{4}-\d\d-\d\d.*"
    r"|\d\d?[./]\d\d?[./]\d{2,4}|\d\d?:\d\d\w{0,2}|\d+(?:st|nd|rd|th|[ap]m)|https?://.*|(?:case|non|re|auto|one|two|out"
    r"|up|read)-[a-z-]+|[2m]fa|n/a|(?:in|un)?(?:correct|valid|secure|safe|known|active|set|changed|clear|sure)"
    r"|not?|yes|none|null|nil|true|false|ok(?:ay)?|fine|good|bad|wrong|right|weak|strong|long|short|old|new|empty|blank"
    r"|lost|gone|broken|stolen|forgotten|hidden|frozen|stuck|dead|sent|reset|same|different|simple|easy|hard|complex"
    r"|private|public|secret|confidential|personal|mandatory|optional|necessary|temporary|default|ready|due|late|off"
    r"|out|down|here|there|below|above|mine|yours|that|this|it|what|which|when|where|why|how|now|again|still|too|also"
    r"|the|an?|my|your|our|and|but|or|so|to|of|in|on|at|for|with|is|was|be|i|me|you|we|please|help|thanks|error|issue"
    r"|problem|string|text|number|important|today|tomorrow|yesterday|something|nothing|anything|one|work|works|change"
)
_TRAILING = ".,;:?)]}\"'`\u201d\u2019*。\uff0c"


def _value_in(text: str) -> str:
    """What stands where only a secret would: after `password=`, between quotes, or in a field of that name."""
    return text if len(text) >= 3 and not _ORDINARY.fullmatch(text.strip()) else ""


def _word_in(text: str) -> str:
    """As `_value_in`, less the punctuation of its sentence."""
    word = text.rstrip(_TRAILING)
    return word if len(word) >= 4 and _value_in(word.rstrip("!")) else ""


def _no_word_in(text: str) -> str:
    """Where prose may go on, only what is spelt as no word is: with a digit, a sign or a capital inside it."""
    word = _word_in(text)
    return word if re.search(r"[\d@#$%^&*+=_~]|![^!]|[a-z][A-Z]|\w-\w+-\w", word) else ""


def _phrase_in(text: str) -> str:
    """Several words in a row, of which hardly any is one that people say of a secret."""
    words = text.split()
    return text if sum(bool(_ORDINARY.fullmatch(word)) for word in words) * 4 <= len(words) else ""


def _random_in(text: str) -> str:
    return text if all(re.search(kind, text) for kind in (r"\d.*\d", "[a-z].*[a-z]", "[A-Z].*[A-Z]")) else ""


_WHICH = r"(?: +(?:for|of|on|to|from|in|at|with|i|we|you|they|that|which)\b(?: +[^\s,;]*[^\s,;.?!]){0,7}?)?"
_IS = (
    r"(?:(?: +(?:is|was|are|were|ist|est|es|é|reads|says|(?:should|will|would|must) be|(?:has been |got )?(?:re)?set to"
    r"|changed to)\b|['\u2019]s|[,;.?!] +(?:which|it|mine|that)(?: is| was|['\u2019]?s)\b)"
    r"(?: +(?:now|still|just|simply|actually|currently|definitely|literally|(?:re)?set to|changed to)\b){0,2}[:,]?\s+"
    r"|\**[ \t]*(?:=>|->|[:\uff1a是は])\**\s{0,8}| +[\u2013\u2014-] +)"
)
_SAID = rf"{_NAME}s?(?![a-z]){_WHICH}{_IS}"
_CHANGED = rf"\b(?:chang|(?:re)?set|updat|switch)\w* (?:\w+ ){{0,3}}{_NAME}{_WHICH}"
_QUOTED = r"\\?[\"'`\u201c\u2018](?P<value>[^\n\"'`\u201d\u2019]{0,199}[^\n\"'`\u201d\u2019\\])\\?[\"'`\u201d\u2019]"
_WORD = r"\**(?P<value>[^\s\"'`\u201c\u2018(\[{<*。\uff0c][^\s\"`。\uff0c]{2,999})"
_DIGITS = r"(?P<value>\d{2,4}(?:[ -]\d{2,4}){1,3}|\d(?:[ -]\d){3,7}|\d{3,10})(?![\w/:-]|[.,]\d| (?:time|digit))"
_LAST_WORD = r"(?P<value>[^\W\d][\w-]{3,63})(?=[.,;!)]|[ \t]*(?:\n|\Z)| +(?:and|but|so|if|or)\b)"
_KEY_OF = rf"(?i)(?:{_NAME}|(?<![a-z])pass){_AFTERNAME}\\?[\"']?\]?[ \t]{{0,8}}"
_BARE_CODE = r"(?i)\b(?:the|my|your|this|that|a|entered|typed|got|received) code"

_Confirm = Callable[[str], str]
Rule = tuple[str, re.Pattern[str], _Confirm]
"""A kind, a pattern, and a function that gives the start of a match that is such a value."""

_BY_SHAPE: list[tuple[str, _Confirm]] = [
    *((shape, str) for shape in KEY_SHAPES),
    # Headers, URLs and commands.
    (r"(?i)\bauthorization[\"']?: *[\"']?(?:basic|bearer|token|api-?key|bot) +(?P<value>[\w.~+/=-]{4,})", _word_in),
    (r"(?i)\bbearer +(?P<value>[\w.~+/=-]{6,})", _no_word_in),
    (r"(?i)\b(?:bearer|authorization:) +(?P<value>[\w.~+/=-]{16,})", _word_in),
    (r"(?i)\bcookie: *(?P<value>[\w.-]{1,64}=[^\s;\"']+(?:; *[\w.-]{1,64}=[^\s;\"']+)*)", str),
    (r"://[^\s/:]{0,64}:(?P<value>[^\s/]{1,256})@", str),
    (r"://(?P<value>[\w.~%+=-]{16,256})@", _no_word_in),
    (r"(?i)(?:[?&](?:key|sig|auth|appid|code)|signature|[_-]key)=(?P<value>[\w.~%+/=-]{12,})", _no_word_in),
    (r"(?<!\S)(?:-u|--user)[ =][\"']?[^\s:]{1,64}:(?P<value>[^\s\"']{3,256})", str),
    (r"\bmysql\w* [^\n]{0,200}?(?<= )-p(?P<value>\S{3,256})", str),
]
_BY_NAME: list[tuple[str, _Confirm]] = [
    # Settings and markup.
    (rf"{_KEY_OF}(?:=>|:?=|:)[ \t]{{0,8}}{_QUOTED}", _value_in),
    (rf"(?i)[?&;][\w-]{{0,40}}?{_NAME}=(?P<value>[^\s\"'&;]{{3,}})", _value_in),
    (rf"{_KEY_OF}=[ \t]{{0,8}}(?P<value>[^\s\"'>=\\](?:(?![&;,][\w-]+=)[^\s\"']){{2,}})", _word_in),
    (rf"(?i){_NAME}>(?P<value>[^<>\n]{{3,200}})</", _value_in),
    # Prose: "my PIN is …", "PIN …", "change my PIN to …" and "… is my PIN".
    (rf"(?i)(?:{_SAID}|{_NAME} +|{_CHANGED} to ){_QUOTED}", _value_in),
    (rf"(?i){_CODE}s?(?![a-z])(?:{_WHICH}{_IS}|[\"']?: *| *[(#]?){_DIGITS}", str),
    (rf"{_BARE_CODE}(?:{_WHICH}{_IS}| )(?P<value>\d{{3}}[ -]?\d{{3,5}})(?![\w-])", str),
    (rf"(?i)(?:credentials|login|{_PASSWORD}){_WHICH}{_IS}[^\s/]{{1,64}} ?(?:/|and) ?{_WORD}", _no_word_in),
    (rf"(?i)\b(?:log|sign)\w* ?in (?:with|as|using) [^\s/]{{1,64}} ?/ ?{_WORD}", _no_word_in),
    (rf"(?i)\blogin [^\s/]{{1,64}} / {_WORD}", _no_word_in),
    (rf"(?i){_SAID}{_WORD}", _no_word_in),
    (rf"(?i)(?:{_PASSWORD}|{_CODE})\b(?:(?!\. ).){{0,100}}?\b(?:new|old|current|other) one{_IS}{_WORD}", _no_word_in),
    (rf"(?i)(?:{_PASSWORD}|{_CODE}|{_TOKEN}(?= +\(?[^\s]{{8}}))(?: +\(?|, ){_WORD}", _no_word_in),
    (rf"(?i)\bkey(?:{_WHICH}{_IS}| +)(?P<value>(?=[\w+/-]{{0,200}}?[a-z\d]{{14}})[\w+/=-]{{16,}})", _no_word_in),
    (rf"(?i){_CHANGED} (?:from \S{{1,64}} )?to {_WORD}", _no_word_in),
    (rf"(?i)\b(?:us|tr|typ|enter)\w{{1,4}} {_WORD} for (?:\w+ ){{1,2}}{_NAME}\b", _no_word_in),
    (rf"(?i){_CHANGED} from {_WORD} to\b", _no_word_in),
    (rf"(?i)(?<!\S){_WORD} (?:is|was|as) (?:my|the|your|our|his|her|their|a) (?:\w+ ){{0,2}}{_NAME}\b", _no_word_in),
    (rf"(?i)(?:phrase|{_PASSWORD}){_IS}(?P<value>[a-z]{{2,12}}(?: [a-z]{{2,12}}){{3,23}})(?=[.,;!\n]|\Z)", _phrase_in),
    (rf"(?i){_PASSWORD}(?![a-z]){_WHICH}{_IS}{_LAST_WORD}", _word_in),
    (rf"(?i)\b(?:chang|(?:re)?set|updat)\w* (?:\w+ ){{0,3}}{_PASSWORD} to {_LAST_WORD}", _word_in),
    (rf"(?i){_TOKEN}[\"']?(?:: *| is )(?P<value>[a-z]{{16,}})\b", _word_in),
    (rf"(?i){_TOKEN}[\"']?: *{_LAST_WORD}", _word_in),
]
_NAMED = re.compile(rf"(?i){_NAME}|key|code|pass|phrase|(?:log|sign)\w{{0,4}} ?in")
"""Each pattern of `_BY_NAME` needs one of these words, and most texts have none."""
_STEMS = """pass key code secret token credential phrase log sign security pw pin otp cvv cvc 2fa mfa kennwort
wachtwoord contraseña senha пароль 密码 パスワード 验证码""".split()  # noqa: SIM905
"""And each of those has one of these, which are found a hundred times as fast."""
# With no word about it, only what is longer and more mixed than ids are.
_BY_LENGTH: list[tuple[str, _Confirm]] = [
    (
        r"(?<![\w/+=.,-])(?<!(?i:id) )(?<!(?i:id): )(?P<value>(?:[a-z]{2,12}[_-]){0,2}[A-Za-z\d]{32,128})(?![\w/+=-])",
        _random_in,
    ),
]

_GAP = r"[ \u00a0\u202f.\-\u2010-\u2013]"

_OTHER_KINDS: list[tuple[Kind, str, _Confirm]] = [
    ("email", r"\w[\w.%+'-]{0,63}(?:@|%40)(?:[\w-]{1,63}\.){1,8}[^\W\d_]{2,24}", str),
    ("iban", r"(?ai)\b[A-Z]{2}\d\d(?: ?[A-Z0-9]){11,30}\b", _iban_in),
    ("card", rf"(?<![\d+])(?<!\d\.)[2-6](?:{_GAP}?\d){{12,18}}(?!\d)", _card_in),
    ("ssn", r"(?<![\w-])\d{3}-\d\d-\d{4}(?![\w-])", str),
    ("ssn", r"(?i)\b(?:ssn|social security)\b[^\d\n.]{0,20}(?P<value>\d{3}[ .]?\d\d[ .]?\d{4})(?![\w-])", str),
    ("ip", r"(?<![\w.])\d{1,3}(?:\.\d{1,3}){3}(?!\w|\.\d)", _ip_in),
    ("ip", r"(?i)(?<![\w:])[0-9a-f]{4}(?::[0-9a-f]{0,4}){2,7}(?![\w:])", _ip_in),
    ("phone", rf"(?<![\w+])\+\d(?:{_GAP}?\(?\d\)?){{7,14}}", _phone_in),
    ("phone", rf"(?<![\w.-])(?:1{_GAP})?(?:\(\d{{3}}\){_GAP}?|\d{{3}}{_GAP})\d{{3}}{_GAP}\d{{4}}(?!\w)", _phone_in),
    ("phone", rf"(?<![\w.,:#-])(?:\(0\d{{1,4}}\)|0\d{{1,4}}[ ./-])(?:{_GAP}?\d){{6,10}}(?!\w)", _phone_in),
    ("phone", r"(?i)\b(?:phone|tel|mobile|cell|fax|call|text)\b[^\d\n]{0,20}(?P<value>\d{10,12})(?!\d)", _phone_in),
]


_OF_HEADERS = ("bearer", "authorization", "cookie", "://", "-----", "-u", "mysql")
_SHORTEST_KEY = 16
"""Of those that are told by their shape, where no header, URL or command holds them."""
_LONG_WORD = re.compile(rf"\S{{{_SHORTEST_KEY},}}")
_EIGHT_DIGITS = re.compile(r"\d(?:\D{0,3}\d){7}")
_LONGEST_NAME = 24
_BEFORE, _AFTER = 150, 350
"""How far a match may begin before the word that its rule needs, and how far after it the match is sure."""

_Span = tuple[int, int]


@lru_cache(maxsize=256)
def found_in(text: str, kinds: tuple[Kind, ...]) -> tuple[tuple[int, int, str], ...]:
    """The start, end and kind of each match in a text, in order of precedence where two overlap.

    A rule is tried only where the text has what it needs.
    """
    found: list[tuple[int, int, str]] = []
    if "key" in kinds:
        # A few letters become two in lower case, which would shift every place after them.
        lowered = lowered if len(lowered := text.lower()) == len(text) else "".join(c.lower()[0] for c in text)
        has_long_word = max(map(len, text.split()), default=0) >= _SHORTEST_KEY
        long = [word.span() for word in _LONG_WORD.finditer(text)] if has_long_word else []
        shaped = _around(text, [*_places(lowered, _OF_HEADERS), *long])
        stems = _places(lowered, _STEMS)
        named = [(at, end) for at, end in stems if _NAMED.search(text, max(0, at - _LONGEST_NAME), end + _LONGEST_NAME)]
        for group, spans in enumerate((shaped, _around(text, named), shaped)):
            found += found_by(_key_rules(group), text, spans) if spans else ()
    absent: tuple[str, ...] = ("email",) if "@" not in text and "%40" not in text else ()
    absent += ("card", "ssn", "phone") if kinds != ("key",) and not _EIGHT_DIGITS.search(text) else ()
    absent += ("ip",) if text.count(".") < 3 and text.count(":") < 2 else ()
    return (*found, *found_by(_other_rules(kinds, absent), text))


def _places(text: str, words: Iterable[str]) -> Iterator[_Span]:
    for word in filter(text.__contains__, words):
        end = 0
        while (at := text.find(word, end)) >= 0:
            yield at, (end := at + len(word))


def _around(text: str, places: Iterable[_Span]) -> list[_Span]:
    """The stretches of a text around these places, joined where they meet. Each begins at a word's start."""
    spans: list[_Span] = []
    for at, end in sorted(places):
        start = text.rfind(" ", spans[-1][0] if spans else 0, max(0, at - _BEFORE)) + 1
        if spans and start <= spans[-1][1]:
            spans[-1] = spans[-1][0], max(spans[-1][1], end + _AFTER)
        else:
            spans.append((start, end + _AFTER))
    return spans


def found_by(rules: Iterable[Rule], text: str, spans: Sequence[_Span] = ()) -> Iterator[tuple[int, int, str]]:
    """The matches that begin within `spans`, or anywhere. One may run on past the end of its span."""
    for kind, pattern, confirm in rules:
        at = 0
        for first, last in spans or [(0, len(text))]:
            while (at := max(at, first)) < last and (found := pattern.search(text, at, last)):
                at = found.start() + 1
                if whole := found if last >= len(text) else pattern.match(text, found.start()):
                    start, end = whole.span("value" if whole.groupdict().get("value") else 0)
                    if value := confirm(text[start:end]):
                        yield start, (at := start + len(value)), kind


@cache
def _key_rules(group: int) -> list[Rule]:
    """Compiles the rules. Each repetition in a pattern is bounded or anchored, so the time stays linear."""
    return [("key", re.compile(pattern), confirm) for pattern, confirm in (_BY_SHAPE, _BY_NAME, _BY_LENGTH)[group]]


@cache
def _other_rules(kinds: tuple[Kind, ...], absent: tuple[str, ...]) -> list[Rule]:
    wanted = set(kinds).difference(absent)
    return [(kind, re.compile(pattern), confirm) for kind, pattern, confirm in _OTHER_KINDS if kind in wanted]


def kind_under(field: str, text: str) -> Kind | None:
    """The kind that a value has by the name of its field."""
    kind = _kind_named(field)
    if (kind == "key" and _value_in(text)) or (field.lower() == "code" and re.fullmatch(r"\d{6,8}", text)):
        return "key"
    return "phone" if kind == "phone" and len(digits_of(text)) >= 6 else None


def names_a_key(field: str) -> bool:
    """Whether a field of this name holds a secret."""
    return _kind_named(field) == "key"


@lru_cache(maxsize=1024)
def _kind_named(field: str) -> Kind | None:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", field[-80:])
    return "key" if _SECRET_FIELD.search(words) else "phone" if _PHONE_FIELD.search(words) else None


_REQUEST = re.compile(
    rf"(?i)\b(?:what|which|enter|type|provide|tell|give|send|share|confirm|need|paste|read|have)\b[^.?!\n]{{0,60}}?({_NAME})"
)
_ASSENT = re.compile(
    r"(?i)\A\s*(?:(?:sure|yes|yeah|ok(?:ay)?|here|it|that)(?:['\u2019]?s| is| you go)?\b[,.:!]?\s+){0,3}"
)


def as_statement(question: str, reply: str) -> str:
    """A reply to "What is your PIN?" as the sentence "PIN is …". Empty where no secret was asked for."""
    asked = _REQUEST.search(question)
    return f"{asked[1]} is {_ASSENT.sub('', reply)}" if asked else ""
