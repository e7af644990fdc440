id: novita
name: Novita AI
aliases: [novita-ai, novitaai]
kind: aggregator
api_mode: chat_completions
base_url: https://api.novita.ai/openai/v1
base_url_env: [NOVITA_BASE_URL]
key_env: [NOVITA_API_KEY]
key_url: https://novita.ai/settings/key-management
default_model: moonshotai/kimi-k2.5
models_dev_id: novita-ai
quirks:
  stops_on_disconnect: true
models:
  deepseek/deepseek-v3-0324: {context_length: 163840, max_output_tokens: 65536, supports_tools: true, cost: {input: 0.27, output: 1.12, cache_read: 0.135}}
  minimax/minimax-m2.7: {context_length: 204800, max_output_tokens: 131072, supports_tools: true, supports_reasoning: true, cost: {input: 0.3, output: 1.2, cache_read: 0.06}}
  moonshotai/kimi-k2.5: {context_length: 262144, supports_vision: true, supports_tools: true, supports_reasoning: true, cost: {input: 0.6, output: 3, cache_read: 0.1}}
  zai-org/glm-5: {context_length: 202800, max_output_tokens: 131072, supports_tools: true, supports_reasoning: true, cost: {input: 1, output: 3.2, cache_read: 0.2}}
