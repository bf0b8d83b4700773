"""Reads calls from files: pairs of requests and replies, the files of a batch, OpenTelemetry's traces, and our log."""

import json
import os
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import orjson

from pact.errors import Place, refusal
from pact.evals.cases import Spool
from pact.harness.events import TrialError
from pact.loader.files import MAX_TABLE_BYTES, open_text
from pact_grid.authoring.conversations import UnusableTrace, model_calls_in
from pact_grid.authoring.otlp_reader import documents_in, is_telemetry, read_traces
from pact_grid.capture.log import OURS, Missed, Note, Run, Server, Source, plain_base
from pact_grid.protocol.pace import Countdown, silent
from pact_grid.tap.faults import UpstreamError
from pact_grid.tap.passing import ResponseWatcher
from pact_grid.tap.protocols import protocols
from pact_grid.tap.protocols.responses import PREVIOUS
from pact_grid.tap.protocols.wire_protocol import MALFORMED, Json, Untranslatable

_REQUESTS = ("request", "request_body", "body", "params", "kwargs", "input")
_REPLIES = ("response", "response_body", "reply", "completion", "result", "output")
_WRAPPERS = ("body", "json", "message")
_FORMS = 'give JSON lines like `{"request": {…}, "response": {…}}`, both files of a batch, or OpenTelemetry\'s traces'
_LINES_PER_LOOK = 100
_FAILED = "it got an error or no reply"


class Call(NamedTuple):
    """A call of a model, as a chat request and its completion."""

    request: Json
    completion: Json
    server: Server
    """Its `run` is the trace, for a call that came from one."""


class CallReader:
    """The calls of a log and of the files that it names. It can be read again, and counts its last reading."""

    def __init__(self, log: Path, more: Sequence[Source] = (), say: Callable[[str], None] = silent) -> None:
        self._log, self._more, self._say = log, more, say
        self._readings = 0
        self._traces = cache(read_traces)
        self.runs: dict[str, Run] = {}
        self.skipped = Counter[str]()

    def __iter__(self) -> Iterator[Call]:
        self.skipped.clear()
        self._readings += 1
        self._protocols = protocols()
        self._halves = Spool()
        self._waiting: defaultdict[tuple[str, bool], deque[int]] = defaultdict(deque)
        """The lines of batches that lack their other half, by `custom_id` and whether they are the request."""
        self._sources: dict[str, Source] = {}
        self._trace_files: dict[Path, Source] = {}
        if self._log.exists():
            yield from self._calls_in(self._log, Source(""))
        for source in list((self._sources | {each.path: each for each in self._more}).values()):
            if not (path := Path(source.path)).is_file():
                raise refusal(source.path, "there is no such file", "unreadable", "name a file, or put it back")
            yield from self._calls_in(path, source)
        yield from self._traced_calls()
        for (_, is_request), lines in self._waiting.items():
            lacking = "output" if is_request else "input"
            self.skipped[f"no {lacking} file of a batch has its `custom_id`"] += len(lines)

    def _calls_in(self, path: Path, source: Source) -> Iterator[Call]:
        is_known = not source.path
        for record in self._records(path, is_ours=not source.path):
            if not is_known and is_telemetry(record):
                self._trace_files[path] = source
                return
            halves = _halves_of(record) if isinstance(record, dict) else None
            if not (halves and (any(halves) or OURS in record)):
                self.skipped["the line holds no request and no reply"] += 1
                continue
            is_known = True
            try:
                if call := self._call_of(record, *halves, source):
                    yield call
            except Untranslatable as cause:
                self.skipped[str(cause)] += 1
            except (*MALFORMED, UpstreamError, TrialError):
                self.skipped["its reply cannot be read"] += 1
        if not is_known:
            raise refusal(_shown(path), "it holds no request or reply of a model", "no-calls", _FORMS)

    def _records(self, path: Path, is_ours: bool) -> Iterator[Any]:
        """JSON lines as a stream, and any other JSON whole."""
        name, has_lines = _shown(path), is_ours
        with open_text(path, name, 2**60 if is_ours else 2 * MAX_TABLE_BYTES) as file:
            countdown = Countdown(self._say, f"reading {name}{' again' if self._readings > 1 else ''}")
            size = os.fstat(file.fileno()).st_size
            for number, line in enumerate(file, 1):
                if number % _LINES_PER_LOOK == 1:
                    countdown.reach(file.buffer.tell(), size)
                if line.isspace():
                    continue
                try:
                    record = _parsed(line)
                except (ValueError, RecursionError):
                    if not has_lines:
                        break
                    if line.endswith("\n") and not is_ours:
                        raise refusal(Place(name, number), "not valid JSON", "syntax", "mend the line") from None
                    self.skipped["its line is cut off"] += 1
                    continue
                has_lines = True
                yield from _each(record)
        for _, document in () if has_lines else documents_in(path, _FORMS, name):
            yield from _each(_parsed(json.dumps(document)))

    def _call_of(self, record: Json, request: Json | None, reply: Any, source: Source) -> Call | None:
        if OURS in record:
            match note := msgspec.convert(record[OURS], Note):
                case Server():
                    return Call(record["request"], record["response"], note)
                case Run():
                    self.runs[note.id] = note
                case Source():
                    self._sources[note.path] = note
                case Missed():
                    self.skipped[note.cause] += 1
            return None
        if "custom_id" in record and not (request and reply):
            name, is_request = str(record["custom_id"]), bool(request)
            if not (others := self._waiting.get((name, not is_request))):
                self._waiting[name, is_request].append(len(self._halves))
                self._halves.append(orjson.dumps(request or reply))
                return None
            other = orjson.loads(self._halves[others.popleft()])
            if not others:
                del self._waiting[name, not is_request]
            request, reply = (request, other) if is_request else (other, reply)
        if not request:
            raise Untranslatable("the line holds a reply and no request")
        return self._translated(request, reply, source)

    def _translated(self, body: Json, reply: Any, source: Source) -> Call:
        if not isinstance(reply, dict):
            reply = self._assembled(reply)
        route = _route_of(reply)
        if not route or (reply.get("error") and not reply.get("choices")):
            raise Untranslatable(_FAILED)
        protocol = self._protocols[route]
        request, completion = protocol.request(body), protocol.completion(reply)
        if "id" in reply:
            protocol.note(body, reply)
        if PREVIOUS in request:
            raise Untranslatable("it goes on from a response that was not captured")
        return Call(request, completion, _server(route, source.upstream))

    def _assembled(self, stream: Any) -> Json:
        """The response of a logged stream: its events in a list, or as they came."""
        events = stream if isinstance(stream, str) else "".join(f"data: {json.dumps(each)}\n" for each in stream or ())
        found: list[Json] = []
        for protocol in self._protocols.values():
            watcher = ResponseWatcher(protocol.stream_reader(), found.append)
            watcher.feed(events.encode())
            watcher.end()
        return found[0] if found else {}

    def _traced_calls(self) -> Iterator[Call]:
        upstream = next((source.upstream for source in self._trace_files.values()), None)
        for trace, spans in self._traces((*self._trace_files,)).items():
            try:
                for request, completion, is_anthropic in model_calls_in(spans):
                    server = _server("messages" if is_anthropic else "chat/completions", upstream)
                    yield Call(request, completion, msgspec.structs.replace(server, run=f"trace {trace}"))
            except UnusableTrace as cause:
                self.skipped[str(cause)] += 1


@cache
def _server(route: str, upstream: str | None) -> Server:
    return Server(route, plain_base(upstream) if upstream else "")


def _shown(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def _parsed(line: str) -> Any:
    try:
        return orjson.loads(line)
    except orjson.JSONDecodeError:
        # Python writes NaN, and half a character where a text was cut.
        lenient = json.loads(line, parse_constant=lambda _: None)
        return orjson.loads(json.dumps(lenient, ensure_ascii=False).encode(errors="replace"))


def _each(document: Any) -> list[Any]:
    """A document's records: itself, its entries, or those of its one list, as in `{"data": […]}`."""
    if isinstance(document, dict) and document.keys().isdisjoint((OURS, *_REQUESTS, *_REPLIES)):
        lists = [each for each in document.values() if isinstance(each, list)]
        document = lists[0] if len(lists) == 1 and not is_telemetry(document) else document
    return document if isinstance(document, list) else [document]


def _halves_of(record: Json) -> tuple[Json | None, Any]:
    """A record's request and reply. A batch's line that failed has its error for a reply."""
    if type(body := record.get("request")) is dict and "messages" in body and "response" in record:
        return body, _unwrapped(record["response"])
    bodies = (_unwrapped(record[name]) for name in _REQUESTS if name in record)
    request = next((body for body in bodies if isinstance(body, dict) and {"messages", "input"} & body.keys()), None)
    request = request or _flat_request(record)
    reply = next((_unwrapped(record[name]) for name in _REPLIES if record.get(name)), None)
    if "custom_id" in record and not (request or reply):
        return None, {"error": True}
    return request, reply if request or isinstance(reply, dict) else None


def _flat_request(record: Json) -> Json | None:
    """The request of a logger that writes its fields beside the reply, among fields of its own."""
    if not isinstance(record.get("messages"), list):
        return None
    names = ("model", "messages", "system", "tools", "tool_choice", "response_format", "temperature", "max_tokens")
    return {name: record[name] for name in names if name in record}


def _unwrapped(value: Any) -> Any:
    if isinstance(value, str) and value.startswith("{"):
        with suppress(ValueError):
            value = _parsed(value)
    for name in _WRAPPERS if isinstance(value, dict) else ():
        if value.get(name) is not None:
            return _unwrapped(value[name])
    return value


def _route_of(reply: Json) -> str | None:
    if "choices" in reply:
        return "chat/completions"
    return "responses" if "output" in reply else "messages" if "stop_reason" in reply else None
