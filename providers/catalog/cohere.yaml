id: cohere
name: Cohere
kind: vendor
api_mode: chat_completions
also_speaks: {rerank: null}
base_url: https://api.cohere.ai/compatibility/v1
base_url_env: [COHERE_BASE_URL]
key_env: [COHERE_API_KEY]
key_url: https://dashboard.cohere.com/api-keys
default_model: command-a-03-2025
own_models: ["command-*-20*", "rerank-v*", "rerank-*-v3.0", "!*:*", "!*/*"]
quirks:
  stops_on_disconnect: true
  max_embedding_inputs: 96
  developer_role: true
models:
  command-a-03-2025: {}
  command-r-08-2024: {}
  command-r-plus-08-2024: {}
