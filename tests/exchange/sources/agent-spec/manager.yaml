component_type: ManagerWorkers
id: desk
name: desk
description: null
metadata: {}
inputs: []
outputs: []
group_manager:
  component_type: Agent
  id: front
  name: front
  description: knows front
  metadata: {}
  inputs: []
  outputs: []
  llm_config:
    $component_ref: llm
  system_prompt: front
  tools: []
  toolboxes: []
  human_in_the_loop: true
workers:
- component_type: Agent
  id: loans
  name: loans
  description: knows loans
  metadata: {}
  inputs: []
  outputs: []
  llm_config:
    $component_ref: llm
  system_prompt: loans
  tools: []
  toolboxes: []
  human_in_the_loop: true
- component_type: Agent
  id: rooms
  name: rooms
  description: knows rooms
  metadata: {}
  inputs: []
  outputs: []
  llm_config:
    $component_ref: llm
  system_prompt: rooms
  tools: []
  toolboxes: []
  human_in_the_loop: true
$referenced_components:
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
agentspec_version: 25.4.2
