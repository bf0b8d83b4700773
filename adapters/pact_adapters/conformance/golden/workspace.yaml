name: conformance
profiles:
  default:
    max_steps: 7
    output_retries: 1
    settings: {temperature: 0, max_tokens: 32}
    suite: {min_score: 0.5, checks: [contains]}

tools:
  weather:
    description: Gives the weather in a city.
    parameters:
      type: object
      properties:
        city: {type: string, description: The city's name.}
      required: [city]
    canned:
      - {arguments: {city: Atlantis}, result: no station there, error: true}
      - {arguments: {city: Oslo}, result: snow}
      - {arguments: {city: Zürich}, result: "Föhn, 21 °C ☀"}
      - {result: sunny}
  search:
    description: Finds articles.
    parameters:
      type: object
      properties:
        query: {type: string}
        limit: {type: integer}
        tags: {type: array, items: {type: string}}
      required: [query]
    canned:
      - {arguments: {limit: 2}, result: two articles}
      - {result: ten articles}
  clock:
    description: Gives the time.
    canned: noon

agents:
  plain:
    instructions: Answer in one short sentence.
    contract: {evals: [capitals]}
  bare: {}
  settings:
    instructions: Answer briefly.
    variants:
      temperature: {settings: {temperature: 0.7}}
      top_p: {settings: {top_p: 0.9}}
      max_tokens: {settings: {max_tokens: 5}}
      stop: {settings: {stop: [END, "###"]}}
      seed: {settings: {seed: 7}}
      frequency_penalty: {settings: {frequency_penalty: 0.5}}
      presence_penalty: {settings: {presence_penalty: 0.25}}
      reasoning_effort: {settings: {reasoning_effort: low}}
  examples:
    instructions: Give the opposite of the word.
    examples:
      - {input: hot, output: cold}
      - {input: up, output: down}
      - {input: early, output: late}
    settings: {max_tokens: 6}
    contract: {evals: [opposites]}
  one-tool:
    instructions: Look the weather up before you answer.
    tools: [weather]
    max_steps: 3
    contract: {evals: [forecasts]}
  parallel-tools:
    instructions: Call every tool that you need at once.
    tools: [weather, clock]
  failing-tool:
    instructions: If a tool fails, say so.
    tools: [weather]
  malformed-arguments:
    instructions: If your call is refused, correct it.
    tools: [weather]
  optional-arguments:
    instructions: Search for what the user asks.
    tools: [search]
  structured:
    instructions: Extract the order.
    contract:
      io:
        output:
          type: object
          properties:
            item: {type: string}
            count: {type: integer}
            note: {type: string}
          required: [item, count]
  choice:
    instructions: Say whether the thing is an animal, a fruit or a colour.
    settings: {max_tokens: 6}
    contract:
      evals: [kinds]
      io: [animal, fruit, colour]
  streaming:
    instructions: Give the result of the sum.
    settings: {stream: true, max_tokens: 16}
    contract: {evals: [sums]}
  streaming-tools:
    instructions: Look the weather up before you answer.
    tools: [weather]
    settings: {stream: true}
  multi-turn:
    instructions: Remember what the user tells you, and answer briefly.
    settings: {max_tokens: 16}
    contract: {evals: [pets]}
  skills:
    instructions: Answer from your skills.
    skills:
      hours: &hours |
        ---
        description: When the shop opens.
        ---
        The shop opens at 9 on Monday, at 8 on Tuesday, at 7 on Wednesday and at 6 on Thursday.
    contract: {evals: [hours]}
  skills-by-tool:
    instructions: Answer from your skills.
    skills: {hours: *hours}
    loop: react
  non-ascii:
    instructions: Repeat the word — exactly « as it is ».
    settings: {max_tokens: 16}
    contract: {evals: [words]}
  authored-loop:
    instructions: Write well.
    loop:
      start: draft
      nodes:
        draft: {next: [{to: shorten}]}
        shorten: {prompt: Make that shorter.}
  approval:
    instructions: Refund what the user asks for.
    tools:
      refund: {description: Refunds an order., parameters: {order: integer}, approval: true, canned: refunded}
  memory:
    instructions: Keep notes on what the user tells you.
    memory: {notes: {description: Facts about the user.}}
  retriever:
    instructions: Answer from the passages.
    retrievers: {shop: {documents: "We open at 9.\n\nParking is free.", top: 1}}
  guardrail:
    guardrails: {secrets: {at: output, when: text contains 'PIN', say: I cannot say.}}
  hook:
    hooks: {quiet: {at: output, replace: "{{ lower(text) }}"}}
  policy: {tools: [clock], contract: {policy: {deny_tools: [clock]}}}
  token-budget: {tools: [clock], budget: {tokens: 3}}
  escape:
    loop:
      start: look
      nodes:
        look: {ref: clock, next: say}
        say: {prompt: "The clock says {{ look.text }}."}
  vision: {instructions: Describe what you are shown.}
  audio: {instructions: Describe what you hear.}
  plan-and-execute: {loop: plan-and-execute}
  reflexion: {loop: reflexion}
  tree-of-thought: {loop: tree-of-thought, vars: {breadth: 2}}
  self-consistency: {loop: self-consistency, vars: {samples: 3}}
  codeact: {loop: codeact, tools: [weather]}

teams:
  supervisor:
    instructions: You lead a team.
    pattern: supervisor
    members: &pair
      - {name: writer, description: Describes things., instructions: Describe it.}
      - &counter {name: counter, description: Counts things., instructions: Count them.}
  hierarchical: {pattern: hierarchical, members: [pipeline, *counter]}
  pipeline:
    description: Describes things in a word.
    pattern: pipeline
    members: [{name: draft, instructions: Describe it.}, {name: shorten, instructions: Say that in one word.}]
  map-reduce: {pattern: map-reduce, members: [*counter, {name: adder, instructions: Add the numbers.}]}
  swarm: {pattern: swarm, members: *pair}
  debate: {pattern: debate, members: *pair}
  blackboard: {pattern: blackboard, members: *pair}
  market: {pattern: market, members: *pair}
  timed: {pattern: market, members: *pair, budget: {time: 3s}, settings: {stream: true}}
