version: 1.0.0
title: Ticket desk
description: Answers a bicycle shop's tickets.
author: {contact: desk@example.com}
x-team: {queue: bikes}
parameters:
  - {key: ticket, input_type: string, requirement: required, description: What the customer wrote.}
  - {key: tone, input_type: select, requirement: optional, default: brisk, options: [brisk, warm], description: How to sound.}
  - {key: shop, input_type: string, requirement: optional, default: north, description: Whose stock to search.}
instructions: |
  You answer tickets in a {{ tone }} voice.
  {% if tone == "warm" %}Thank the customer first.{% else %}Come to the point.{% endif %}
  Leave {{'{{signature}}'}} at the end.
prompt: |
  Answer this ticket:
  {{ ticket | indent(2) }}
activities:
  - Answer in a {{ tone }} voice
extensions:
  - {type: builtin, name: developer, timeout: 300, bundled: true}
  - type: stdio
    name: stock
    cmd: stock-server
    args: [--shop, "{{ shop }}"]
    env_keys: [STOCK_TOKEN]
    available_tools: [in_stock]
    timeout: 30
    description: What is on the shelves.
settings:
  goose_provider: google
  goose_model: gemini-2.5-flash
  temperature: 0.3
response:
  json_schema:
    type: object
    properties:
      reply: {type: string}
    required: [reply]
sub_recipes:
  - name: quote_repair
    path: "{{ recipe_dir }}/parts/quote.yaml"
    values: {currency: euros}
