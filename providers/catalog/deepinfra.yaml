id: deepinfra
name: DeepInfra
aliases: [deep-infra, deepinfra-ai]
kind: aggregator
api_mode: chat_completions
base_url: https://api.deepinfra.com/v1/openai
base_url_env: [DEEPINFRA_BASE_URL]
key_env: [DEEPINFRA_API_KEY]
key_url: https://deepinfra.com/dash/api_keys
default_model: deepseek-ai/DeepSeek-V4-Flash
quirks:
  stops_on_disconnect: true
models:
  deepseek-ai/DeepSeek-V4-Flash: {context_length: 1048576, supports_tools: true, supports_reasoning: true, cost: {input: 0.09, output: 0.18, cache_read: 0.018}}
  meta-llama/Llama-3.3-70B-Instruct-Turbo: {context_length: 131072, supports_tools: true, cost: {input: 0.1, output: 0.32}}
  openai/gpt-oss-120b: {context_length: 131072, supports_tools: true, cost: {input: 0.037, output: 0.17}}
