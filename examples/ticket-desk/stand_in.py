"""A scripted stand-in for the large model, so that the example needs no key: `python stand_in.py PORT`."""

import json
import re
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TEAMS = {
    "returns": "return|back|exchange|swap|fit|wrong colour|changed my mind|keep",
    "billing": "charge|bill|invoice|paid|card|price|discount|tax|payment",
    "shipping": "",
}


def answer(messages):
    """It takes the desk's three steps, and judges a reply by whether it names the order and quotes the policy."""
    first, text = messages[0]["content"], messages[-1]["content"]
    order = re.search(r"\b[A-Z]\d{4}\b", text)
    if first.startswith("Route"):
        return next(team for team, words in TEAMS.items() if re.search(words, text.lower()))
    if first.startswith("Extract"):
        return json.dumps({"order": order[0]})
    policy = re.search(r"Policy: (.*)", text)[1]
    if first.startswith("Reply"):
        return f"We are sorry about order {order[0]}. {policy}"
    graded = text.partition("The answer to grade")[2]
    meets = order[0] in graded and policy in graded
    return json.dumps({"reason": "It does." if meets else "It lacks the order or the policy.", "meets": meets})


class StandIn(BaseHTTPRequestHandler):
    """Answers chat completion requests, whole or as a stream."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        message = {"role": "assistant", "content": answer(request["messages"])}
        read, written = len(json.dumps(request["messages"])) // 4, len(message["content"]) // 4 + 1
        choice = {"index": 0, "finish_reason": "stop", "delta" if request.get("stream") else "message": message}
        usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
        body = json.dumps({"id": "stand-in", "created": 0, "model": "gpt-4o", "choices": [choice], "usage": usage})
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if request.get("stream") else "application/json")
        self.end_headers()
        self.wfile.write((f"data: {body}\n\ndata: [DONE]\n\n" if request.get("stream") else body).encode())

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    ThreadingHTTPServer.request_queue_size = 128
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), StandIn).serve_forever()
