id: minimax
name: MiniMax
aliases: [mini-max]
kind: vendor
api_mode: anthropic_messages
base_url: https://api.minimax.io/anthropic
base_url_env: [MINIMAX_BASE_URL]
key_env: [MINIMAX_API_KEY]
key_url: https://platform.minimax.io
key_header: authorization
default_model: MiniMax-M3
own_models: ["MiniMax-*", "!*:*", "!*/*"]
quirks:
  stops_on_disconnect: false
models:
  MiniMax-M2.5: {context_length: 1000000, max_output_tokens: 131072, supports_vision: false, supports_pdf: false, supports_tools: true, supports_reasoning: true, cost: {input: 0.3, output: 1.2, cache_read: 0.03, cache_write: 0.375}}
  MiniMax-M2.7: {context_length: 204800, max_output_tokens: 131072, supports_vision: false, supports_pdf: false, supports_tools: true, supports_reasoning: true, cost: {input: 0.3, output: 1.2, cache_read: 0.06, cache_write: 0.375}}
  MiniMax-M2.7-highspeed: {context_length: 204800, max_output_tokens: 131072, supports_vision: false, supports_pdf: false, supports_tools: true, supports_reasoning: true, cost: {input: 0.6, output: 2.4, cache_read: 0.06, cache_write: 0.375}}
  MiniMax-M3: {context_length: 1000000, max_output_tokens: 128000, supports_vision: true, supports_tools: true, supports_reasoning: true, cost: {input: 0.3, output: 1.2, cache_read: 0.06, above: {512000: {input: 0.6, output: 2.4, cache_read: 0.12}}}}
  MiniMax-M3.1-Flash: {context_length: 1000000, supports_vision: true, supports_tools: true, supports_reasoning: true, cost: {input: 0.15, output: 0.6, cache_read: 0.015}}
