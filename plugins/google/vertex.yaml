id: vertex
name: Google Vertex AI
aliases: [google-vertex, vertex-ai, gcp-vertex, vertexai]
kind: aggregator
api_mode: vertex
base_url_env: [VERTEX_BASE_URL]
base_url_needs: vertex.project_id, or GOOGLE_CLOUD_PROJECT
auth_mode: google
auto: never
unlisted: true
default_model: gemini-3.8-flash
models_dev_id: google-vertex
quirks:
  stops_on_disconnect: false
  # Claude on Vertex AI refuses a flag that it does not know.
  allowed_betas: [claude-code, compact-2026-01, computer-use-2025, context-1m, context-management, effort, fine-grained-tool-streaming, interleaved-thinking, mid-conversation, output-128k, per-turn-control, structured-outputs, task-budgets, thinking-, token-counting, token-efficient-tools, tool-examples, tool-search-tool, web-search]
models:
  claude-fable-5: {context_length: 1000000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 10, output: 50, cache_read: 1, cache_write: 12.5}}
  claude-fable-5-1: {context_length: 1000000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 10, output: 50, cache_read: 0.25, cache_write: 12.5}}
  claude-fable-5-2: {context_length: 1000000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 8, output: 40, cache_read: 0.2, cache_write: 10}}
  claude-haiku-4-5: {context_length: 200000, max_output_tokens: 64000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 1, output: 5, cache_read: 0.1, cache_write: 1.25}}
  claude-haiku-5-5: {context_length: 1000000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 0.1, output: 0.5, cache_read: 0.01, cache_write: 0.125, above: {100000: {input: 0.5, output: 2.5, cache_read: 0.05, cache_write: 0.625}}}}
  claude-opus-4-6: {context_length: 1000000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 5, output: 25, cache_read: 0.5, cache_write: 6.25}}
  claude-opus-4-7: {context_length: 1000000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 5, output: 25, cache_read: 0.5, cache_write: 6.25}}
  claude-opus-4-8: {context_length: 1000000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 5, output: 25, cache_read: 0.5, cache_write: 6.25}}
  claude-opus-5: {context_length: 1000000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 5, output: 25, cache_read: 0.5, cache_write: 6.25}}
  claude-opus-5-5: {context_length: 1000000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 4, output: 20, cache_read: 0.2, cache_write: 5}}
  claude-sonnet-4-6: {context_length: 1000000, max_output_tokens: 64000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 3, output: 15, cache_read: 0.3, cache_write: 3.75}}
  claude-sonnet-5: {context_length: 1000000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 2, output: 10, cache_read: 0.2, cache_write: 2.5}}
  claude-sonnet-5-5: {context_length: 1000000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 2, output: 10, cache_read: 0.1, cache_write: 2.5}}
  gemini-2.5-flash: {context_length: 1048576, max_output_tokens: 65536, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 0.3, output: 2.5, cache_read: 0.03, cache_write: 0.383}}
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
retirements:
  claude-haiku-4-5: 2027-02-28
  gemini-2.5-flash: 2026-10-20
  gemini-2.5-flash-lite: 2026-10-20
  gemini-2.5-pro: 2026-10-20
  gemini-3.6-flash: 2027-01-28
  gemini-3.7-flash: 2027-01-28
