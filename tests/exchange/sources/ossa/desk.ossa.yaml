apiVersion: ossa/v0.5
kind: Agent
metadata:
  name: library-desk
  namespace: harbour
  version: 1.2.0
  description: Helps borrowers.
  labels: {team: circulation}
  identity:
    agent_id: desk-7
    publisher: {name: Harbour Library}
spec:
  role: You work at the library's desk.
  llm:
    provider: google
    model: ${DESK_MODEL:-gemini-2.5-flash}
    temperature: 0.2
    maxTokens: 300
    profile: fast
  tools:
    - type: schedule
      name: nightly
    - type: function
      name: waive_fine
      description: Cancels a fine.
      input_schema: {type: object, properties: {card: {type: string}}, required: [card]}
      x-audited: true
    - type: http
      name: due_date
      endpoint: http://localhost:8080/loans
      config: {method: GET}
      auth: {type: bearer, credentials: "${LOANS_KEY}"}
    - type: mcp
      name: shelves
      server: shelves
    - type: kubernetes
      name: kiosks
      namespace: lobby
  capabilities:
    - {name: renewals, description: Renews loans.}
  autonomy:
    level: assisted
    approval_required: [waive_fine, close_account]
  constraints:
    cost: {maxTokensPerRequest: 4000, maxCostPerDay: 5}
    performance: {timeoutSeconds: 30, maxLatencySeconds: 10}
  subagents:
    - name: rooms
      kind: specialist
      role: You book study rooms.
      tools: [due_date, calendar]
      maxTokenBudget: 2000
protocols:
  mcp:
    version: 1.0.0
    role: client
    servers:
      - {name: shelves, transport: stdio, command: shelves-mcp, args: [--read-only], tools: [find_book]}
x-review: {by: circulation, due: 2027}
