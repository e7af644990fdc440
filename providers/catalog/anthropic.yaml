id: anthropic
name: Anthropic
aliases: [claude, claude-code, claude-oauth]
kind: vendor
api_mode: anthropic_messages
base_url: https://api.anthropic.com
base_url_env: [ANTHROPIC_BASE_URL]
key_env: [ANTHROPIC_API_KEY]
key_url: https://platform.claude.com/settings/keys
auto_rank: 4
default_model: claude-sonnet-5-6
own_models: ["claude-*", "!*:*"]
quirks:
  stops_on_disconnect: true
  billing_block: true
  system_messages: true
models:
  claude-fable-5: {context_length: 1000000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, supports_prefill: false, adaptive_thinking: true, cost: {input: 10, output: 50, cache_read: 1, cache_write: 12.5}}
  claude-fable-5-1: {context_length: 1000000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 10, output: 50, cache_read: 0.25, cache_write: 12.5}}
  claude-fable-5-2: {context_length: 1000000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 8, output: 40, cache_read: 0.2, cache_write: 10}}
  claude-haiku-4-5: {context_length: 200000, max_output_tokens: 64000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, supports_prefill: true, adaptive_thinking: false, cost: {input: 1, output: 5, cache_read: 0.1, cache_write: 1.25}}
  claude-haiku-4-5-20251001: {context_length: 200000, max_output_tokens: 64000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, supports_prefill: true, adaptive_thinking: false, cost: {input: 1, output: 5, cache_read: 0.1, cache_write: 1.25}}
  claude-haiku-5-5: {context_length: 1000000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 0.1, output: 0.5, cache_read: 0.01, cache_write: 0.125, above: {100000: {input: 0.5, output: 2.5, cache_read: 0.05, cache_write: 0.625}}}}
  claude-mythos-5: {context_length: 1000000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 10, output: 50, cache_read: 1, cache_write: 12.5}}
  claude-mythos-5-1: {context_length: 1000000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 10, output: 50, cache_read: 0.25, cache_write: 12.5}}
  claude-mythos-5-2: {context_length: 1000000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 8, output: 40, cache_read: 0.2, cache_write: 10}}
  claude-opus-4-1: {context_length: 200000, max_output_tokens: 32000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, supports_prefill: true, adaptive_thinking: false, cost: {input: 15, output: 75, cache_read: 1.5, cache_write: 18.75}}
  claude-opus-4-5: {context_length: 200000, max_output_tokens: 64000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, supports_prefill: true, adaptive_thinking: false, cost: {input: 5, output: 25, cache_read: 0.5, cache_write: 6.25}}
  claude-opus-4-5-20251101: {context_length: 200000, max_output_tokens: 64000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, supports_prefill: true, adaptive_thinking: false, cost: {input: 5, output: 25, cache_read: 0.5, cache_write: 6.25}}
  claude-opus-4-6: {context_length: 1000000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, supports_prefill: false, adaptive_thinking: true, cost: {input: 5, output: 25, cache_read: 0.5, cache_write: 6.25}}
  claude-opus-4-7: {context_length: 1000000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, supports_prefill: false, adaptive_thinking: true, cost: {input: 5, output: 25, cache_read: 0.5, cache_write: 6.25}}
  claude-opus-4-8: {context_length: 1000000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, supports_prefill: false, adaptive_thinking: true, cost: {input: 5, output: 25, cache_read: 0.5, cache_write: 6.25}}
  claude-opus-5: {context_length: 1000000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 5, output: 25, cache_read: 0.5, cache_write: 6.25}}
  claude-opus-5-5: {context_length: 1000000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 4, output: 20, cache_read: 0.2, cache_write: 5}}
  claude-opus-5-6: {context_length: 1000000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 4, output: 20, cache_read: 0.2, cache_write: 5}}
  claude-sonnet-4-5: {context_length: 200000, max_output_tokens: 64000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, supports_prefill: true, adaptive_thinking: false, cost: {input: 3, output: 15, cache_read: 0.3, cache_write: 3.75}}
  claude-sonnet-4-5-20250929: {context_length: 200000, max_output_tokens: 64000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, supports_prefill: true, adaptive_thinking: false, cost: {input: 3, output: 15, cache_read: 0.3, cache_write: 3.75}}
  claude-sonnet-4-6: {context_length: 1000000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, supports_prefill: false, adaptive_thinking: true, cost: {input: 3, output: 15, cache_read: 0.3, cache_write: 3.75}}
  claude-sonnet-5: {context_length: 1000000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, supports_prefill: false, adaptive_thinking: true, cost: {input: 2, output: 10, cache_read: 0.2, cache_write: 2.5}}
  claude-sonnet-5-5: {context_length: 1000000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 2, output: 10, cache_read: 0.1, cache_write: 2.5}}
  claude-sonnet-5-6: {context_length: 1000000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 2, output: 10, cache_read: 0.1, cache_write: 2.5}}
retirements:
  claude-opus-4-5: 2027-01-22
  claude-opus-4-5-20251101: 2027-01-22
  claude-sonnet-4-5: 2026-11-30
  claude-sonnet-4-5-20250929: 2026-11-30
