id: llamacpp
name: llama.cpp
aliases: [llama.cpp, llama-cpp]
kind: local
api_mode: chat_completions
base_url: http://127.0.0.1:8080/v1
base_url_env: [LLAMACPP_BASE_URL]
key_env: [LLAMACPP_API_KEY]
key_optional: true
# Never selected automatically, because many other programs listen on this port.
auto: never
