name: handbook
models:
  embedder: all-minilm-l6-v2
profiles:
  by-meaning:
    retrieval: {rank_by: embedder}
