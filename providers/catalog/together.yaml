id: together
name: Together AI
kind: aggregator
api_mode: chat_completions
base_url: https://api.together.xyz/v1
base_url_env: [TOGETHER_BASE_URL]
key_env: [TOGETHER_API_KEY]
key_url: https://api.together.ai/settings/api-keys
default_model: zai-org/GLM-5.3
models_dev_id: togetherai
quirks:
  stops_on_disconnect: true
models:
  deepseek-ai/DeepSeek-V4-Pro: {context_length: 512000, max_output_tokens: 384000, supports_vision: false, supports_pdf: false, supports_tools: true, supports_reasoning: true, cost: {input: 1.74, output: 3.48, cache_read: 0.2}}
  deepseek-ai/DeepSeek-V4.1-Flash: {context_length: 1000000, max_output_tokens: 1048576, supports_tools: true, cost: {input: 0.3, output: 1.2, cache_read: 0.006}}
  meta-llama/Llama-3.3-70B-Instruct-Turbo: {context_length: 131072, max_output_tokens: 131072, supports_vision: false, supports_pdf: false, supports_tools: true, supports_reasoning: false, cost: {input: 1.04, output: 1.04}}
  MiniMaxAI/MiniMax-M3: {context_length: 524288, max_output_tokens: 250000, supports_vision: true, supports_tools: true, supports_reasoning: true, cost: {input: 0.3, output: 1.2, cache_read: 0.06}}
  moonshotai/Kimi-K2.6: {context_length: 262144, max_output_tokens: 131000, supports_vision: true, supports_tools: true, supports_reasoning: true, cost: {input: 1.2, output: 4.5, cache_read: 0.2}}
  moonshotai/Kimi-K3: {context_length: 1048576, supports_vision: true, supports_tools: true, supports_reasoning: true, cost: {input: 3, output: 15, cache_read: 0.3}}
  openai/gpt-oss-120b: {context_length: 131072, max_output_tokens: 131072, supports_vision: false, supports_pdf: false, supports_tools: true, supports_reasoning: true, cost: {input: 0.15, output: 0.6}}
  zai-org/GLM-5.2: {context_length: 1048575, max_output_tokens: 164000, supports_vision: false, supports_pdf: false, supports_tools: true, supports_reasoning: true, cost: {input: 1.4, output: 4.4, cache_read: 0.26}}
  zai-org/GLM-5.3: {context_length: 1048575, max_output_tokens: 128000, supports_tools: true, supports_reasoning: true, cost: {input: 1.26, output: 3.96, cache_read: 0.234}}
retirements:
  meta-llama/Llama-3.3-70B-Instruct-Turbo: 2026-10-22
  MiniMaxAI/MiniMax-M3: 2026-11-07
  moonshotai/Kimi-K2.6: 2026-08-19
  openai/gpt-oss-120b: 2026-12-09
