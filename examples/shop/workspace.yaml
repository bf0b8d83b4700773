name: shop
models:
  user: smollm2-1.7b
profiles:
  default:
    user_turns: 5
    user_settings: {max_tokens: 160}
