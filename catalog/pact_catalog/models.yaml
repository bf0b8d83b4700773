# Every figure here was read in the source beside it. What no source gave is left out, and so is unknown.
# A context of "32K" is entered as 32k, which is 32,000: the lower of its two readings.
# A date is that of the source's revision, or of the release that it describes.
sources:
  - &unstated The source says nothing of overlap between this benchmark and the training data.
  - &smol-135m
    source: model card of HuggingFaceTB/SmolLM2-135M-Instruct, revision 12fd25f
    date: "2025-09-22"
    harness: lighteval, zero-shot
    contamination: *unstated
  - &smol-360m
    source: model card of HuggingFaceTB/SmolLM2-360M-Instruct, revision a10cc15
    date: "2025-09-22"
    harness: lighteval, zero-shot
    contamination: *unstated
  - &smol-1b7
    source: model card of HuggingFaceTB/SmolLM2-1.7B-Instruct, revision 31b70e2
    date: "2025-04-21"
    harness: lighteval, zero-shot
    contamination: *unstated
  - &smol3
    source: model card of HuggingFaceTB/SmolLM3-3B, revision fcdab60
    date: "2026-12-15"
    harness: lighteval, zero-shot, with extended thinking
    contamination: *unstated
  - &llama
    source: models/llama3_2/MODEL_CARD.md in meta-llama/llama-models, commit 1156e86
    date: "2024-09-25"
    harness: Meta's internal evaluations library, zero-shot
    contamination: *unstated

embedders:
  # sentence-transformers/all-MiniLM-L6-v2 as ONNX. `context` is the `max_seq_length` in that repository.
  all-minilm-l6-v2:
    weights: Xenova/all-MiniLM-L6-v2
    context: 256

models:
  # SmolLM: `context` and `parameters` are from each repository's config and weights.
  # SmolLM2's chat template drops `tools` without a word.
  smollm2-135m:
    weights: HuggingFaceTB/SmolLM2-135M-Instruct
    context: 8192
    parameters: 134515008
    capabilities: {tool_calling: prompt}
    benchmarks:
      IFEval: {<<: *smol-135m, score: 29.9}
      HellaSwag: {<<: *smol-135m, score: 40.9}
      PIQA: {<<: *smol-135m, score: 66.3}
      MMLU-cloze: {<<: *smol-135m, score: 29.3}
      BBH: {<<: *smol-135m, score: 28.2, harness: "lighteval, 3-shot"}
      GSM8K: {<<: *smol-135m, score: 1.4, harness: "lighteval, 5-shot"}
  smollm2-360m:
    weights: HuggingFaceTB/SmolLM2-360M-Instruct
    context: 8192
    parameters: 361821120
    capabilities: {tool_calling: prompt}
    benchmarks:
      IFEval: {<<: *smol-360m, score: 41.0}
      HellaSwag: {<<: *smol-360m, score: 52.1}
      PIQA: {<<: *smol-360m, score: 70.8}
      MMLU-cloze: {<<: *smol-360m, score: 32.8}
      BBH: {<<: *smol-360m, score: 27.3, harness: "lighteval, 3-shot"}
      GSM8K: {<<: *smol-360m, score: 7.43, harness: "lighteval, 5-shot"}
  smollm2-1.7b:
    weights: HuggingFaceTB/SmolLM2-1.7B-Instruct
    context: 8192
    parameters: 1711376384
    capabilities: {tool_calling: prompt}
    benchmarks:
      IFEval: {<<: *smol-1b7, score: 56.7}
      HellaSwag: {<<: *smol-1b7, score: 66.1}
      PIQA: {<<: *smol-1b7, score: 74.4}
      MMLU-Pro: {<<: *smol-1b7, score: 19.3}
      BBH: {<<: *smol-1b7, score: 32.2, harness: "lighteval, 3-shot"}
      GSM8K: {<<: *smol-1b7, score: 48.2, harness: "lighteval, 5-shot"}
  smollm3-3b:
    weights: HuggingFaceTB/SmolLM3-3B
    context: 65536
    parameters: 3075098624
    capabilities: {thinking: true}
    benchmarks:
      IFEval: {<<: *smol3, score: 71.2}
      BFCL: {<<: *smol3, score: 88.8}
      GPQA-Diamond: {<<: *smol3, score: 41.7}
      GSM-Plus: {<<: *smol3, score: 83.4}
      AIME-2025: {<<: *smol3, score: 36.7}
      LiveCodeBench-v4: {<<: *smol3, score: 30.0}
      Global-MMLU: {<<: *smol3, score: 64.1}

  # Granite 4.0: `context` and `parameters` are from the repository's config and weights.
  granite-350m:
    weights: ibm-granite/granite-4.0-350m
    context: 32768
    parameters: 352379904

  # Qwen3: "Qwen3: Think Deeper, Act Faster", the makers' post of 2025-04-29. The sizes are those in the names.
  qwen3-0.6b:
    weights: Qwen/Qwen3-0.6B
    context: 32k
    parameters: 0.6B
    capabilities: {thinking: true}
  qwen3-1.7b:
    weights: Qwen/Qwen3-1.7B
    context: 32k
    parameters: 1.7B
    capabilities: {thinking: true}
    benchmarks:
      IFEval: {<<: *smol3, score: 74.2}
      BFCL: {<<: *smol3, score: 88.8}
      GPQA-Diamond: {<<: *smol3, score: 39.9}
      GSM-Plus: {<<: *smol3, score: 79.4}
      AIME-2025: {<<: *smol3, score: 30.7}
      LiveCodeBench-v4: {<<: *smol3, score: 34.4}
      Global-MMLU: {<<: *smol3, score: 62.3}
  qwen3-4b:
    weights: Qwen/Qwen3-4B
    context: 32k
    parameters: 4B
    capabilities: {thinking: true}
    benchmarks:
      IFEval: {<<: *smol3, score: 85.4}
      BFCL: {<<: *smol3, score: 95.5}
      GPQA-Diamond: {<<: *smol3, score: 55.3}
      GSM-Plus: {<<: *smol3, score: 88.2}
      AIME-2025: {<<: *smol3, score: 58.8}
      LiveCodeBench-v4: {<<: *smol3, score: 52.9}
      Global-MMLU: {<<: *smol3, score: 73.3}

  # Llama 3.2: the model card that its benchmarks cite.
  llama-3.2-1b:
    weights: meta-llama/Llama-3.2-1B-Instruct
    context: 128k
    parameters: 1.23B
    capabilities: {vision: false}
    benchmarks:
      MMLU: {<<: *llama, score: 49.3, harness: "Meta's internal evaluations library, 5-shot"}
      IFEval: {<<: *llama, score: 59.5}
      GSM8K: {<<: *llama, score: 44.4, harness: "Meta's internal evaluations library, 8-shot, chain of thought"}
      ARC-C: {<<: *llama, score: 59.4}
      GPQA: {<<: *llama, score: 27.2}
      HellaSwag: {<<: *llama, score: 41.2}
      BFCL-V2: {<<: *llama, score: 25.7}
  llama-3.2-3b:
    weights: meta-llama/Llama-3.2-3B-Instruct
    context: 128k
    parameters: 3.21B
    capabilities: {vision: false}
    benchmarks:
      MMLU: {<<: *llama, score: 63.4, harness: "Meta's internal evaluations library, 5-shot"}
      IFEval: {<<: *llama, score: 77.4}
      GSM8K: {<<: *llama, score: 77.7, harness: "Meta's internal evaluations library, 8-shot, chain of thought"}
      ARC-C: {<<: *llama, score: 78.6}
      GPQA: {<<: *llama, score: 32.8}
      HellaSwag: {<<: *llama, score: 69.8}
      BFCL-V2: {<<: *llama, score: 67.0}

  # Gemma 3: "Welcome Gemma 3", gemma3.md in huggingface/blog. The sizes are those in the names.
  gemma-3-1b:
    weights: google/gemma-3-1b-it
    context: 32k
    parameters: 1B
    capabilities: {vision: false}
  gemma-3-4b:
    weights: google/gemma-3-4b-it
    context: 128k
    parameters: 4B
    capabilities: {vision: true}

  # Phi-4: the page of Phi-4-mini-instruct in Microsoft's model catalogue.
  phi-4-mini:
    weights: microsoft/Phi-4-mini-instruct
    context: 128k
    parameters: 3.8B
