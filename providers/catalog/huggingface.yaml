id: huggingface
name: Hugging Face
aliases: [hf, hugging-face, huggingface-hub]
kind: aggregator
api_mode: chat_completions
base_url: https://router.huggingface.co/v1
base_url_env: [HUGGINGFACE_BASE_URL, HF_BASE_URL]
key_env: [HF_TOKEN]
key_url: https://huggingface.co/settings/tokens
# Never selected automatically, because the token is often set only to download models.
auto: never
default_model: deepseek-ai/DeepSeek-V4-Pro
quirks:
  stops_on_disconnect: false
models:
  deepseek-ai/DeepSeek-V4-Flash: {context_length: 1048576, max_output_tokens: 384000, supports_vision: false, supports_pdf: false, supports_tools: true, supports_reasoning: true, cost: {input: 0.14, output: 0.28}}
  deepseek-ai/DeepSeek-V4-Pro: {context_length: 1048576, max_output_tokens: 393216, supports_vision: false, supports_pdf: false, supports_tools: true, supports_reasoning: true, cost: {input: 0.435, output: 0.87, cache_read: 0.003625}}
  MiniMaxAI/MiniMax-M3: {context_length: 524288, max_output_tokens: 128000, supports_vision: true, supports_tools: true, supports_reasoning: true, cost: {input: 0.3, output: 1.2}}
  moonshotai/Kimi-K2.6: {context_length: 262144, max_output_tokens: 262144, supports_vision: true, supports_tools: true, supports_reasoning: true, cost: {input: 0.95, output: 4, cache_read: 0.16}}
  Qwen/Qwen3.5-397B-A17B: {context_length: 262144, max_output_tokens: 32768, supports_vision: true, supports_tools: true, supports_reasoning: true, cost: {input: 0.6, output: 3.6}}
  zai-org/GLM-5.2: {context_length: 262144, max_output_tokens: 131072, supports_vision: false, supports_pdf: false, supports_tools: true, supports_reasoning: true, cost: {input: 1.4, output: 4.4}}
