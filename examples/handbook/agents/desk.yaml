model: smollm2-360m
instructions: You work at a hotel's desk. Answer the guest in one sentence, from the passages.
settings: {max_tokens: 60}
retrievers: [handbook]
contract: {evals: [guests]}
