"""What a run's log comes to: each cell's history, its verdict, and the report."""
