id: openai-codex
name: OpenAI Codex (ChatGPT plan)
aliases: [codex, openai_codex]
kind: vendor
api_mode: codex_responses
base_url: https://chatgpt.com/backend-api/codex
base_url_env: [OPENAI_CODEX_BASE_URL, HERMES_CODEX_BASE_URL]
cli_login: {command: codex login, folder: .codex, folder_env: CODEX_HOME, file: auth.json, token: [tokens, access_token]}
oauth:
  authorize_url: https://auth.openai.com/oauth/authorize
  token_url: https://auth.openai.com/oauth/token
  scope: openid profile email offline_access
claim_headers:
  ChatGPT-Account-ID: ["https://api.openai.com/auth", chatgpt_account_id]
headers: {originator: waypost}
auto: never
unlisted: true
default_model: gpt-6.2-sol
quirks:
  stream_only: true
  stateless: true
  requires_instructions: true
  drop_fields: [max_output_tokens, temperature, top_p]
# A subscription has no per-token price, and its limits differ from the API's.
models:
  gpt-5.3-codex: {supports_vision: true, supports_tools: true, supports_reasoning: true}
  gpt-5.4: {supports_vision: true, supports_tools: true, supports_reasoning: true}
  gpt-5.4-mini: {supports_vision: true, supports_tools: true, supports_reasoning: true}
  gpt-5.5: {supports_vision: true, supports_tools: true, supports_reasoning: true}
  gpt-5.6-luna: {supports_vision: true, supports_tools: true, supports_reasoning: true}
  gpt-5.6-sol: {supports_vision: true, supports_tools: true, supports_reasoning: true}
  gpt-5.6-terra: {supports_vision: true, supports_tools: true, supports_reasoning: true}
  gpt-6-astra: {supports_vision: true, supports_tools: true, supports_reasoning: true}
  gpt-6-luna: {supports_vision: true, supports_tools: true, supports_reasoning: true}
  gpt-6-sol: {supports_vision: true, supports_tools: true, supports_reasoning: true}
  gpt-6.1-sol: {supports_vision: true, supports_tools: true, supports_reasoning: true}
  gpt-6.1-terra: {supports_vision: true, supports_tools: true, supports_reasoning: true}
  gpt-6.2-astra: {supports_vision: true, supports_tools: true, supports_reasoning: true}
  gpt-6.2-sol: {supports_vision: true, supports_tools: true, supports_reasoning: true}
  gpt-6.3-astra: {supports_vision: true, supports_tools: true, supports_reasoning: true}
retirements:
  gpt-5.4: 2026-08-31
  gpt-5.5: 2026-10-14
  gpt-5.6-sol: 2026-12-23
  gpt-5.6-terra: 2026-12-23
