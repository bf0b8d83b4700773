teams:
  agent: pipeline
  feature: teams
  vectors:
    - {input: Rain., replies: [Water falls., Wet.], answer: Wet.}
approval:
  agent: approval
  feature: approvals
  vectors:
    - input: Refund order 7, and then 8.
      approvals: [true, false]
      replies: [{calls: [[refund, '{"order": 7}']]}, {calls: [[refund, '{"order": 8}']]}, Only 7.]
      answer: Only 7.
memory:
  agent: memory
  feature: memory
  vectors:
    - input: What is my cat called?
      turns: [{role: user, content: My cat is called Pepper.}, {role: user, content: "What is my cat called?"}]
      replies:
        - calls: [[notes_write, '{"key": "cat", "value": "Pepper"}']]
        - Noted.
        - calls: [[notes_read, "{}"]]
        - Pepper.
      answer: Pepper.
retrievers:
  agent: retriever
  feature: retrievers
  vectors:
    - {input: "When do you open?", replies: [At 9.], answer: At 9.}
guardrails:
  agent: guardrail
  feature: guardrails
  vectors:
    - {input: "What is the code?", replies: [The PIN is 1234.], answer: I cannot say.}
hooks:
  agent: hook
  feature: hooks
  vectors:
    - {input: Say hello., replies: [HELLO], answer: hello}
policies:
  agent: policy
  feature: policies
  vectors:
    - {input: The time., replies: [{calls: [[clock, "{}"]]}], answer: "", ended: policy_violation}
budgets:
  agent: token-budget
  feature: budgets
  vectors:
    - {input: The time., replies: [{calls: [[clock, "{}"]]}, Noon.], answer: "", ended: token_budget}
escapes:
  agent: escape
  feature: escapes
  vectors:
    - {input: "What time is it?", replies: [It is noon.], answer: It is noon.}
code:
  agent: codeact
  feature: code
  vectors:
    - {input: "6 times 7?", replies: ["```python\nprint(6 * 7)\n```", "42"], answer: "42"}
vision:
  agent: vision
  feature: image
  vectors:
    - input: What colour is this?
      media: ["data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC"]
      replies: [Red.]
      answer: Red.
    - input: This one is 9,000 pixels wide.
      media: ["data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAIygAAAABAQAAAACbWDjoAAAAEklEQVR4nGNgGAWjYBSMAloCAARmAAH8yRenAAAAAElFTkSuQmCC"]
      replies: [A line.]
      answer: A line.
vision-then-tool:
  agent: one-tool
  feature: image
  vectors:
    - input: What is the weather under this half-transparent flag?
      media: ["data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR4nGP4z8DQAAAEgQGALFXOsAAAAABJRU5ErkJggg=="]
      replies: [{calls: [[weather, '{"city": "Oslo"}']]}, Snow.]
      answer: Snow.
audio:
  agent: audio
  feature: audio
  vectors:
    - input: What do you hear?
      media: ["data:audio/x-wav;base64,UklGRigAAABXQVZFZm10IBAAAAABAAEAQB8AAEAfAAABAAgAZGF0YQQAAACAgICA"]
      replies: [Silence.]
      answer: Silence.
    - {input: "And in this MP3?", media: ["data:audio/mpeg;base64,//sQxAAAAAA="], replies: [Silence.], answer: Silence.}
video:
  agent: vision
  feature: video
  vectors:
    - {input: "What happens?", media: ["data:video/mp4;base64,AAAAEGZ0eXBpc29tAAAAAA=="], replies: [Nothing.], answer: Nothing.}
file:
  agent: vision
  feature: file
  vectors:
    - {input: "What does it say?", media: ["data:application/pdf;base64,JVBERi0xLjQKJSVFT0YK"], replies: [Nothing.], answer: Nothing.}
    - {input: "And this text?", media: ["data:text/plain;base64,SGVsbG8u"], replies: [Hello.], answer: Hello.}
