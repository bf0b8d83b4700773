min_score: 0.7
checks: [contains, retrieved]
