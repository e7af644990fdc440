id: deepseek
name: DeepSeek
aliases: [deep-seek]
kind: vendor
api_mode: chat_completions
base_url: https://api.deepseek.com/v1
base_url_env: [DEEPSEEK_BASE_URL]
key_env: [DEEPSEEK_API_KEY]
key_url: https://platform.deepseek.com/api_keys
default_model: deepseek-flash
own_models: [deepseek-chat, deepseek-reasoner, "deepseek-flash*", "deepseek-v4*", "!*:*", "!*/*"]
quirks:
  stops_on_disconnect: true
  max_tokens_field: max_tokens
  reasoning_control: thinking_switch
  reasoning_history: required
models:
  deepseek-chat: {context_length: 1000000, max_output_tokens: 384000, supports_vision: false, supports_pdf: false, supports_tools: true, supports_reasoning: false, cost: {input: 0.28, output: 0.42, cache_read: 0.028}}
  deepseek-flash: {context_length: 1000000, max_output_tokens: 393216, supports_vision: true, supports_tools: true, supports_reasoning: true, cost: {input: 0.3, output: 1.2, cache_read: 0.006}}
  deepseek-reasoner: {context_length: 1000000, max_output_tokens: 384000, supports_vision: false, supports_pdf: false, supports_tools: true, supports_reasoning: true, cost: {input: 0.28, output: 0.42, cache_read: 0.028}}
  deepseek-v4-flash: {context_length: 1000000, max_output_tokens: 393216, supports_vision: true, supports_pdf: false, supports_tools: true, supports_reasoning: true, cost: {input: 0.3, output: 1.2, cache_read: 0.006}}
  deepseek-v4-pro: {context_length: 1000000, max_output_tokens: 393216, supports_vision: false, supports_pdf: false, supports_tools: true, supports_reasoning: true, cost: {input: 1.32, output: 3.96, cache_read: 0.044}}
retirements:
  deepseek-chat: 2026-07-24
  deepseek-reasoner: 2026-07-24
  deepseek-v4-flash: 2026-09-10
