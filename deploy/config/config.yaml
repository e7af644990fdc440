# Edits take effect within a second. Until a model is set, Waypost picks one from the provider keys in deploy/.env.
# model: {provider: anthropic, default: claude-sonnet-4-5}
# fallback_providers:
#   - {provider: openrouter, model: deepseek/deepseek-chat}
routing: {retries: 1}
