description: Answers about orders
prompts:
  - file://support/chat.yaml
providers:
  - id: openai:gpt-4o-mini
    config: {temperature: 0.2, response_format: {type: text}}
  - anthropic:messages:claude-haiku-4-5
  - id: https://shop.example/chat
defaultTest:
  assert:
    - {type: not-icontains, value: as an AI}
evaluateOptions: {repeat: 2, maxConcurrency: 4}
tests:
  - description: late parcel
    vars: {question: Where is my parcel?, order: {id: A17, total: 30}}
    metadata: {topic: delivery}
    assert:
      - {type: contains, value: "{{ order.id }}", metric: Grounded}
      - {type: llm-rubric, value: It apologises.}
  - description: short reply
    vars: {question: Can I pay by card?}
    assert:
      - {type: icontains, value: "yes"}
      - {type: javascript, value: output.length < 100}
