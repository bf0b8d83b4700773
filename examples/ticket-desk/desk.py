"""Answers the support tickets in a file, one on each line: it routes each, finds its order, and writes a reply."""

import json
import sys
from pathlib import Path

from openai import OpenAI

POLICIES = {
    "billing": "A wrong charge is refunded within 5 days.",
    "shipping": "A missing parcel is sent again within 2 days.",
    "returns": "An item can be sent back free of charge for 30 days.",
}
ORDER = {
    "type": "object",
    "properties": {"order": {"type": "string", "pattern": "^[A-Z][0-9]{4}$"}},
    "required": ["order"],
    "additionalProperties": False,
}

client = OpenAI()


def ask(instructions, text, **options):
    messages = [{"role": "system", "content": instructions}, {"role": "user", "content": text}]
    return client.chat.completions.create(model="gpt-4o", messages=messages, temperature=0, **options)


def route(ticket):
    reply = ask("Route the ticket to billing, shipping or returns. Answer with one word.", ticket, max_tokens=5)
    return reply.choices[0].message.content.strip(" .\n").lower()


def extract(ticket):
    form = {"type": "json_schema", "json_schema": {"name": "order", "schema": ORDER}}
    reply = ask("Extract the order number from the ticket, as JSON.", ticket, response_format=form, max_tokens=30)
    return json.loads(reply.choices[0].message.content)["order"]


def reply(ticket, order, policy):
    facts = f"Ticket: {ticket}\nOrder: {order}\nPolicy: {policy}"
    instructions = "Reply to the customer in two sentences. Name the order, and promise only what the policy says."
    pieces = ask(instructions, facts, stream=True, max_tokens=60)
    return "".join(piece.choices[0].delta.content or "" for piece in pieces if piece.choices)


for ticket in Path(sys.argv[1]).read_text(encoding="utf-8").splitlines():
    team, order = route(ticket), extract(ticket)
    print(f"{team}\t{order}\t{reply(ticket, order, POLICIES.get(team, 'A colleague will answer tomorrow.'))}")
