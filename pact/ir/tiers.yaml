# Profiles that `--profile` may name in any workspace. Each is added to `profile.yaml` and to `profiles.default`.
#
# The embedded ones serve a model as a device of that class would: one engine, and a cache of an eighth of the class's
# memory for a model that needs 128 KiB a token, as 32 layers of 8 key-value heads of 128 do in half precision.
# No more requests are sent than the cache holds, so none spends its time limit in a queue.
embedded-s:
  serving: {context: 4096, concurrency: 1, cpus: 4, replicas: 1}
  local_limits: {concurrency: 1}
  gpu_limits: {concurrency: 1}
embedded-m:
  serving: {context: 8192, concurrency: 2, cpus: 8, replicas: 1}
  local_limits: {concurrency: 2}
  gpu_limits: {concurrency: 2}
embedded-l:
  serving: {context: 16384, concurrency: 4, cpus: 12, replicas: 1}
  local_limits: {concurrency: 4}
  gpu_limits: {concurrency: 4}

# A large model behind a shared, rate-limited API. The time limit lets the longest answer come at 14 tokens a second.
hosted:
  settings: {max_tokens: 4096}
  judge_settings: {max_tokens: 4096}
  reflector_settings: {max_tokens: 4096}
  limits: {concurrency: 8, timeout: 300s, retries: 6}

# The same for a model that thinks first. Its thoughts count against `max_tokens`, and many refuse a temperature.
reasoning:
  settings: {temperature: null, max_tokens: 16384}
  judge_settings: {temperature: null, max_tokens: 16384}
  reflector_settings: {temperature: null, max_tokens: 16384}
  limits: {concurrency: 8, timeout: 1200s, retries: 6}
