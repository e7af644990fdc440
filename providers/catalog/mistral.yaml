id: mistral
name: Mistral AI
kind: vendor
api_mode: chat_completions
base_url: https://api.mistral.ai/v1
base_url_env: [MISTRAL_BASE_URL]
key_env: [MISTRAL_API_KEY]
key_url: https://console.mistral.ai/api-keys
default_model: mistral-medium-latest
own_models: ["mistral-large-*", "mistral-medium*", "mistral-small-*", "mistral-embed*", "magistral-*", "ministral-*", "codestral-*", "devstral-*", "pixtral-*", "open-mistral-*", "open-mixtral-*", "!*:*", "!*/*"]
quirks:
  stops_on_disconnect: false
  # An unknown field is refused with a 422.
  drop_fields: [store, user, seed, logit_bias, service_tier]
  max_tokens_field: max_tokens
  no_stream_options: true
  no_user_after_tool: true
  tool_ids: nine_alphanumerics
  reasoning_history: refused
models:
  codestral-latest: {context_length: 256000, max_output_tokens: 4096, supports_vision: false, supports_pdf: false, supports_tools: true, supports_reasoning: false, cost: {input: 0.3, output: 0.9, cache_read: 0.03}}
  magistral-medium-latest: {context_length: 262144, max_output_tokens: 16384, supports_vision: true, supports_pdf: false, supports_tools: true, supports_reasoning: true, cost: {input: 1.5, output: 7.5, cache_read: 0.15}}
  ministral-8b-latest: {context_length: 262144, max_output_tokens: 128000, supports_vision: true, supports_pdf: false, supports_tools: true, supports_reasoning: false, cost: {input: 0.15, output: 0.15, cache_read: 0.015}}
  mistral-embed: {context_length: 8192, cost: {input: 0.1, output: 0}}
  mistral-large-latest: {context_length: 1048576, max_output_tokens: 262144, supports_vision: true, supports_tools: true, supports_reasoning: true, cost: {input: 0.7, output: 2.1, cache_read: 0.07}}
  mistral-medium-latest: {context_length: 262144, max_output_tokens: 262144, supports_vision: true, supports_tools: true, supports_reasoning: true, cost: {input: 1.5, output: 7.5, cache_read: 0.15}}
  mistral-small-latest: {context_length: 262144, max_output_tokens: 256000, supports_vision: true, supports_tools: true, supports_reasoning: true, cost: {input: 0.15, output: 0.6, cache_read: 0.015}}
retirements:
  codestral-latest: 2026-12-31
  magistral-medium-latest: 2026-07-31
  mistral-medium-latest: 2027-04-30
