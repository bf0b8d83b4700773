instructions: Repeat it.
model: m
contract:
  evals:
  - main
