id: perplexity
name: Perplexity
kind: vendor
api_mode: chat_completions
base_url: https://api.perplexity.ai
base_url_env: [PERPLEXITY_BASE_URL]
key_env: [PERPLEXITY_API_KEY]
key_url: https://www.perplexity.ai/settings/api
unlisted: true
default_model: sonar-pro
own_models: [sonar, "sonar-*", "!*:*", "!*/*"]
quirks:
  stops_on_disconnect: false
models:
  sonar: {context_length: 128000, cost: {input: 1, output: 1}}
  sonar-pro: {context_length: 200000, max_output_tokens: 8000, cost: {input: 3, output: 15}}
  sonar-reasoning-pro: {context_length: 128000, supports_reasoning: true, cost: {input: 2, output: 8}}
