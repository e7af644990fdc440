id: claude-cli
name: Claude Code CLI
aliases: [claude_cli]
api_mode: anthropic_messages
base_url: claude-cli://local
# Never selected automatically, because the user logged in to the CLI for other work.
key_optional: true
auto: never
unlisted: true
default_model: sonnet
quirks:
  stream_only: true
  no_token_count: true
  drop_fields: [max_tokens, temperature, top_p, top_k, stop_sequences, thinking]
