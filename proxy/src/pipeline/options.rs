use std::{sync::Arc, time::Duration};

use http::{HeaderMap, StatusCode};
use waypost_providers::ApiError;
use waypost_registry::{CONVERSATION, Caller, Origin};
use waypost_routing::Plan;

const MAX_SESSION_BYTES: usize = 256;

/// What a caller asks for beyond the body.
#[derive(Clone, Default)]
pub(crate) struct RequestOptions {
    pub(crate) provider: Option<Arc<str>>,
    pub(crate) task: Option<Arc<str>>,
    pub(crate) surface: Option<Arc<str>>,
    pub(crate) session: Option<Arc<str>>,
    /// The registry tools to run, by name or pattern.
    pub(crate) tools: Option<Arc<str>>,
    pub(crate) no_fallback: bool,
    /// Whether a cached answer won't do, and whether this one must not be kept either.
    pub(crate) no_cache: bool,
    pub(crate) no_store: bool,
    /// The operator's config chose this call, for a request that was let in. The key pays, and only its budget applies.
    pub(crate) is_side_call: bool,
    /// The plugin that makes this call, and why. The plugin's grants choose its models.
    pub(crate) plugin: Option<Arc<str>>,
    pub(crate) purpose: String,
    /// An `llm_request` hook makes this call, so it fires no hooks.
    pub(crate) in_request_hook: bool,
    /// For each attempt.
    pub(crate) timeout: Option<Duration>,
    /// A `traceparent`.
    pub(crate) trace: Option<Arc<str>>,
    /// The proxies that the request has passed through, as `Via` headers, and perhaps its conversation.
    pub(crate) hops: HeaderMap,
}

impl RequestOptions {
    pub(crate) fn read(headers: &HeaderMap) -> Result<Self, ApiError> {
        let mut options = Self::default();
        for (name, value) in headers.iter().filter(|(_, value)| !value.is_empty()) {
            let invalid =
                |what| ApiError::new(StatusCode::BAD_REQUEST, "invalid_header", format!("{name} must be {what}."));
            let text = || value.to_str().map_err(|_| invalid("ASCII text"));
            let is_any =
                |words: &[&str]| words.iter().any(|word| value.as_bytes().eq_ignore_ascii_case(word.as_bytes()));
            let session = || text().ok().filter(|id| id.len() <= MAX_SESSION_BYTES).map(Arc::from);
            match name.as_str() {
                "x-waypost-provider" if !is_any(&["auto"]) => options.provider = Some(text()?.into()),
                "x-waypost-task" => options.task = Some(text()?.into()),
                "x-waypost-tools" => options.tools = Some(text()?.into()),
                "x-waypost-fallback" if is_any(&["off", "false", "no", "0"]) => options.no_fallback = true,
                "x-waypost-fallback" if !is_any(&["on", "true", "yes", "1"]) => return Err(invalid("`off` or `on`")),
                "x-waypost-surface" if value.len() > 32 || !value.as_bytes().iter().all(u8::is_ascii_graphic) => {
                    return Err(invalid("one word of at most 32 characters"));
                }
                "x-waypost-surface" => options.surface = Some(text()?.to_ascii_lowercase().into()),
                "x-waypost-session" => {
                    options.session = Some(session().ok_or_else(|| invalid("up to 256 ASCII characters"))?)
                }
                // Agents send these unasked.
                "x-claude-code-session-id" | "session-id" | "session_id" | "x-session-id" => {
                    options.session = options.session.or_else(session);
                }
                "cache-control" => {
                    options.no_cache |= text().is_ok_and(|rules| rules.contains("no-cache"));
                    options.no_store |= text().is_ok_and(|rules| rules.contains("no-store"));
                }
                "traceparent" => options.trace = text().ok().map(Arc::from),
                "via" => _ = options.hops.append(name, value.clone()),
                _ => {}
            }
        }
        Ok(options)
    }

    pub(crate) fn of(origin: &Origin) -> Self {
        let Origin { session, surface, plugin, in_request_hook, trace, is_side_call, .. } = origin.clone();
        Self { session, surface, plugin, in_request_hook, trace, is_side_call, ..Self::default() }
    }

    pub(crate) fn origin(&self, caller: &Caller) -> Origin {
        let (session, surface, plugin) = (self.session.clone(), self.surface.clone(), self.plugin.clone());
        let (trace, in_request_hook, is_side_call) = (self.trace.clone(), self.in_request_hook, self.is_side_call);
        Origin { caller: caller.clone(), session, surface, plugin, in_request_hook, trace, is_side_call, depth: 0 }
    }

    /// For a target that remembers the session. A side task is no turn of it, and no cached answer can stand for one.
    pub(crate) fn name_conversation(&mut self, caller: &Caller, plan: &Plan) {
        let is_kept =
            || plan.targets.iter().any(|target| target.client().is_ok_and(|client| client.keeps_conversations()));
        let session = self.session.as_ref().filter(|_| self.is_callers_own() && plan.task.is_none() && is_kept());
        if let Some(name) = session.and_then(|session| format!("{} {session}", caller.owner()).try_into().ok()) {
            self.hops.insert(CONVERSATION, name);
            self.no_store = true;
        }
    }

    pub(crate) fn is_callers_own(&self) -> bool {
        !self.is_side_call && self.plugin.is_none()
    }
}
