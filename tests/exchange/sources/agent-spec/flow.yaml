component_type: Flow
id: letters
name: letters
description: null
metadata: {}
inputs:
- title: letter
  type: string
outputs:
- title: reply
  default: Passed on.
  type: string
start_node:
  $component_ref: start
nodes:
- $component_ref: start
- $component_ref: read
- $component_ref: route
- $component_ref: add-up
- $component_ref: write
- $component_ref: answered
- $component_ref: passed-on
control_flow_connections:
- component_type: ControlFlowEdge
  id: c5
  name: c5
  description: null
  metadata: {}
  from_node:
    $component_ref: start
  from_branch: null
  to_node:
    $component_ref: read
- component_type: ControlFlowEdge
  id: c6
  name: c6
  description: null
  metadata: {}
  from_node:
    $component_ref: read
  from_branch: null
  to_node:
    $component_ref: route
- component_type: ControlFlowEdge
  id: c7
  name: c7
  description: null
  metadata: {}
  from_node:
    $component_ref: route
  from_branch: owing
  to_node:
    $component_ref: add-up
- component_type: ControlFlowEdge
  id: c8
  name: c8
  description: null
  metadata: {}
  from_node:
    $component_ref: route
  from_branch: default
  to_node:
    $component_ref: passed-on
- component_type: ControlFlowEdge
  id: c9
  name: c9
  description: null
  metadata: {}
  from_node:
    $component_ref: add-up
  from_branch: null
  to_node:
    $component_ref: write
- component_type: ControlFlowEdge
  id: c10
  name: c10
  description: null
  metadata: {}
  from_node:
    $component_ref: write
  from_branch: null
  to_node:
    $component_ref: answered
data_flow_connections:
- component_type: DataFlowEdge
  id: d11
  name: d11
  description: null
  metadata: {}
  source_node:
    $component_ref: start
  source_output: letter
  destination_node:
    $component_ref: read
  destination_input: letter
- component_type: DataFlowEdge
  id: d12
  name: d12
  description: null
  metadata: {}
  source_node:
    $component_ref: read
  source_output: topic
  destination_node:
    $component_ref: route
  destination_input: topic
- component_type: DataFlowEdge
  id: d13
  name: d13
  description: null
  metadata: {}
  source_node:
    $component_ref: read
  source_output: books
  destination_node:
    $component_ref: add-up
  destination_input: iterated_book
- component_type: DataFlowEdge
  id: d14
  name: d14
  description: null
  metadata: {}
  source_node:
    $component_ref: add-up
  source_output: collected_fine
  destination_node:
    $component_ref: write
  destination_input: total
- component_type: DataFlowEdge
  id: d15
  name: d15
  description: null
  metadata: {}
  source_node:
    $component_ref: write
  source_output: generated_text
  destination_node:
    $component_ref: answered
  destination_input: reply
$referenced_components:
  read:
    component_type: LlmNode
    id: read
    name: read
    description: null
    metadata: {}
    inputs:
    - title: letter
      type: string
    outputs:
    - title: topic
      type: string
    - title: books
      items:
        title: book
        type: string
      type: array
    branches:
    - next
    llm_config:
      $component_ref: llm
    prompt_template: 'Read: {{letter}}'
  llm:
    component_type: VllmConfig
    id: llm
    name: llm
    description: null
    metadata: {}
    model_id: small
    api_type: chat_completions
    url: localhost:8000
    api_key: null
    default_generation_parameters:
      max_tokens: 64
      temperature: 0.2
  start:
    component_type: StartNode
    id: start
    name: start
    description: null
    metadata: {}
    inputs:
    - title: letter
      type: string
    outputs:
    - title: letter
      type: string
    branches:
    - next
  route:
    component_type: BranchingNode
    id: route
    name: route
    description: null
    metadata: {}
    inputs:
    - title: topic
      type: string
    outputs: []
    branches:
    - default
    - owing
    mapping:
      fines: owing
  add-up:
    component_type: MapNode
    id: add-up
    name: add up
    description: null
    metadata: {}
    inputs:
    - title: iterated_book
      anyOf:
      - title: book
        type: string
      - type: array
        items:
          title: book
          type: string
    outputs:
    - title: collected_fine
      type: integer
    branches:
    - next
    subflow:
      component_type: Flow
      id: fine
      name: fine
      description: null
      metadata: {}
      inputs:
      - title: book
        type: string
      outputs:
      - title: fine
        type: integer
      start_node:
        $component_ref: one-book
      nodes:
      - $component_ref: one-book
      - $component_ref: look-up
      - $component_ref: one-fine
      control_flow_connections:
      - component_type: ControlFlowEdge
        id: c1
        name: c1
        description: null
        metadata: {}
        from_node:
          $component_ref: one-book
        from_branch: null
        to_node:
          $component_ref: look-up
      - component_type: ControlFlowEdge
        id: c2
        name: c2
        description: null
        metadata: {}
        from_node:
          $component_ref: look-up
        from_branch: null
        to_node:
          $component_ref: one-fine
      data_flow_connections:
      - component_type: DataFlowEdge
        id: d3
        name: d3
        description: null
        metadata: {}
        source_node:
          $component_ref: one-book
        source_output: book
        destination_node:
          $component_ref: look-up
        destination_input: book
      - component_type: DataFlowEdge
        id: d4
        name: d4
        description: null
        metadata: {}
        source_node:
          $component_ref: look-up
        source_output: fine
        destination_node:
          $component_ref: one-fine
        destination_input: fine
      $referenced_components:
        look-up:
          component_type: ToolNode
          id: look-up
          name: look up
          description: null
          metadata: {}
          inputs:
          - title: book
            type: string
          outputs:
          - title: fine
            type: integer
          branches:
          - next
          tool:
            component_type: ServerTool
            id: fine_for
            name: fine_for
            description: The fine.
            metadata: {}
            inputs:
            - title: book
              type: string
            outputs:
            - title: fine
              type: integer
            requires_confirmation: false
        one-book:
          component_type: StartNode
          id: one-book
          name: one book
          description: null
          metadata: {}
          inputs:
          - title: book
            type: string
          outputs:
          - title: book
            type: string
          branches:
          - next
        one-fine:
          component_type: EndNode
          id: one-fine
          name: one fine
          description: null
          metadata: {}
          inputs:
          - title: fine
            type: integer
          outputs:
          - title: fine
            type: integer
          branches: []
          branch_name: next
    reducers:
      fine: sum
  write:
    component_type: LlmNode
    id: write
    name: write
    description: null
    metadata: {}
    inputs:
    - title: total
      type: string
    outputs:
    - description: Raw text generated by the LLM
      title: generated_text
      type: string
    branches:
    - next
    llm_config:
      $component_ref: llm
    prompt_template: 'Say that {{total}} is owed, like {"owed": 1}.'
  answered:
    component_type: EndNode
    id: answered
    name: answered
    description: null
    metadata: {}
    inputs:
    - title: reply
      type: string
    outputs:
    - title: reply
      type: string
    branches: []
    branch_name: next
  passed-on:
    component_type: EndNode
    id: passed-on
    name: passed on
    description: null
    metadata: {}
    inputs: []
    outputs: []
    branches: []
    branch_name: next
agentspec_version: 25.4.2
