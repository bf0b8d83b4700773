"""A run's log: its records, and the chain that holds them."""
