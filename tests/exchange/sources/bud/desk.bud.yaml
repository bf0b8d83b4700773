apiVersion: bud.dev/v1
kind: Agent
metadata:
  name: library-desk
  description: Helps borrowers.
  displayName: Library Desk
  aliases: [desk]
spec:
  instructions: You work at the library's desk.
  model:
    provider: anthropic
    name: claude-haiku-4-5
    temperature: 0.2
    max_tokens: 300
    request_params: {top_p: 0.9, top_k: 5}
  tools:
    available: [catalogue, fines__waive, shelves]
    autoApprove: [catalogue]
    requireApproval: [fines__waive]
    deny: [fines__erase, "shell: rm *"]
  skills:
    use: [house-style]
    define:
      - name: renewals
        description: "Use it: when a loan is to be renewed."
        instructions: A loan renews twice. See rules/limits.md.
        supportingFiles:
          - {path: rules/limits.md, contents: Films renew once.}
  capabilities:
    - {name: lending, description: Lends books., tags: [library]}
  handoffs:
    - {name: legal, agent: "bud:legal", description: Disputes.}
  output:
    schema: {type: object, properties: {reply: {type: string}}, required: [reply]}
  guardrails:
    input:
      - {name: no-pins, match: contains, pattern: pin code, caseSensitive: false, message: Keep that to yourself., action: block}
      - {name: tone, evaluator: model_judge, prompt: Is it rude, message: Be kind.}
    modelOutput:
      - {name: drafts, match: contains, pattern: DRAFT, message: No drafts.}
  budgets:
    wallClockMs: 30000
    turns: 4
    modelTokens: {total: 4000, input: 3000}
    providerCostMicros: 20000
  permissions: {mode: ask}
  runtime:
    kind: goose
    mcpServers:
      - {type: stdio, name: shelves, cmd: shelves-mcp, args: [--read-only], env_keys: [SHELVES_KEY], description: The shelves.}
x-review: {by: circulation, due: 2027}
