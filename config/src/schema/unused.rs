//! Keys that Hermes Agent reads and Waypost's core does not. They are accepted, and their variables need not be set.
//! `waypost check` lists those that no plugin reads either.

/// At the top of the file.
#[rustfmt::skip]
pub(super) const ROOT: &[&str] = &[
    "_config_version", "agent", "always_log_local", "approvals", "bedrock", "bluebubbles", "browser", "channel_prompts",
    "checkpoints", "code_execution", "command_allowlist", "compression", "computer_use", "context",
    "context_file_max_chars", "cron", "curator", "dashboard", "desktop", "dingtalk", "discord", "display", "email",
    "feishu", "file_read_max_chars", "filter_silence_narration", "gateway", "goals", "group_sessions_per_user",
    "honcho", "hooks", "hooks_auto_accept", "human_delay", "image_gen", "kanban", "known_plugin_toolsets", "logging",
    "lsp", "matrix", "mattermost", "max_concurrent_sessions", "max_live_sessions", "max_turns", "mcp",
    "mcp_discovery_timeout", "mcp_servers", "memory", "moa", "model_catalog", "multiplex_profiles", "network",
    "onboarding", "openrouter", "paste_collapse_char_threshold", "paste_collapse_threshold",
    "paste_collapse_threshold_fallback", "personalities", "platform_hints", "platform_toolsets", "platforms", "plugins",
    "prefill_messages_file", "privacy", "profile_routes", "prompt_caching", "qqbot", "quick_commands",
    "require_mention", "reset_triggers", "secrets", "security", "server_actions", "session_reset", "sessions", "signal",
    "skills", "slack", "smart_model_routing", "sms", "streaming", "stt", "stt_echo_transcripts", "telegram", "terminal",
    "thread_sessions_per_user", "timezone", "tool_loop_guardrails", "tool_output", "tools", "toolsets", "tts",
    "unauthorized_dm_behavior", "updates", "vertex", "video_gen", "voice", "web", "wecom", "weixin", "whatsapp",
    "worktree", "x_search", "yuanbao",
];

/// Under `model`.
#[rustfmt::skip]
pub(super) const MODEL: &[&str] = &[
    "entra", "lmstudio_load_mode", "ollama_num_ctx", "openai_runtime", "persist_switch_by_default",
    "service_tier", "stale_timeout_seconds", "timeout_seconds",
];

/// In a provider.
pub(super) const PROVIDER: &[&str] = &["name", "provider", "rateLimitDelay", "rate_limit_delay"];

/// In one of a provider's `models`.
pub(super) const PROVIDER_MODEL: &[&str] = &["name", "stale_timeout_seconds", "timeout_seconds"];

/// In an entry of a fallback chain.
pub(super) const FALLBACK: &[&str] = &["timeout"];

/// Beside the tasks under `auxiliary`.
pub(super) const AUXILIARY: &[&str] = &["free_only", "openrouter_model", "transient_retries"];

/// In an auxiliary task.
pub(super) const TASK: &[&str] = &["download_timeout", "enabled", "language", "max_concurrency"];

/// Under `delegation`.
#[rustfmt::skip]
pub(super) const DELEGATION: &[&str] = &[
    "child_timeout_seconds", "default_toolsets", "inherit_mcp_toolsets", "max_async_children",
    "max_concurrent_children", "max_iterations", "max_spawn_depth", "max_summary_chars", "orchestrator_enabled",
    "reasoning_effort", "subagent_auto_approve",
];
