- description: from YAML
  vars: {say: ["file://answer.txt", one line]}
  assert: [{type: contains, value: "lines\nof"}]
