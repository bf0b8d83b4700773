min_score: 0.8
checks:
- equals
