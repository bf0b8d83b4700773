apiVersion: bud.dev/v1
kind: Team
metadata:
  name: desk
spec:
  strategy: supervisor
  manager: bud:front
  members:
    - id: front
      agent: bud:front
      inlineAgent:
        name: front
        instructions: front
        model: openai/gpt-4o-mini
    - id: second
      agent: bud:loans
      role: specialist
      inlineAgent:
        metadata: {name: loans, description: knows loans}
        spec:
          instructions: loans
          model: {provider: openai, name: gpt-4o-mini}
          runtime:
            subagents:
              - budAgentToolProxy: {schemaVersion: 1, toolName: legal}
              - package: {path: subagents/archive}
                manifest: {name: archive, instructions: archive, model: openai/gpt-4o-mini}
  shared: {memory: {scope: team}}
