vars:
  history: [{role: user, text: Hi}, {role: assistant, text: Yes?}]
assert: [{type: contains, value: word}]
