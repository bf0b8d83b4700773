min_score: 0.6
checks:
- metric: contains
  dimension: reliability
- metric: rubric
  criteria: It names a day.
