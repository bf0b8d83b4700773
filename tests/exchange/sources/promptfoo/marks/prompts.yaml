description: Every form of prompt that is mapped
prompts:
  - "Say: {{ word }}, inline"
  - {raw: "Say: {{ word | upper }}", label: loud}
  - file://prompts/*.txt
  - file://prompts/notes.md
  - file://prompts/shots.yaml
  - file://prompts/terse.json
  - file://prompts/warm.json
  - file://prompts/history.j2
providers:
  - id: openai:chat:small
    config: {apiBaseUrl: "http://localhost:8000/v1", apiKeyRequired: false, temperature: 0.5, seed: 3}
  - openai:chat:large:
      config: {apiBaseUrl: "http://localhost:8000/v1", apiKeyRequired: false, max_tokens: 20}
defaultTest: file://prompts/default.yml
tests:
  - description: quotes
    vars: {word: "a \"quoted\" <b> & \\ word\n", language: Norwegian}
  - description: from a file of variables
    vars: prompts/vars.yml
