"""The HTTP server of the stand-in engines. A hundred of them start, so it imports only the standard library."""

import json
import signal
import socket
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from tests.support.chat import completion

_COMPLETIONS = ("/v1/chat/completions", "/v1/completions")


class Response(NamedTuple):
    status: int
    text: str = "null"
    content_type: str = "application/json"


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self._send(Response(200, "{}") if self.path == "/health" else Response(404))

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        reply = self.server.script(json.loads(body), self.headers) if self.path in _COMPLETIONS else Response(404)
        if not isinstance(reply, Response):
            reply = Response(200, json.dumps(reply if isinstance(reply, dict) else completion(reply)))
        self._send(reply)

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *_):
        pass

    def _send(self, response):
        self.send_response(response.status)
        self.send_header("Content-Type", response.content_type)
        self.send_header("Content-Length", len(body := response.text.encode()))
        self.end_headers()
        self.wfile.write(body)


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def server_bind(self):
        """Without the look-up of the host's name."""
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.socket.bind(self.server_address)


def serve_for_ten_minutes(script, port):
    """`script(request, headers)` runs on a thread, and gives text, a `completion(...)` or a `Response`."""
    server = _Server(("127.0.0.1", port), _Handler)
    server.script = script
    signal.alarm(600)
    server.serve_forever(poll_interval=600)
