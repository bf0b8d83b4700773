# What `pact doctor --try` asks of a model. Each agent differs from `plain` in the one feature that it tries.
name: probes
profiles:
  default: {max_steps: 2, output_retries: 0}
evals:
  question:
    checks: [contains]
    cases: [{input: "When is high tide at Brest today?", expected: noon}]
agents:
  plain:
    instructions: &instructions Look the answer up with a tool, if you have one. Be brief.
  tools:
    instructions: *instructions
    tools:
      tide:
        description: Gives the time of today's high tide at a port.
        parameters: {port: string}
        canned: High tide is at noon.
  schemas:
    instructions: *instructions
    contract:
      io:
        # No model writes this unless the schema reaches it.
        output:
          type: object
          properties: {gauge: {type: string, enum: [K7]}}
          required: [gauge]
          additionalProperties: false
  streaming:
    instructions: *instructions
    settings: {stream: true}
  logprobs:
    instructions: *instructions
    settings: {extra_body: {logprobs: true}}
