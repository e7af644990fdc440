id: vllm
name: vLLM
kind: local
api_mode: chat_completions
base_url: http://127.0.0.1:8000/v1
base_url_env: [VLLM_BASE_URL]
key_env: [VLLM_API_KEY]
key_optional: true
# Never selected automatically, because many other programs listen on this port.
auto: never
quirks:
  stops_on_disconnect: true
