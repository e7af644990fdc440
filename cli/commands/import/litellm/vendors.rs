//! LiteLLM's names for providers.

/// LiteLLM's prefix, Waypost's provider, and the variable from which LiteLLM takes the key, if it needs one.
#[rustfmt::skip]
const CATALOG: [(&str, &str, &str); 34] = [
    ("anthropic", "anthropic", "ANTHROPIC_API_KEY"), ("azure", "azure-openai", "AZURE_API_KEY"),
    ("azure_ai", "azure-foundry", "AZURE_AI_API_KEY"), ("bedrock", "bedrock", ""), ("bedrock_converse", "bedrock", ""),
    ("cerebras", "cerebras", "CEREBRAS_API_KEY"), ("cohere", "cohere", "COHERE_API_KEY"),
    ("cohere_chat", "cohere", "COHERE_API_KEY"), ("dashscope", "alibaba", "DASHSCOPE_API_KEY"),
    ("deepinfra", "deepinfra", "DEEPINFRA_API_KEY"), ("deepseek", "deepseek", "DEEPSEEK_API_KEY"),
    ("fireworks_ai", "fireworks", "FIREWORKS_AI_API_KEY"), ("gemini", "gemini", "GEMINI_API_KEY"),
    ("groq", "groq", "GROQ_API_KEY"), ("hosted_vllm", "vllm", ""), ("huggingface", "huggingface", "HUGGINGFACE_API_KEY"),
    ("jina_ai", "jina", "JINA_AI_API_KEY"), ("llamafile", "llamacpp", ""), ("lm_studio", "lmstudio", ""),
    ("mistral", "mistral", "MISTRAL_API_KEY"), ("moonshot", "kimi-coding", "MOONSHOT_API_KEY"),
    ("novita", "novita", "NOVITA_API_KEY"), ("nvidia_nim", "nvidia", "NVIDIA_NIM_API_KEY"), ("ollama", "ollama", ""),
    ("ollama_chat", "ollama", ""), ("openai", "openai", "OPENAI_API_KEY"), ("openrouter", "openrouter", "OPENROUTER_API_KEY"),
    ("perplexity", "perplexity", "PERPLEXITYAI_API_KEY"), ("sambanova", "sambanova", "SAMBANOVA_API_KEY"),
    ("together_ai", "together", "TOGETHERAI_API_KEY"), ("vertex_ai", "vertex", ""), ("vertex_ai_beta", "vertex", ""),
    ("xai", "xai", "XAI_API_KEY"), ("zai", "zai", "ZAI_API_KEY"),
];

/// Services that speak OpenAI chat and are not in the catalog: the prefix, the URL and the key's variable. One with no
/// URL needs an `api_base`.
#[rustfmt::skip]
const COMPATIBLE: [(&str, &str, &str); 12] = [
    ("ai21", "https://api.ai21.com/studio/v1", "AI21_API_KEY"), ("ai21_chat", "https://api.ai21.com/studio/v1", "AI21_API_KEY"),
    ("codestral", "https://codestral.mistral.ai/v1", "CODESTRAL_API_KEY"),
    ("github", "https://models.inference.ai.azure.com", "GITHUB_API_KEY"),
    ("minimax", "https://api.minimax.io/v1", "MINIMAX_API_KEY"),
    ("nebius", "https://api.studio.nebius.ai/v1", "NEBIUS_API_KEY"),
    ("vercel_ai_gateway", "https://ai-gateway.vercel.sh/v1", "VERCEL_AI_GATEWAY_API_KEY"),
    ("volcengine", "https://ark.cn-beijing.volces.com/api/v3", "VOLCENGINE_API_KEY"),
    ("custom_openai", "", ""), ("litellm_proxy", "", ""), ("openai_like", "", ""), ("text-completion-openai", "", ""),
];

/// How a model's name starts, and the prefix that LiteLLM assumes for it when it has none.
#[rustfmt::skip]
const BARE: [(&str, &str); 15] = [
    ("gpt-", "openai"), ("chatgpt-", "openai"), ("o1", "openai"), ("o3", "openai"), ("o4", "openai"), ("ft:", "openai"),
    ("text-embedding-", "openai"), ("dall-e", "openai"), ("whisper-", "openai"), ("tts-", "openai"),
    ("omni-moderation", "openai"), ("claude-", "anthropic"), ("gemini-", "vertex_ai"), ("command-", "cohere"),
    ("anthropic.", "bedrock"),
];

pub(super) struct Vendor {
    /// The name of Waypost's provider.
    pub(super) provider: &'static str,
    /// Set for one that is not in the catalog.
    pub(super) url: Option<&'static str>,
    pub(super) key_variable: Option<&'static str>,
}

pub(super) fn by_prefix(prefix: &str) -> Option<Vendor> {
    let find = |table: &[(&'static str, &'static str, &'static str)]| table.iter().find(|row| row.0 == prefix).copied();
    let (provider, url, key) = match find(&CATALOG) {
        Some((_, provider, key)) => (provider, None, key),
        None => find(&COMPATIBLE).map(|(name, url, key)| (name, Some(url), key))?,
    };
    Some(Vendor { provider, url, key_variable: Some(key).filter(|key| !key.is_empty()) })
}

/// The prefix and the provider's own name for the model. `stated` is `custom_llm_provider`.
pub(super) fn split<'a>(model: &'a str, stated: Option<&'a str>) -> Option<(&'a str, &'a str)> {
    match (model.split_once('/'), stated) {
        (Some((prefix, rest)), _) if stated.is_none_or(|stated| stated == prefix) => Some((prefix, rest)),
        (_, Some(stated)) => Some((stated, model)),
        _ => BARE.iter().find(|(start, _)| model.starts_with(start)).map(|(_, prefix)| (*prefix, model)),
    }
}
