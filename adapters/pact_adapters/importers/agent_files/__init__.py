"""What the agent files of Goose, Claude Code and Pydantic AI have in common.

- With no provider, `claude-…`, `gpt-…` and `gemini-…` are their makers'. Any other, and an alias such as `sonnet`, is
  no model.
- An MCP server's tools keep their own names, with no prefix. Of its headers only `Authorization: Bearer ${NAME}` is
  sent.
"""
