id: groq
name: Groq
kind: aggregator
api_mode: chat_completions
base_url: https://api.groq.com/openai/v1
base_url_env: [GROQ_BASE_URL]
key_env: [GROQ_API_KEY]
key_url: https://console.groq.com/keys
default_model: openai/gpt-oss-120b
own_models: ["groq/compound*"]
quirks:
  stops_on_disconnect: false
  drop_fields: [store, prompt_cache_key, verbosity]
  reasoning_history: refused
models:
  groq/compound: {context_length: 131072, max_output_tokens: 8192, supports_vision: false, supports_pdf: false, supports_tools: false, supports_reasoning: false}
  llama-3.1-8b-instant: {context_length: 131072, max_output_tokens: 131072, supports_vision: false, supports_pdf: false, supports_tools: true, supports_reasoning: false, cost: {input: 0.05, output: 0.08}}
  llama-3.3-70b-versatile: {context_length: 131072, max_output_tokens: 32768, supports_vision: false, supports_pdf: false, supports_tools: true, supports_reasoning: false, cost: {input: 0.59, output: 0.79}}
  openai/gpt-oss-120b: {context_length: 131072, max_output_tokens: 65536, supports_vision: false, supports_pdf: false, supports_tools: true, supports_reasoning: true, cost: {input: 0.33, output: 0.71, cache_read: 0.165}}
  openai/gpt-oss-20b: {context_length: 131072, max_output_tokens: 65536, supports_vision: false, supports_pdf: false, supports_tools: true, supports_reasoning: true, cost: {input: 0.17, output: 0.36, cache_read: 0.09}}
  qwen/qwen3-32b: {context_length: 131072, max_output_tokens: 40960, supports_vision: false, supports_pdf: false, supports_tools: true, supports_reasoning: true, cost: {input: 0.29, output: 0.59}}
