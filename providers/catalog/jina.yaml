id: jina
name: Jina AI
aliases: [jina_ai]
kind: vendor
api_mode: chat_completions
base_url: https://api.jina.ai/v1
base_url_env: [JINA_BASE_URL]
key_env: [JINA_API_KEY, JINA_AI_API_KEY]
key_url: https://jina.ai/api-dashboard/key-manager
# Never selected automatically, because it serves embeddings and reranking, and no chat.
auto: never
unlisted: true
default_model: jina-reranker-v3
own_models: ["jina-*", "!*:*", "!*/*"]
models:
  jina-embeddings-v3: {}
  jina-embeddings-v4: {}
  jina-reranker-m0: {}
  jina-reranker-v2-base-multilingual: {}
  jina-reranker-v3: {}
