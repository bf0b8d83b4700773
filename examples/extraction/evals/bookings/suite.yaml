min_score: 75%
checks:
  - {metric: json_fields, min_score: {day: 90%}}
