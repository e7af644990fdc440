id: xai
name: xAI
aliases: [grok, x-ai, x.ai]
kind: vendor
api_mode: chat_completions
base_url: https://api.x.ai/v1
base_url_env: [XAI_BASE_URL]
key_env: [XAI_API_KEY]
key_url: https://console.x.ai
also_speaks: {codex_responses: null}
default_model: grok-4.7
own_models: ["grok-*", "!*:*", "!*/*"]
quirks:
  stops_on_disconnect: true
  standard_only: true
  drop_fields: [service_tier]
  effort_names: {xhigh: high, max: high}
  function_tools_only: true
models:
  grok-4.20-0309-non-reasoning: {context_length: 1000000, max_output_tokens: 30000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: false, cost: {input: 1.25, output: 2.5, cache_read: 0.2, above: {200000: {input: 2.5, output: 5, cache_read: 0.4}}}}
  grok-4.20-0309-reasoning: {context_length: 1000000, max_output_tokens: 30000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 1.25, output: 2.5, cache_read: 0.2, above: {200000: {input: 2.5, output: 5, cache_read: 0.4}}}}
  grok-4.3: {context_length: 1000000, max_output_tokens: 30000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 1.25, output: 2.5, cache_read: 0.2, above: {200000: {input: 2.5, output: 5, cache_read: 0.4}}}}
  grok-4.5: {context_length: 500000, supports_vision: true, supports_tools: true, supports_reasoning: true, cost: {input: 2, output: 6, cache_read: 0.3, above: {200000: {input: 4, output: 12, cache_read: 0.6}}}}
  grok-4.6: {context_length: 500000, supports_vision: true, supports_tools: true, supports_reasoning: true, cost: {input: 2, output: 6, cache_read: 0.5, above: {200000: {input: 4, output: 12, cache_read: 1}}}}
  grok-4.7: {context_length: 500000, supports_vision: true, supports_tools: true, supports_reasoning: true, cost: {input: 2, output: 6, cache_read: 0.5, above: {200000: {input: 4, output: 12, cache_read: 1}}}}
  grok-build-0.1: {context_length: 256000, max_output_tokens: 256000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 1, output: 2, cache_read: 0.2, above: {200000: {input: 2, output: 4, cache_read: 0.4}}}}
retirements:
  grok-build-0.1: 2026-11-19
