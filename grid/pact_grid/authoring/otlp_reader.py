"""Reads OpenTelemetry's JSON into spans. Their events, and log records of the same span, are joined to them."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from pact.errors import Place, refusal
from pact.loader.files import open_text
from pact_grid.tap.protocols.wire_protocol import MALFORMED

MAX_TRACE_BYTES = 256 * 2**20

_SPACE = re.compile(r"\s*")
_CONTAINERS = (
    "resourceSpans",
    "scopeSpans",
    "instrumentationLibrarySpans",
    "batches",
    "spans",
    "resourceLogs",
    "scopeLogs",
    "logRecords",
)
_FORMS = "export OTLP as JSON or JSON lines, as the Collector's file exporter does"


class Event(NamedTuple):
    """An event of a span, or a log record that belongs to one."""

    name: str
    attributes: dict[str, Any]
    body: Any = None


@dataclass
class Span:
    """What promotion needs of an OpenTelemetry span."""

    attributes: dict[str, Any] = field(default_factory=dict)
    events: list[Event] = field(default_factory=list)
    start: str = ""
    """Sorts by time."""
    failed: bool = False
    is_root: bool = False


def read_traces(paths: Iterable[Path]) -> dict[str, list[Span]]:
    """Each trace's spans, in the order that they started. A trace may be spread over the files."""
    traces: dict[str, dict[str, Span]] = defaultdict(lambda: defaultdict(Span))
    for path in dict.fromkeys(paths):
        found = False
        for place, document in documents_in(path, _FORMS, str(path)):
            try:
                for item in _items(document):
                    found = True
                    _add(item, traces)
            except MALFORMED as error:
                raise refusal(place, f"this is not OpenTelemetry's JSON ({error!r})", "syntax", _FORMS) from None
        if not found:
            raise refusal(str(path), "it holds no spans and no log records", "no-traces", _FORMS)
    return {trace: sorted(spans.values(), key=lambda span: span.start) for trace, spans in traces.items()}


def documents_in(path: Path, forms: str, name: str) -> Iterator[tuple[Place, Any]]:
    """One JSON value, or many one after another, on one line each or on several. `forms` says what is wanted."""
    with open_text(path, name, MAX_TRACE_BYTES) as file:
        text = file.read()
    decoder, at, counted, line = json.JSONDecoder(), 0, 0, 1
    while (space := _SPACE.match(text, at)) and (at := space.end()) < len(text):
        line, counted = line + text.count("\n", counted, at), at
        try:
            document, at = decoder.raw_decode(text, at)
        except (ValueError, RecursionError) as error:
            place = Place(name, getattr(error, "lineno", line))
            cause = f"not valid JSON: {getattr(error, 'msg', 'a value is too deep or too long').removesuffix(' at')}"
            raise refusal(place, cause, "syntax", f"{forms}; if the file was cut off, drop its last line") from None
        yield Place(name, line), document


def _field(item: dict[str, Any], name: str) -> Any:
    """A field by either of its names: protobuf's JSON may spell it `traceId` or `trace_id`."""
    return item.get(name, item.get(re.sub("[A-Z]", lambda letter: f"_{letter[0].lower()}", name)))


def _items(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, list):
        for each in value:
            yield from _items(each)
    elif isinstance(value, dict):
        if inner := [found for name in _CONTAINERS if isinstance(found := _field(value, name), list)]:
            yield from _items(inner)
        elif "attributes" in value or _field(value, "traceId"):
            yield value


def is_telemetry(document: Any) -> bool:
    """Whether it is a span or a log record, or holds some. Other logs may name their trace too."""
    return any("attributes" in item or _field(item, "spanId") for item in _items(document))


def _add(item: dict[str, Any], traces: dict[str, dict[str, Span]]) -> None:
    context = item.get("context") or item
    trace, own = (str(_field(context, name) or "").removeprefix("0x") for name in ("traceId", "spanId"))
    trace = trace if trace.strip("0") else f"#{len(traces)}"
    span, attributes = traces[trace][own or f"#{len(traces[trace])}"], _attributes(item.get("attributes"))
    name = _field(item, "eventName") or attributes.get("event.name") or attributes.get("event_name")
    if name or "body" in item:
        span.events.append(Event(str(name or ""), attributes, _plain(item.get("body"))))
        return
    status = item.get("status") or {}
    code = status.get("code", status.get("status_code")) if isinstance(status, dict) else status
    span.attributes, span.failed = attributes, code == 2 or "ERROR" in str(code).upper() or "error.type" in attributes
    span.start = str(_field(item, "startTimeUnixNano") or _field(item, "startTime") or "").rjust(32, "0")
    span.is_root = not (_field(item, "parentSpanId") or _field(item, "parentId"))
    # An exporter that retries sends a span twice.
    events = [Event(str(each["name"]), _attributes(each.get("attributes"))) for each in item.get("events") or ()]
    span.events += [event for event in events if event not in span.events]


def _attributes(written: Any) -> dict[str, Any]:
    """Attributes as a plain map, as the SDKs' console exporters write them. OTLP lists typed pairs."""
    if isinstance(written, dict):
        return written
    return {str(pair["key"]): _plain(pair.get("value")) for pair in written or ()}


def _plain(value: Any) -> Any:
    if not isinstance(value, dict) or len(value) != 1:
        return value
    ((kind, held),) = value.items()
    match kind.replace("_v", "V"):
        case "arrayValue":
            return [_plain(each) for each in held.get("values") or ()]
        case "kvlistValue":
            return _attributes(held.get("values"))
        case "intValue":
            return int(held)
        case "stringValue" | "boolValue" | "doubleValue" | "bytesValue":
            return held
    return value
