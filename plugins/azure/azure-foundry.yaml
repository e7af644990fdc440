id: azure-foundry
name: Azure Foundry
aliases: [azure, azure-ai-foundry, azure-ai]
kind: aggregator
api_mode: chat_completions
also_speaks: {codex_responses: null}
api_mode_by_model:
  "claude-*": anthropic_messages
  "*codex*": codex_responses
  "gpt-*-pro": codex_responses
base_url_env: [AZURE_FOUNDRY_BASE_URL]
paths: {chat_completions: /openai/v1, codex_responses: /openai/v1, anthropic_messages: /anthropic}
key_env: [AZURE_FOUNDRY_API_KEY]
key_url: https://ai.azure.com
auto: never
# Requests name a deployment, but the service's model list shows what could be deployed, so it is not used.
unlisted: true
models_dev_id: azure
quirks:
  stops_on_disconnect: true
  standard_only: true
  max_tokens_field: max_completion_tokens
models:
  claude-fable-5: {context_length: 1000000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, supports_prefill: false, adaptive_thinking: true, cost: {input: 10, output: 50, cache_read: 1, cache_write: 12.5}}
  claude-fable-5-1: {context_length: 1000000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 10, output: 50, cache_read: 0.25, cache_write: 12.5}}
  claude-fable-5-2: {context_length: 1000000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 8, output: 40, cache_read: 0.2, cache_write: 10}}
  claude-haiku-4-5: {context_length: 200000, max_output_tokens: 64000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, supports_prefill: true, adaptive_thinking: false, cost: {input: 1, output: 5, cache_read: 0.1, cache_write: 1.25}}
  claude-haiku-5-5: {context_length: 1000000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 0.1, output: 0.5, cache_read: 0.01, cache_write: 0.125, above: {100000: {input: 0.5, output: 2.5, cache_read: 0.05, cache_write: 0.625}}}}
  claude-opus-4-1: {context_length: 200000, max_output_tokens: 32000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, supports_prefill: true, adaptive_thinking: false, cost: {input: 15, output: 75, cache_read: 1.5, cache_write: 18.75}}
  claude-opus-4-5: {context_length: 200000, max_output_tokens: 64000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, supports_prefill: true, adaptive_thinking: false, cost: {input: 5, output: 25, cache_read: 0.5, cache_write: 6.25}}
  claude-opus-4-6: {context_length: 1000000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, supports_prefill: false, adaptive_thinking: true, cost: {input: 5, output: 25, cache_read: 0.5, cache_write: 6.25, above: {200000: {input: 10, output: 37.5, cache_read: 1, cache_write: 12.5}}}}
  claude-opus-4-8: {context_length: 1000000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, supports_prefill: false, adaptive_thinking: true, cost: {input: 5, output: 25, cache_read: 0.5, cache_write: 6.25, above: {200000: {input: 10, output: 37.5, cache_read: 1, cache_write: 12.5}}}}
  claude-opus-5: {context_length: 1000000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 5, output: 25, cache_read: 0.5, cache_write: 6.25}}
  claude-opus-5-5: {context_length: 1000000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 4, output: 20, cache_read: 0.2, cache_write: 5}}
  claude-sonnet-4-5: {context_length: 200000, max_output_tokens: 64000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, supports_prefill: true, adaptive_thinking: false, cost: {input: 3, output: 15, cache_read: 0.3, cache_write: 3.75}}
  claude-sonnet-4-6: {context_length: 1000000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, supports_prefill: false, adaptive_thinking: true, cost: {input: 3, output: 15, cache_read: 0.3, cache_write: 3.75}}
  claude-sonnet-5: {context_length: 1000000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, supports_prefill: false, adaptive_thinking: true, cost: {input: 2, output: 10, cache_read: 0.2, cache_write: 2.5}}
  claude-sonnet-5-5: {context_length: 1000000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 2, output: 10, cache_read: 0.1, cache_write: 2.5}}
  deepseek-v4-flash: {context_length: 1000000, max_output_tokens: 384000, supports_vision: false, supports_tools: true, supports_reasoning: true, cost: {input: 0.19, output: 0.51, cache_read: 0.028}}
  deepseek-v4-pro: {context_length: 1000000, max_output_tokens: 384000, supports_vision: false, supports_tools: true, supports_reasoning: true, cost: {input: 1.74, output: 3.48, cache_read: 0.145}}
  gpt-4.1: {context_length: 1047576, max_output_tokens: 32768, supports_vision: true, supports_tools: true, supports_reasoning: false, cost: {input: 2, output: 8, cache_read: 0.5}}
  gpt-4.1-mini: {context_length: 1047576, max_output_tokens: 32768, supports_vision: true, supports_tools: true, supports_reasoning: false, cost: {input: 0.4, output: 1.6, cache_read: 0.1}}
  gpt-4.1-nano: {context_length: 1047576, max_output_tokens: 32768, supports_vision: true, supports_tools: true, supports_reasoning: false, cost: {input: 0.1, output: 0.4, cache_read: 0.025}}
  gpt-4o: {context_length: 128000, max_output_tokens: 16384, supports_vision: true, supports_tools: true, supports_reasoning: false, cost: {input: 2.5, output: 10, cache_read: 1.25}}
  gpt-4o-mini: {context_length: 128000, max_output_tokens: 16384, supports_vision: true, supports_tools: true, supports_reasoning: false, cost: {input: 0.15, output: 0.6, cache_read: 0.075}}
  gpt-5: {context_length: 272000, max_output_tokens: 128000, supports_vision: true, supports_tools: true, supports_reasoning: true, cost: {input: 1.25, output: 10, cache_read: 0.125}, supports_pdf: true}
  gpt-5-mini: {context_length: 272000, max_output_tokens: 128000, supports_vision: true, supports_tools: true, supports_reasoning: true, cost: {input: 0.25, output: 2, cache_read: 0.025}, supports_pdf: true}
  gpt-5-nano: {context_length: 272000, max_output_tokens: 128000, supports_vision: true, supports_tools: true, supports_reasoning: true, cost: {input: 0.05, output: 0.4, cache_read: 0.005}, supports_pdf: true}
  gpt-5-pro: {context_length: 400000, max_output_tokens: 272000, supports_vision: true, supports_tools: true, supports_reasoning: true, cost: {input: 15, output: 120}, supports_pdf: true}
  gpt-5.1: {context_length: 272000, max_output_tokens: 128000, supports_vision: true, supports_tools: true, supports_reasoning: true, cost: {input: 1.25, output: 10, cache_read: 0.125}, supports_pdf: true}
  gpt-5.2: {context_length: 400000, max_output_tokens: 128000, supports_vision: true, supports_tools: true, supports_reasoning: true, cost: {input: 1.75, output: 14, cache_read: 0.175}, supports_pdf: true}
  gpt-5.3-codex: {context_length: 400000, max_output_tokens: 128000, supports_vision: true, supports_tools: true, supports_reasoning: true, cost: {input: 1.75, output: 14, cache_read: 0.175}, supports_pdf: true}
  gpt-5.4: {context_length: 1050000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 2.5, output: 15, cache_read: 0.25, above: {272000: {input: 5, output: 22.5, cache_read: 0.5}}}}
  gpt-5.4-mini: {context_length: 400000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 0.75, output: 4.5, cache_read: 0.075}}
  gpt-5.4-nano: {context_length: 400000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 0.2, output: 1.25, cache_read: 0.02}}
  gpt-5.4-pro: {context_length: 1050000, max_output_tokens: 128000, supports_vision: true, supports_tools: true, supports_reasoning: true, cost: {input: 30, output: 180, above: {272000: {input: 60, output: 270, cache_read: 6}}, cache_read: 3}, supports_pdf: true}
  gpt-5.5: {context_length: 1050000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 5, output: 30, cache_read: 0.5, above: {272000: {input: 10, output: 45, cache_read: 1}}}}
  gpt-5.6: {context_length: 922000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 4, output: 20, cache_read: 0.4, cache_write: 5, above: {272000: {input: 8, output: 30, cache_read: 0.8, cache_write: 10}}}}
  gpt-5.6-luna: {context_length: 922000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 0.2, output: 1.2, cache_read: 0.02, cache_write: 0.25, above: {272000: {input: 0.4, output: 1.8, cache_read: 0.04, cache_write: 0.5}}}}
  gpt-5.6-sol: {context_length: 922000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 4, output: 20, cache_read: 0.4, cache_write: 5, above: {272000: {input: 8, output: 30, cache_read: 0.8, cache_write: 10}}}}
  gpt-5.6-terra: {context_length: 922000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 2, output: 12, cache_read: 0.2, cache_write: 2.5, above: {272000: {input: 4, output: 18, cache_read: 0.4, cache_write: 5}}}}
  gpt-6-astra: {context_length: 922000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 10, output: 50, cache_read: 1, cache_write: 12.5, above: {272000: {input: 20, output: 75, cache_read: 2, cache_write: 25}}}}
  gpt-6-luna: {context_length: 922000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 0.1, output: 0.5, cache_read: 0.01, cache_write: 0.125, above: {272000: {input: 0.2, output: 0.75, cache_read: 0.02, cache_write: 0.25}}}}
  gpt-6-sol: {context_length: 922000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 2, output: 10, cache_read: 0.2, cache_write: 2.5, above: {272000: {input: 4, output: 15, cache_read: 0.4, cache_write: 5}}}}
  gpt-6.1-sol: {context_length: 922000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 2, output: 10, cache_read: 0.1, cache_write: 2.5, above: {272000: {input: 4, output: 15, cache_read: 0.2, cache_write: 5}}}}
  gpt-6.1-terra: {context_length: 922000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 1, output: 5, cache_read: 0.05, cache_write: 1.25, above: {272000: {input: 2, output: 7.5, cache_read: 0.1, cache_write: 2.5}}}}
  gpt-6.2-astra: {context_length: 922000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 8, output: 40, cache_read: 0.4, cache_write: 10, above: {272000: {input: 16, output: 60, cache_read: 0.8, cache_write: 20}}}}
  gpt-6.2-sol: {context_length: 922000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 2, output: 10, cache_read: 0.1, cache_write: 2.5, above: {272000: {input: 4, output: 15, cache_read: 0.2, cache_write: 5}}}}
  kimi-k2.6: {context_length: 262144, max_output_tokens: 262144, supports_vision: true, supports_tools: true, supports_reasoning: true, cost: {input: 0.95, output: 4, cache_read: 0.16}}
  o3: {context_length: 200000, max_output_tokens: 100000, supports_vision: true, supports_tools: true, supports_reasoning: true, cost: {input: 2, output: 8, cache_read: 0.5}}
  o4-mini: {context_length: 200000, max_output_tokens: 100000, supports_vision: true, supports_tools: true, supports_reasoning: true, cost: {input: 1.1, output: 4.4, cache_read: 0.275}}
  text-embedding-3-large: {context_length: 8192, cost: {input: 0.143, output: 0}}
  text-embedding-3-small: {context_length: 8192, cost: {input: 0.022, output: 0}}
retirements:
  claude-fable-5: 2027-12-07
  claude-fable-5-1: 2027-12-07
  claude-haiku-4-5: 2027-02-22
  claude-haiku-5-5: 2027-09-29
  claude-opus-4-5: 2027-02-22
  claude-opus-4-6: 2027-02-02
  claude-opus-4-8: 2027-09-01
  claude-opus-5: 2027-07-08
  claude-opus-5-5: 2027-09-18
  claude-sonnet-4-5: 2026-12-01
  claude-sonnet-4-6: 2027-02-10
  claude-sonnet-5: 2027-06-30
  claude-sonnet-5-5: 2027-09-29
  deepseek-v4-flash: 2028-02-22
  deepseek-v4-pro: 2028-02-22
  gpt-4.1: 2027-04-14
  gpt-4.1-mini: 2027-04-14
  gpt-4.1-nano: 2027-04-14
  gpt-4o: 2027-04-14
  gpt-4o-mini: 2027-04-14
  gpt-5: 2027-02-09
  gpt-5-mini: 2027-07-13
  gpt-5-nano: 2027-02-09
  gpt-5-pro: 2027-04-07
  gpt-5.1: 2027-07-13
  gpt-5.2: 2027-06-08
  gpt-5.3-codex: 2027-08-24
  gpt-5.4: 2027-09-02
  gpt-5.4-mini: 2027-09-21
  gpt-5.4-nano: 2027-09-21
  gpt-5.4-pro: 2027-09-07
  gpt-5.5: 2027-10-26
  gpt-5.6-luna: 2028-01-11
  gpt-5.6-sol: 2028-01-11
  gpt-5.6-terra: 2028-01-11
  gpt-6-astra: 2028-01-11
  gpt-6-luna: 2028-03-11
  gpt-6-sol: 2028-03-11
  gpt-6.1-sol: 2028-03-11
  gpt-6.1-terra: 2027-10-26
  gpt-6.2-astra: 2027-11-17
  gpt-6.2-sol: 2027-11-17
  kimi-k2.6: 2027-04-16
  o3: 2026-11-19
  o4-mini: 2026-11-19
  text-embedding-3-large: 2028-02-09
  text-embedding-3-small: 2028-02-09
