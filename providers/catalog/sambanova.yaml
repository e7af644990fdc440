id: sambanova
name: SambaNova
kind: aggregator
api_mode: chat_completions
base_url: https://api.sambanova.ai/v1
base_url_env: [SAMBANOVA_BASE_URL]
key_env: [SAMBANOVA_API_KEY]
key_url: https://cloud.sambanova.ai/apis
default_model: gpt-oss-120b
quirks:
  stops_on_disconnect: false
models:
  DeepSeek-V3.1: {context_length: 131072, supports_tools: true, supports_reasoning: true, cost: {input: 3, output: 4.5}}
  gpt-oss-120b: {context_length: 131072, supports_tools: true, supports_reasoning: true, cost: {input: 0.22, output: 0.59}}
  Meta-Llama-3.3-70B-Instruct: {context_length: 131072, supports_tools: true, cost: {input: 0.6, output: 1.2}}
  MiniMax-M2.7: {context_length: 196608, max_output_tokens: 131072, supports_tools: true, supports_reasoning: true, cost: {input: 0.6, output: 2.4}}
