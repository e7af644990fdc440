id: fireworks
name: Fireworks AI
aliases: [fireworks-ai, fw]
kind: aggregator
api_mode: chat_completions
base_url: https://api.fireworks.ai/inference/v1
base_url_env: [FIREWORKS_BASE_URL]
key_env: [FIREWORKS_API_KEY]
key_url: https://app.fireworks.ai/settings/users/api-keys
default_model: accounts/fireworks/models/glm-5p3
models_dev_id: fireworks-ai
quirks:
  stops_on_disconnect: true
models:
  accounts/fireworks/models/deepseek-v4-flash: {context_length: 1048576, max_output_tokens: 384000, supports_vision: false, supports_pdf: false, supports_tools: true, supports_reasoning: true, cost: {input: 0.14, output: 0.28, cache_read: 0.028}}
  accounts/fireworks/models/deepseek-v4-pro: {context_length: 1048576, max_output_tokens: 384000, supports_vision: false, supports_pdf: false, supports_tools: true, supports_reasoning: true, cost: {input: 1.2, output: 1.2, cache_read: 0.6}}
  accounts/fireworks/models/deepseek-v4p1-flash: {context_length: 1048576, max_output_tokens: 393216, supports_vision: true, supports_tools: true, supports_reasoning: true, cost: {input: 0.3, output: 1.2, cache_read: 0.006}}
  accounts/fireworks/models/glm-5p2: {context_length: 1048576, max_output_tokens: 131072, supports_vision: false, supports_pdf: false, supports_tools: true, supports_reasoning: true, cost: {input: 1.4, output: 4.4, cache_read: 0.14}}
  accounts/fireworks/models/glm-5p3: {context_length: 1048576, max_output_tokens: 128000, supports_tools: true, supports_reasoning: true, cost: {input: 1.4, output: 4.4, cache_read: 0.26}}
  accounts/fireworks/models/gpt-oss-120b: {context_length: 131072, max_output_tokens: 32768, supports_vision: false, supports_pdf: false, supports_tools: true, supports_reasoning: true, cost: {input: 0.15, output: 0.6, cache_read: 0.015}}
  accounts/fireworks/models/kimi-k2p6: {context_length: 262144, max_output_tokens: 262000, supports_vision: true, supports_tools: true, supports_reasoning: true, cost: {input: 0.95, output: 4, cache_read: 0.16}}
  accounts/fireworks/models/kimi-k3: {context_length: 1048576, max_output_tokens: 131072, supports_vision: true, supports_tools: true, supports_reasoning: true, cost: {input: 3, output: 15, cache_read: 0.3}}
  accounts/fireworks/models/minimax-m3: {context_length: 512000, max_output_tokens: 512000, supports_vision: true, supports_pdf: false, supports_tools: true, supports_reasoning: true, cost: {input: 0.3, output: 1.2, cache_read: 0.06}}
retirements:
  accounts/fireworks/models/deepseek-v4-flash: 2026-08-14
  accounts/fireworks/models/deepseek-v4-pro: 2026-08-27
  accounts/fireworks/models/glm-5p2: 2026-09-25
  accounts/fireworks/models/gpt-oss-120b: 2026-11-07
  accounts/fireworks/models/kimi-k2p6: 2026-09-25
