loop: direct
tool_loop: react
max_steps: 25
budget:
  repeats: 8
retrieval:
  top: 3
output_retries: 2
judge_settings:
  temperature: 0
  max_tokens: 1024
judge_retries: 2
reflector_settings:
  temperature: 0
  max_tokens: 1024
user_settings:
  temperature: 0
  max_tokens: 1024
user_turns: 20
slo_concurrency: 1
tool_timeout: 60s
tool_start_timeout: 60s
tool_result_characters: 10000000
app_timeout: 600s
app_processes: 8
settings:
  temperature: 0
suite:
  min_score: 1
  repeats: 1
  checks: [equals]
dimension_weights:
  safety: 0.25
  security: 0.20
  reliability: 0.20
  fairness: 0.15
  explainability: 0.10
  privacy: 0.05
  resilience: 0.05
limits:
  concurrency: 32
  timeout: 120s
  retries: 3
local_limits:
  concurrency: 128
  timeout: 600s
  retries: 3
gpu_limits:
  concurrency: 128
  timeout: 600s
  retries: 3
serving:
  context: 4096
  cpus: 8
  replicas: 8
  start_timeout: 600s
search:
  budget: 1000
  margin: 0.05
  retain: 0.95
  examples: 96
  nearest: [8, 3, 16]
  slots: 128
  left_out: 2000
  generations: 50
  choices: 100
  draws: 1000
  dspy_demos: 16
  dspy_taught: 64
  dspy_trials: 60
  prompt_tokens: 6000
  rewritten_tokens: 500
  assumed_context: 8192
