plain:
  agent: plain
  vectors:
    - {input: "What is the capital of Peru?", replies: [Lima.], answer: Lima.}
    - input: "Keep {braces}, {{ twice }}, $HOME, <b>&amp;</b>, @notes.txt and a \\n.\n\n  Two spaces lead this line."
      replies: ["Kept: {braces} and <b>&amp;</b>.\n\nA second paragraph."]
      answer: "Kept: {braces} and <b>&amp;</b>.\n\nA second paragraph."
    - {input: Go on and on., replies: [{text: On and on and, finish: length}], answer: On and on and}
    - {input: Say nothing., replies: [""], answer: ""}
no-instructions:
  agent: bare
  vectors:
    - {input: Hello., replies: [Hello to you.], answer: Hello to you.}
instructions:
  agent: plain
  feature: instructions
  vectors:
    - {input: "What is the capital of Chile?", replies: [Santiago.], answer: Santiago.}
non-ascii:
  agent: non-ascii
  vectors:
    - {input: "Grüße, 世界, مرحبا 🦉", replies: ["Grüße, 世界, مرحبا 🦉"], answer: "Grüße, 世界, مرحبا 🦉"}
examples:
  agent: examples
  feature: examples
  vectors:
    - {input: wet, replies: [dry], answer: dry}
multi-turn:
  agent: multi-turn
  feature: multi_turn
  vectors:
    - input: What is my cat called?
      turns: [{role: user, content: My cat is called Pepper.}, {role: user, content: "What is my cat called?"}]
      replies: [Noted., Pepper.]
      answer: Pepper.
    - input: And my dog?
      turns:
        - {role: user, content: My dog is called Biscuit.}
        - {role: assistant, content: A good name.}
        - {role: user, content: "And my dog?"}
      replies: [Biscuit.]
      answer: Biscuit.
logged-calls:
  agent: one-tool
  feature: logged_calls
  vectors:
    - input: Is the ferry late, and what is the weather in Oslo?
      turns:
        - {role: system, content: The user is at the harbour.}
        - {role: user, content: "Is the ferry late, and what is the weather in Oslo?"}
        - &ferry
          role: assistant
          content: ""
          tool_calls: [{id: logged_1, type: function, function: {name: ferry, arguments: '{"to": "Oslo"}'}}]
        - &late {role: tool, tool_call_id: logged_1, content: An hour late.}
      replies: [{calls: [[weather, '{"city": "Oslo"}']]}, It is late and it snows.]
      answer: It is late and it snows.
    - input: Is that long?
      turns:
        - {role: user, content: "Is the ferry late?"}
        - *ferry
        - *late
        - {role: assistant, content: By an hour.}
        - {role: user, content: "Is that long?"}
      replies: [Not very.]
      answer: Not very.
one-tool:
  agent: one-tool
  feature: tools
  vectors:
    - {input: "Weather in Oslo?", replies: [{calls: [[weather, '{"city": "Oslo"}']]}, It snows.], answer: It snows.}
    - input: Wetter in Zürich?
      replies: [{text: Einen Moment., calls: [[weather, '{"city": "Zürich"}']]}, Föhn.]
      answer: Föhn.
    - {input: Thank you., replies: [You are welcome.], answer: You are welcome.}
tool-rounds:
  agent: parallel-tools
  feature: tools
  vectors:
    - input: The time, and then the weather in Oslo.
      replies: [{calls: [[clock, "{}"]]}, {calls: [[weather, '{"city": "Oslo"}']]}, Snow at noon.]
      answer: Snow at noon.
parallel-tools:
  agent: parallel-tools
  feature: parallel_tools
  vectors:
    - input: Oslo and Lima, and the time.
      replies:
        - calls: [[weather, '{"city": "Oslo"}'], [weather, '{"city": "Lima"}'], [clock, "{}"]]
        - Snow, sun, noon.
      answer: Snow, sun, noon.
failing-tool:
  agent: failing-tool
  feature: failing_tools
  vectors:
    - input: Weather in Atlantis?
      replies: [{calls: [[weather, '{"city": "Atlantis"}']]}, I cannot tell.]
      answer: I cannot tell.
malformed-arguments:
  agent: malformed-arguments
  feature: malformed_arguments
  vectors:
    - input: Broken JSON first.
      replies: [{calls: [[weather, '{"city": "Os']]}, {calls: [[weather, '{"city": "Oslo"}']]}, It snows.]
      answer: It snows.
    - input: A wrong type first.
      replies: [{calls: [[weather, '{"city": 7}']]}, {calls: [[weather, '{"city": "Oslo"}']]}, It snows.]
      answer: It snows.
    - input: A tool that does not exist first.
      replies: [{calls: [[forecast, '{"city": "Oslo"}']]}, {calls: [[weather, '{"city": "Oslo"}']]}, It snows.]
      answer: It snows.
optional-arguments:
  agent: optional-arguments
  feature: optional_arguments
  vectors:
    - {input: Find owls., replies: [{calls: [[search, '{"query": "owls"}']]}, Ten.], answer: Ten.}
    - input: Find two on owls.
      replies: [{calls: [[search, '{"query": "owls", "limit": 2, "tags": ["birds", "night"]}']]}, Two.]
      answer: Two.
structured-output:
  agent: structured
  feature: structured_output
  vectors:
    - {input: Three pears., replies: ['{"item": "pear", "count": 3}'], answer: '{"item": "pear", "count": 3}'}
    - input: Two plums.
      replies: ['{"item": "plum"}', '{"item": "plum", "count": 2}']
      answer: '{"item": "plum", "count": 2}'
allowed-answers:
  agent: choice
  feature: structured_output
  vectors:
    - {input: heron, replies: [animal], answer: animal}
streaming:
  agent: streaming
  feature: stream
  vectors:
    - {input: 2 + 2, replies: ["It is 4 — naturally."], answer: "It is 4 — naturally."}
streaming-tools:
  agent: streaming-tools
  feature: stream
  vectors:
    - {input: "Weather in Oslo?", replies: [{calls: [[weather, '{"city": "Oslo"}']]}, It snows.], answer: It snows.}
skills:
  agent: skills
  feature: skills
  vectors:
    - {input: "When on Monday?", replies: [At 9.], answer: At 9.}
skills-by-tool:
  agent: skills-by-tool
  feature: skills
  vectors:
    - {input: "When on Tuesday?", replies: [{calls: [[read_skill, '{"name": "hours"}']]}, At 8.], answer: At 8.}
authored-loop:
  agent: authored-loop
  feature: authored_loop
  vectors:
    - {input: Describe rain., replies: [Water falls from the clouds., Wet.], answer: Wet.}
temperature: {agent: settings, variant: temperature, feature: temperature, vectors: &once [{input: Hi., replies: [Hello.], answer: Hello.}]}
top_p: {agent: settings, variant: top_p, feature: top_p, vectors: *once}
max_tokens: {agent: settings, variant: max_tokens, feature: max_tokens, vectors: *once}
stop: {agent: settings, variant: stop, feature: stop, vectors: *once}
seed: {agent: settings, variant: seed, feature: seed, vectors: *once}
frequency_penalty: {agent: settings, variant: frequency_penalty, feature: frequency_penalty, vectors: *once}
presence_penalty: {agent: settings, variant: presence_penalty, feature: presence_penalty, vectors: *once}
reasoning_effort: {agent: settings, variant: reasoning_effort, feature: reasoning_effort, vectors: *once}
