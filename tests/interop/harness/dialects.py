"""The five provider dialects, by the names of their folders of recordings."""

API_MODES = {
    "openai-chat": ("chat_completions", "/v1"),
    "openai-responses": ("codex_responses", "/v1"),
    "anthropic": ("anthropic_messages", ""),
    "gemini": ("gemini", "/v1beta"),
    "bedrock": ("bedrock_converse", ""),
}
OWN_DIALECT = {"chat": "openai-chat", "responses": "openai-responses", "messages": "anthropic", "gemini": "gemini"}


def provider(mock, name, dialect, **settings):
    """The config entry for a provider that the mock serves under `name`."""
    api_mode, path = API_MODES[dialect]
    return {"base_url": f"{mock.url}/{name}{path}", "api_mode": api_mode, "api_key": f"key-of-{name}", **settings}


# For each dialect, a model name that Waypost treats as a reasoning model with signed reasoning.
MODELS = {
    "openai-chat": "deepseek-reasoner",
    "openai-responses": "gpt-5",
    "anthropic": "claude-sonnet-4-5",
    "gemini": "gemini-3-pro-preview",
    "bedrock": "us.anthropic.claude-sonnet-4-5-20250929-v1:0",
}
# The field that holds the conversation.
HISTORY = {
    "openai-chat": "messages",
    "openai-responses": "input",
    "anthropic": "messages",
    "gemini": "contents",
    "bedrock": "messages",
}
