"""What the agent files of Goose, Claude Code and Pydantic AI have in common."""
