"""Plans, starts and resumes runs: what every command that calls a model goes through."""
