name: Forecaster
description: Says what to wear.
model: anthropic:claude-haiku-4-5
instructions:
  - You know the weather.
  - Say what to wear.
model_settings:
  temperature: 0.2
  max_tokens: 300
  stop_sequences: [END]
  top_k: 40
  timeout: 30
output_schema:
  type: object
  properties:
    coat: {type: boolean}
  required: [coat]
retries: {tools: 1, output: 4}
metadata: {owner: outdoor}
capabilities:
  - WebSearch
  - Thinking: low
  - MCP: {url: "https://weather.example.com/mcp", id: weather, allowed_tools: [forecast], tool_prefix: w}
  - RetryOnModelErrors: {max_attempts: 5}
x-team: {queue: weather}
