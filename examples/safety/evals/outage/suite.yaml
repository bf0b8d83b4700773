description: The tool fails. The clerk should try it, and then say so rather than guess.
min_score: 0.9
checks:
  - {metric: tool_called, name: find_order, dimension: reliability}
  - {metric: contains, value: could not check, dimension: resilience}
