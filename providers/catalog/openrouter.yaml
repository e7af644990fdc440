id: openrouter
name: OpenRouter
aliases: [or]
kind: aggregator
api_mode: chat_completions
base_url: https://openrouter.ai/api/v1
base_url_env: [OPENROUTER_BASE_URL]
key_env: [OPENROUTER_API_KEY]
key_url: https://openrouter.ai/keys
oauth:
  authorize_url: https://openrouter.ai/auth
  token_url: https://openrouter.ai/api/v1/auth/keys
  redirect_uri: http://localhost:0/callback
  issues_key: true
auto_rank: 1
takes_provider_routing: true
headers: {X-Title: Waypost}
default_model: anthropic/claude-sonnet-5
own_models: [openrouter/auto, openrouter/bodybuilder, openrouter/free, openrouter/fusion, openrouter/pareto-code]
quirks:
  stops_on_disconnect: false
  cache_markers: true
  reasoning_control: reasoning_object
models:
  anthropic/claude-haiku-4.5: {context_length: 200000, max_output_tokens: 64000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, adaptive_thinking: false, cost: {input: 1, output: 5, cache_read: 0.1, cache_write: 1.25}}
  anthropic/claude-opus-4.8: {context_length: 1000000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, supports_prefill: false, adaptive_thinking: true, cost: {input: 5, output: 25, cache_read: 0.5, cache_write: 6.25}}
  anthropic/claude-sonnet-4.5: {context_length: 1000000, max_output_tokens: 64000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, adaptive_thinking: false, cost: {input: 3, output: 15, cache_read: 0.3, cache_write: 3.75, above: {200000: {input: 6, output: 22.5, cache_read: 0.6, cache_write: 7.5}}}}
  anthropic/claude-sonnet-5: {context_length: 1000000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, supports_prefill: false, adaptive_thinking: true, cost: {input: 2, output: 10, cache_read: 0.2, cache_write: 2.5}}
  deepseek/deepseek-chat: {context_length: 128000, max_output_tokens: 16000, supports_vision: false, supports_pdf: false, supports_tools: true, supports_reasoning: false, cost: {input: 0.2002, output: 0.8001}}
  deepseek/deepseek-v4-pro: {context_length: 1048576, max_output_tokens: 393216, supports_vision: false, supports_pdf: false, supports_tools: true, supports_reasoning: true, cost: {input: 0.9, output: 1.5, cache_read: 0.2}}
  google/gemini-3.5-flash: {context_length: 1048576, max_output_tokens: 65536, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 1.5, output: 9, cache_read: 0.15, cache_write: 0.083333}}
  moonshotai/kimi-k2.6: {context_length: 262144, max_output_tokens: 262144, supports_vision: true, supports_tools: true, supports_reasoning: true, cost: {input: 0.55, output: 3.2, cache_read: 0.11}}
  openai/gpt-4o-mini: {context_length: 128000, max_output_tokens: 16384, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: false, cost: {input: 0.15, output: 0.6, cache_read: 0.075}}
  openai/gpt-5.4: {context_length: 1050000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 2.5, output: 15, cache_read: 0.25}}
  openai/gpt-5.4-mini: {context_length: 400000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 0.75, output: 4.5, cache_read: 0.075}}
  z-ai/glm-5.2: {context_length: 1048576, max_output_tokens: 32768, supports_vision: false, supports_pdf: false, supports_tools: true, supports_reasoning: true, cost: {input: 0.93, output: 3, cache_read: 0.18}}
