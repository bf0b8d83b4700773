"""Reads the tool calls that a model wrote as text, in the form of any family. Exported programs copy this code."""

import ast
import json
import re
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

from pact.harness.reasoning import answer_in
from pact.harness.replies import wire_call
from pact.ir.families import FAMILIES
from pact.ir.json_schema import unfenced

WrittenCall = tuple[str, str]
"""A tool's name, and its arguments as JSON; or as they were written, where they cannot be read."""

_CALL_MARKS = tuple(dict.fromkeys(marks for family in FAMILIES.values() for marks in family.calls))
_CALL_OPENING = re.compile("|".join(f"({marks.opening})" for marks in _CALL_MARKS))
_CALL_KEYS = {"name", "tool_name", "arguments", "parameters", "type", "id", "tool_call_id"}
_NAME_KEY = re.compile(r'"(?:tool_)?name"\s*:\s*"([^"]+)"')
_FUNCTION_TAG = re.compile(r'<(?:function=|invoke name=")([^"<>\s]+)"?>')
_PARAMETER_TAG = re.compile(r'<parameter(?:=| name=")([^"<>\s]+)"?>')
_NAME_FIRST = re.compile(r"([\w.-]++)(?::\d+)?(?:\s|json|commentary|```|<[^<>]+>|\[[A-Z_]+\]\w*)*+(?=\{)")
_GEMMA_TOKEN = re.compile(r'(<escape>|<\|"\|>)(.*?)\1|\b([A-Za-z_]\w*+)(?=:)', re.DOTALL)
_BETWEEN_CALLS = re.compile(r"[\s,;]*")
_JSON_CALL_START = re.compile(r'[\[\s]*\{\s*"(?:tool_)?name"\s*:\s*"[^"]+"\s*,\s*"arguments"\s*:')
_ANY_LETTER = re.compile(r"[^\W\d_]")
_OPEN_QUOTE = re.compile(r"""^\s*> |(?:^|[\s(])["'\u2018“„«]\Z""")
_SENTENCE_GOES_ON = re.compile(r"""["'\u2019”»)]*[,.;]?[ \t]+[^\W\d_]""")
_JSON_WORDS = {"true": True, "false": False, "null": None}


def read_written_calls(request: dict[str, Any], choice: dict[str, Any]) -> bool:
    """Moves the calls in a reply's text to its `tool_calls`, after those that its server found. Says whether it did."""
    message = choice["message"]
    if not (message.get("content") and request.get("tools")) or request.get("tool_choice") == "none":
        return False
    tools = {tool["function"]["name"]: tool["function"] for tool in request["tools"] if "function" in tool}
    rest, calls = split_calls(answer_in(message["content"]), tools)
    native = message.get("tool_calls") or []
    # Some servers leave a call in the text though they have read it.
    echoes = {_call_key(each["function"]["name"], each["function"].get("arguments")) for each in native if calls}
    if calls := [call for call in calls if _call_key(*call) not in echoes]:
        prefix = "call_text" if native else "call"
        made = [wire_call(f"{prefix}_{number}", *call) for number, call in enumerate(calls)]
        choice["message"] = message | {"content": rest, "tool_calls": [*native, *made]}
        choice["finish_reason"] = "length" if choice.get("finish_reason") == "length" else "tool_calls"
    return bool(calls)


def _call_key(name: str, arguments: Any) -> tuple[str, str]:
    """What two readings of one call share, though a server has respelt its name or taken `"2"` for `2`."""
    given = _value_of(arguments or "{}") if isinstance(arguments, str) else arguments or {}
    if isinstance(given, dict):
        given = {key: _value_of(value) if isinstance(value, str) else value for key, value in given.items()}
    return re.sub(r"[^A-Za-z0-9]", "_", name), json.dumps(given, sort_keys=True)


def split_calls(text: str, tools: Mapping[str, Mapping[str, Any]]) -> tuple[str, list[WrittenCall]]:
    """Splits a reply into what the model said, and the calls that it wrote. `tools` are those on offer, by name.

    Some families have no marks around a call, and small models drop theirs. So a reply that is nothing but calls of
    tools on offer counts too.
    """
    if _CALL_OPENING.search(text) and (made := list(_marked_calls(text, tools))):
        return text[: made[0][0]].strip(), [call for _, calls in made for call in calls]
    bare = unfenced(text).removeprefix("python").strip()
    calls = _json_calls(bare, tools) or _python_calls(bare, tools)
    return ("", calls) if calls and all(name in tools for name, _ in calls) else (text, [])


def begins_as_call(text: str) -> bool:
    """Whether a reply opens as a call does. One in which no call was found is then a failed call, and no answer."""
    return bool(_CALL_OPENING.match(text.lstrip()) or _JSON_CALL_START.match(unfenced(text)))


def ends_as_call(text: str, tools: Mapping[str, Mapping[str, Any]]) -> bool:
    """Whether a reply ends with a fence, closed or not, that holds only JSON calls of tools on offer."""
    *before, last = text.rstrip().removesuffix("```").split("```")
    calls = _json_calls(re.sub(r"\A\w*", "", last).strip(), tools) if len(before) % 2 else []
    return bool(calls) and all(name in tools for name, _ in calls)


def _marked_calls(text: str, tools: Mapping[str, Mapping[str, Any]]) -> Iterator[tuple[int, list[WrittenCall]]]:
    """Where each block of calls begins, and its calls. Those that the reply only quotes are left out."""
    blocks = [(start, end, calls) for start, end, block in _marked_blocks(text) if (calls := _calls_in(block, tools))]
    edges = [0, *(edge for start, end, _ in blocks for edge in (start, end)), len(text)]
    prose = [text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]
    for number, (start, _, calls) in enumerate(blocks, 1):
        if not _is_quoted("".join(prose[:number]), "".join(prose[number:])):
            yield start, calls


def _is_quoted(before: str, after: str) -> bool:
    """Whether a call with this prose around it is spoken of, and not made.

    Small models put their calls in a fence or in backticks too, so those count only amid words.
    """
    if before.count("```") % 2:
        return bool(_ANY_LETTER.search(before.rpartition("```")[0]) and _ANY_LETTER.search(after.partition("```")[2]))
    line = before.rpartition("\n")[2]
    if line.count("`") % 2 or _OPEN_QUOTE.search(line):
        return bool(_ANY_LETTER.search(before + after))
    is_begun = _ANY_LETTER.search(line) and not line.rstrip().endswith((".", "!", "?", "…", "。"))
    return bool(is_begun and _SENTENCE_GOES_ON.match(after))


def _marked_blocks(text: str) -> Iterator[tuple[int, int, str]]:
    """Where each block begins and ends, and what it holds. It ends at its closing mark or the next call, if any."""
    end = 0
    while opening := _CALL_OPENING.search(text, end):
        marks = _CALL_MARKS[(opening.lastindex or 1) - 1]
        # An opening that takes no text is a part of its block, and is not to be found again.
        start = max(opening.end(), opening.start() + 1)
        closing = re.compile(rf"{marks.closing}|(?={marks.opening})|\Z").search(text, start)
        assert closing
        end = closing.end()
        yield opening.start(), end, text[opening.end() : closing.start()].strip()


def _calls_in(block: str, tools: Mapping[str, Mapping[str, Any]]) -> list[WrittenCall]:
    """The calls within one pair of marks. One that cannot be read keeps its text, so that the model is told."""
    if tag := _FUNCTION_TAG.match(block):
        if not set(block[tag.end() :]) & set("{<=") and tag[1] not in tools:
            return []
        _, *parts = _FUNCTION_TAG.split(block)
        return [(name, _tagged_arguments(body, tools.get(name, {}))) for name, body in _pairs(parts)]
    if calls := _json_calls(unfenced(block)) or _python_calls(block, tools):
        return calls
    if named := _NAME_FIRST.match(block):
        return [(named[1], _braced_arguments(block[named.end() :].removesuffix("```").strip()))]
    return [(name, block) for name in _NAME_KEY.findall(block)[:1]]


def _pairs(parts: list[str]) -> Iterator[tuple[str, str]]:
    return zip(parts[::2], parts[1::2], strict=True)


def _json_calls(text: str, only: Mapping[str, Mapping[str, Any]] | None = None) -> list[WrittenCall]:
    """Objects with a name and arguments, in a list or one after another.

    An answer may be JSON too. So where no marks are around them, they must be plain calls of the tools in `only`.
    """
    values: list[Any] = []
    end = 0
    while end < len(text):
        if text[end] not in "[{":
            return []
        try:
            value, end = json.JSONDecoder().raw_decode(text, end)
        except (ValueError, RecursionError):
            return []
        values += value if isinstance(value, list) else [value]
        end = gap.end() if (gap := _BETWEEN_CALLS.match(text, end)) else end
    calls = []
    for value in values:
        call = value.get("function", value) if isinstance(value, dict) else None
        if not isinstance(call, dict) or (name := call.get("name", call.get("tool_name"))) is None:
            return []
        given = call.get("arguments", call.get("parameters"))
        lacks_arguments = given is None and only and _properties_of(only.get(str(name), {}))
        if only is not None and (lacks_arguments or not call.keys() <= _CALL_KEYS):
            return []
        calls.append((str(name), given if isinstance(given, str) else _as_json({} if given is None else given)))
    return calls


def _python_calls(text: str, tools: Mapping[str, Mapping[str, Any]]) -> list[WrittenCall]:
    """Calls like `[tide(port="Brest")]`, whose arguments are literals. Nothing is evaluated."""
    if not text.endswith((")", "]")):
        return []
    try:
        with warnings.catch_warnings(action="ignore"):
            statements = ast.parse(text).body
        values = [each.value if isinstance(each, ast.Expr) else None for each in statements]
        nodes = [node for each in values for node in (each.elts if isinstance(each, ast.List | ast.Tuple) else [each])]
        calls = [node for node in nodes if isinstance(node, ast.Call)]
        names = [ast.unparse(call.func) for call in calls]
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []
    if len(calls) < len(nodes):
        return []
    return [(name, _python_arguments(call, tools.get(name, {}))) for name, call in zip(names, calls, strict=True)]


def _python_arguments(call: ast.Call, tool: Mapping[str, Any]) -> str:
    """A call's arguments as JSON. Those without a name take the names of the tool's parameters, in order."""
    given = [*zip(_properties_of(tool), call.args, strict=False), *((each.arg, each.value) for each in call.keywords)]
    if len(dict(given).keys() - {None}) < len(call.args) + len(call.keywords):
        return "(…)"
    try:
        return _as_json({name: ast.literal_eval(_JsonWords().visit(value)) for name, value in given})
    except (ValueError, TypeError, RecursionError):
        return "(…)"


class _JsonWords(ast.NodeTransformer):
    """Reads `true`, `false` and `null` as constants, which models write in Python too."""

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Constant(_JSON_WORDS[node.id]) if node.id in _JSON_WORDS else node


def _tagged_arguments(body: str, tool: Mapping[str, Any]) -> str:
    """Arguments that each have a tag and no quotes, so that only the tool's schema tells `2` from `"2"`."""
    before, *parts = _PARAMETER_TAG.split(re.split(r"</function>|</invoke>", body)[0])
    if not parts:
        return before.strip() or "{}"
    arguments: dict[str, Any] = {}
    for name, rest in _pairs(parts):
        written, closed, _ = rest.partition("</parameter>")
        if not closed and rest is parts[-1] and "</function>" not in body:
            return body
        arguments[name] = written.removeprefix("\n").removesuffix("\n")
        if not _takes_text(_properties_of(tool).get(name)):
            arguments[name] = _value_of(arguments[name])
    return _as_json(arguments)


def _takes_text(schema: Any) -> bool:
    if not isinstance(schema, dict):
        return False
    kinds = schema.get("type")
    is_text = "string" in (kinds if isinstance(kinds, list) else [kinds])
    is_choice = any(isinstance(choice, str) for choice in schema.get("enum", ()))
    return is_text or is_choice or any(map(_takes_text, schema.get("anyOf") or schema.get("oneOf") or ()))


def _value_of(written: str) -> Any:
    try:
        return json.loads({"True": "true", "False": "false", "None": "null"}.get(written.strip(), written))
    except (ValueError, RecursionError):
        return written


def _braced_arguments(written: str) -> str:
    """JSON as it is; or Gemma's spelling of it, which has bare keys and a token for a quote."""
    if re.match(r'\{\s*"', written):
        return written
    return _GEMMA_TOKEN.sub(lambda found: _as_json(found[3] or found[2]), written)


def _properties_of(tool: Mapping[str, Any]) -> Mapping[str, Any]:
    return (tool.get("parameters") or {}).get("properties") or {}


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
