- role: system
  content: "Answer in {{ language }}."
- role: user
  content: Hello
- role: assistant
  content: Hei
- role: user
  content: "Say: {{ word }}"
