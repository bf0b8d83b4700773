title: Repair quote
description: Prices a repair.
parameters:
  - {key: fault, input_type: string, requirement: required, description: What is broken.}
  - {key: currency, input_type: string, requirement: required, description: What to quote in.}
instructions: Quote in {{ currency }}.
prompt: "Price this repair: {{ fault }}"
settings: {max_turns: 4}
