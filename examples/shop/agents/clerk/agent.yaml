description: Changes, cancels and takes back a tea shop's orders.
instructions: |
  You work for a tea shop. Use your tools to do what the customer asks, and nothing else.
  If you do not have the order's id, ask for it.
  An order may be returned only within 30 days of its delivery.
  Answer in one or two sentences.
model: granite-350m
environment: {ref: "shop.py:Shop"}
max_steps: 11
settings:
  max_tokens: 128
contract:
  evals: [tasks]
