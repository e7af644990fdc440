id: minimax-cn
name: MiniMax (China)
aliases: [minimax-china, minimax_cn]
kind: vendor
api_mode: anthropic_messages
base_url: https://api.minimaxi.com/anthropic
base_url_env: [MINIMAX_CN_BASE_URL]
key_env: [MINIMAX_CN_API_KEY]
key_url: https://platform.minimaxi.com
key_header: authorization
default_model: MiniMax-M3
own_models: ["MiniMax-*", "!*:*", "!*/*"]
quirks:
  stops_on_disconnect: false
models:
  MiniMax-M2.5: {context_length: 204800, max_output_tokens: 131072, supports_vision: false, supports_pdf: false, supports_tools: true, supports_reasoning: true}
  MiniMax-M2.7: {context_length: 204800, max_output_tokens: 131072, supports_vision: false, supports_pdf: false, supports_tools: true, supports_reasoning: true}
  MiniMax-M2.7-highspeed: {context_length: 204800, max_output_tokens: 131072, supports_vision: false, supports_pdf: false, supports_tools: true, supports_reasoning: true}
  MiniMax-M3: {context_length: 1000000, max_output_tokens: 128000, supports_vision: true, supports_tools: true, supports_reasoning: true}
