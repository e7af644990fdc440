id: gemini
name: Google Gemini
aliases: [google, google-gemini, google-ai-studio]
kind: vendor
api_mode: gemini
base_url: https://generativelanguage.googleapis.com/v1beta
base_url_env: [GEMINI_BASE_URL]
key_env: [GOOGLE_API_KEY, GEMINI_API_KEY]
key_url: https://aistudio.google.com/apikey
auto_rank: 5
default_model: gemini-3.8-flash
own_models: ["gemini-*", "!*:*"]
models_dev_id: google
quirks:
  stops_on_disconnect: false
models:
  gemini-2.5-flash: {context_length: 1048576, max_output_tokens: 65536, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 0.3, output: 2.5, cache_read: 0.03}}
  gemini-2.5-flash-lite: {context_length: 1048576, max_output_tokens: 65536, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 0.1, output: 0.4, cache_read: 0.01}}
  gemini-2.5-pro: {context_length: 1048576, max_output_tokens: 65536, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 1.25, output: 10, cache_read: 0.125, above: {200000: {input: 2.5, output: 15, cache_read: 0.25}}}}
  gemini-3-flash-preview: {context_length: 1048576, max_output_tokens: 65536, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 0.5, output: 3, cache_read: 0.05}}
  gemini-3.1-flash-lite: {context_length: 1048576, max_output_tokens: 65536, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 0.25, output: 1.5, cache_read: 0.025}}
  gemini-3.1-pro-preview: {context_length: 1048576, max_output_tokens: 65536, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 2, output: 12, cache_read: 0.2, above: {200000: {input: 4, output: 18, cache_read: 0.4}}}}
  gemini-3.1-pro-preview-customtools: {context_length: 1048576, max_output_tokens: 65536, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 2, output: 12, cache_read: 0.2, above: {200000: {input: 4, output: 18, cache_read: 0.4}}}}
  gemini-3.5-flash: {context_length: 1048576, max_output_tokens: 65536, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 1.5, output: 9, cache_read: 0.15}}
  gemini-3.5-flash-lite: {context_length: 1048576, max_output_tokens: 65536, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 0.3, output: 2.5, cache_read: 0.03}}
  gemini-3.6-flash: {context_length: 1048576, max_output_tokens: 65536, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 0.75, output: 3.75, cache_read: 0.075}}
  gemini-3.7-flash: {context_length: 1048576, max_output_tokens: 65536, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 0.75, output: 3.75, cache_read: 0.075}}
  gemini-3.8-flash: {context_length: 1048576, max_output_tokens: 65536, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 0.75, output: 3.75, cache_read: 0.075}}
  gemini-embedding-001: {context_length: 2048, cost: {input: 0.15, output: 0}}
  gemini-flash-latest: {context_length: 1048576, max_output_tokens: 65536, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 0.75, output: 3.75, cache_read: 0.075}}
  gemini-flash-lite-latest: {context_length: 1048576, max_output_tokens: 65536, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 0.3, output: 2.5, cache_read: 0.03}}
  gemma-4-26b-a4b-it: {context_length: 262144, max_output_tokens: 32768, supports_vision: true, supports_tools: true, supports_reasoning: true}
  gemma-4-31b-it: {context_length: 262144, max_output_tokens: 32768, supports_vision: true, supports_tools: true, supports_reasoning: true}
retirements:
  gemini-2.5-flash: 2026-12-01
  gemini-2.5-pro: 2026-12-01
  gemini-3.1-flash-lite: 2027-05-07
  gemini-embedding-001: 2028-05-14
