id: openai
name: OpenAI
aliases: [openai-api]
kind: vendor
api_mode: chat_completions
base_url: https://api.openai.com/v1
base_url_env: [OPENAI_BASE_URL]
key_env: [OPENAI_API_KEY]
key_url: https://platform.openai.com/api-keys
auto_rank: 3
also_speaks: {codex_responses: null}
api_mode_by_model:
  "*codex*": codex_responses
  "*-pro": codex_responses
  "*-pro-20*": codex_responses
  "*-deep-research*": codex_responses
default_model: gpt-6.2-sol
own_models: ["gpt-*", "!gpt-oss*", "o1*", "o3*", "o4*", "chatgpt-*", "text-embedding-3*", "text-embedding-ada*", "tts-1*", "whisper-1", "dall-e-*", "sora-*", "!*:*"]
quirks:
  stops_on_disconnect: true
  standard_only: true
  max_tokens_field: max_completion_tokens
  developer_role: true
  system_messages: true
models:
  gpt-4.1: {context_length: 1047576, max_output_tokens: 32768, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: false, cost: {input: 2, output: 8, cache_read: 0.5}}
  gpt-4.1-mini: {context_length: 1047576, max_output_tokens: 32768, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: false, cost: {input: 0.4, output: 1.6, cache_read: 0.1}}
  gpt-4.1-nano: {context_length: 1047576, max_output_tokens: 32768, supports_vision: true, supports_tools: true, supports_reasoning: false, cost: {input: 0.1, output: 0.4, cache_read: 0.025}, supports_pdf: true}
  gpt-4o: {context_length: 128000, max_output_tokens: 16384, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: false, cost: {input: 2.5, output: 10, cache_read: 1.25}}
  gpt-4o-mini: {context_length: 128000, max_output_tokens: 16384, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: false, cost: {input: 0.15, output: 0.6, cache_read: 0.075}}
  gpt-5: {context_length: 400000, max_output_tokens: 128000, supports_vision: true, supports_tools: true, supports_reasoning: true, cost: {input: 1.25, output: 10, cache_read: 0.125}, supports_pdf: true}
  gpt-5-codex: {context_length: 400000, max_output_tokens: 128000, supports_vision: true, supports_tools: true, supports_reasoning: true, cost: {input: 1.25, output: 10, cache_read: 0.125}, supports_pdf: true}
  gpt-5-mini: {context_length: 400000, max_output_tokens: 128000, supports_vision: true, supports_tools: true, supports_reasoning: true, cost: {input: 0.25, output: 2, cache_read: 0.025}, supports_pdf: true}
  gpt-5-nano: {context_length: 400000, max_output_tokens: 128000, supports_vision: true, supports_tools: true, supports_reasoning: true, cost: {input: 0.05, output: 0.4, cache_read: 0.005}, supports_pdf: true}
  gpt-5-pro: {context_length: 400000, max_output_tokens: 272000, supports_vision: true, supports_tools: true, supports_reasoning: true, cost: {input: 15, output: 120}, supports_pdf: true}
  gpt-5.1: {context_length: 400000, max_output_tokens: 128000, supports_vision: true, supports_tools: true, supports_reasoning: true, cost: {input: 1.25, output: 10, cache_read: 0.125}, supports_pdf: true}
  gpt-5.2: {context_length: 400000, max_output_tokens: 128000, supports_vision: true, supports_tools: true, supports_reasoning: true, cost: {input: 1.75, output: 14, cache_read: 0.175}, supports_pdf: true}
  gpt-5.2-pro: {context_length: 272000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 21, output: 168}}
  gpt-5.3-codex: {context_length: 400000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 1.75, output: 14, cache_read: 0.175}}
  gpt-5.4: {context_length: 1050000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 2.5, output: 15, cache_read: 0.25, above: {272000: {input: 5, output: 22.5, cache_read: 0.5}}}}
  gpt-5.4-mini: {context_length: 400000, max_output_tokens: 128000, supports_vision: true, supports_tools: true, supports_reasoning: true, cost: {input: 0.75, output: 4.5, cache_read: 0.075}, supports_pdf: true}
  gpt-5.4-nano: {context_length: 400000, max_output_tokens: 128000, supports_vision: true, supports_tools: true, supports_reasoning: true, cost: {input: 0.2, output: 1.25, cache_read: 0.02}, supports_pdf: true}
  gpt-5.4-pro: {context_length: 1050000, max_output_tokens: 128000, supports_vision: true, supports_tools: true, supports_reasoning: true, cost: {input: 30, output: 180, above: {272000: {input: 60, output: 270}}}, supports_pdf: true}
  gpt-5.5: {context_length: 1050000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 5, output: 30, cache_read: 0.5, above: {272000: {input: 10, output: 45, cache_read: 1}}}}
  gpt-5.5-pro: {context_length: 1050000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 30, output: 180, above: {272000: {input: 60, output: 270}}}}
  gpt-5.6: {context_length: 922000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 5, output: 30, cache_read: 0.5, cache_write: 6.25, above: {272000: {input: 10, output: 45, cache_read: 1, cache_write: 12.5}}}}
  gpt-5.6-luna: {context_length: 922000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 0.2, output: 1.2, cache_read: 0.02, cache_write: 0.25, above: {272000: {input: 0.4, output: 1.8, cache_read: 0.04, cache_write: 0.5}}}}
  gpt-5.6-sol: {context_length: 922000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 5, output: 30, cache_read: 0.5, cache_write: 6.25, above: {272000: {input: 10, output: 45, cache_read: 1, cache_write: 12.5}}}}
  gpt-5.6-terra: {context_length: 922000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 2, output: 12, cache_read: 0.2, cache_write: 2.5, above: {272000: {input: 4, output: 18, cache_read: 0.4, cache_write: 5}}}}
  gpt-6-astra: {context_length: 922000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 10, output: 50, cache_read: 1, cache_write: 12.5, above: {272000: {input: 20, output: 75, cache_read: 2, cache_write: 25}}}}
  gpt-6-luna: {context_length: 922000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 0.1, output: 0.5, cache_read: 0.01, cache_write: 0.125, above: {272000: {input: 0.2, output: 0.75, cache_read: 0.02, cache_write: 0.25}}}}
  gpt-6-sol: {context_length: 922000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 2, output: 10, cache_read: 0.2, cache_write: 2.5, above: {272000: {input: 4, output: 15, cache_read: 0.4, cache_write: 5}}}}
  gpt-6.1-sol: {context_length: 922000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 2, output: 10, cache_read: 0.1, cache_write: 2.5, above: {272000: {input: 4, output: 15, cache_read: 0.2, cache_write: 5}}}}
  gpt-6.1-terra: {context_length: 922000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 1, output: 5, cache_read: 0.05, cache_write: 1.25, above: {272000: {input: 2, output: 7.5, cache_read: 0.1, cache_write: 2.5}}}}
  gpt-6.2-astra: {context_length: 922000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 8, output: 40, cache_read: 0.4, cache_write: 10, above: {272000: {input: 16, output: 60, cache_read: 0.8, cache_write: 20}}}}
  gpt-6.2-sol: {context_length: 922000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 2, output: 10, cache_read: 0.1, cache_write: 2.5, above: {272000: {input: 4, output: 15, cache_read: 0.2, cache_write: 5}}}}
  gpt-6.3-astra: {context_length: 922000, max_output_tokens: 128000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 8, output: 40, cache_read: 0.4, cache_write: 10, above: {272000: {input: 16, output: 60, cache_read: 0.8, cache_write: 20}}}}
  o1: {context_length: 200000, max_output_tokens: 100000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 15, output: 60, cache_read: 7.5}}
  o3: {context_length: 200000, max_output_tokens: 100000, supports_vision: true, supports_pdf: true, supports_tools: true, supports_reasoning: true, cost: {input: 2, output: 8, cache_read: 0.5}}
  o3-mini: {context_length: 200000, max_output_tokens: 100000, supports_vision: false, supports_pdf: false, supports_tools: true, supports_reasoning: true, cost: {input: 1.1, output: 4.4, cache_read: 0.55}}
  o4-mini: {context_length: 200000, max_output_tokens: 100000, supports_vision: true, supports_tools: true, supports_reasoning: true, cost: {input: 1.1, output: 4.4, cache_read: 0.275}, supports_pdf: true}
  text-embedding-3-large: {context_length: 8191, cost: {input: 0.13, output: 0}}
  text-embedding-3-small: {context_length: 8191, cost: {input: 0.02, output: 0}}
retirements:
  gpt-4.1: 2027-01-14
  gpt-4.1-mini: 2027-01-14
  gpt-4.1-nano: 2026-10-23
  gpt-4o: 2027-01-14
  gpt-4o-mini: 2027-01-14
  gpt-5: 2026-12-11
  gpt-5-codex: 2026-07-23
  gpt-5-mini: 2026-12-11
  gpt-5-nano: 2026-12-11
  gpt-5-pro: 2026-12-11
  gpt-5.1: 2027-04-01
  gpt-5.3-codex: 2027-04-01
  gpt-5.4-nano: 2027-04-01
  o1: 2026-10-23
  o3: 2026-12-11
  o3-mini: 2026-10-23
  o4-mini: 2026-10-23
  sora-2: 2026-09-24
  sora-2-pro: 2026-09-24
