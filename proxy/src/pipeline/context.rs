//! Who makes a request, with which options, and under which config.

use std::{sync::Arc, time::Duration};

use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use waypost_auth::UserId;
use waypost_providers::{ApiError, ids::stable_hash};
use waypost_registry::{Attribution, Caller, Key, Origin, store::unix_millis};
use waypost_routing::MemoryShare;

use super::{attribution, passthrough::Passthrough};
use crate::gateway::{Gateway, runtime::Runtime};

pub(crate) const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
const MAX_REQUEST_ID_BYTES: usize = 128;
const MAX_SESSION_BYTES: usize = 256;

/// Every endpoint and stage gets this. There is no default, so no code path can run without a caller.
#[derive(Clone)]
pub(crate) struct RequestContext {
    pub(crate) gateway: Arc<Gateway>,
    /// The config at the time that the request arrived. A reload does not change it.
    pub(crate) runtime: Arc<Runtime>,
    pub(crate) caller: Caller,
    pub(crate) id: HeaderValue,
    pub(crate) options: RequestOptions,
}

/// What a request asks for outside its body. Options come from its headers, or from the plugin that makes it.
#[derive(Clone, Default)]
pub(crate) struct RequestOptions {
    pub(crate) provider: Option<Arc<str>>,
    pub(crate) task: Option<Arc<str>>,
    pub(crate) surface: Option<Arc<str>>,
    pub(crate) session: Option<Arc<str>>,
    pub(crate) attribution: Attribution,
    /// The registry tools to run, by name or pattern.
    pub(crate) tools: Option<Arc<str>>,
    pub(crate) no_fallback: bool,
    /// Don't answer from the response cache.
    pub(crate) no_cache: bool,
    /// Neither read nor write the response cache.
    pub(crate) no_store: bool,
    /// Waypost makes this call to serve another request, such as to describe an image. The key's budget pays for it,
    /// but the key's rates and model list don't apply.
    pub(crate) is_side_call: bool,
    /// The operator chose this call's model for a task, so the key's model list doesn't apply. Its rates do.
    pub(crate) has_operators_model: bool,
    pub(crate) passthrough: Option<Arc<Passthrough>>,
    /// The plugin that makes this call. Its own grants decide which models it may use.
    pub(crate) plugin: Option<Arc<str>>,
    /// The plugin's reason for the call, for the ledger.
    pub(crate) purpose: String,
    /// An `llm_request` hook makes this call, so it must not fire hooks again.
    pub(crate) in_request_hook: bool,
    /// The timeout of each attempt.
    pub(crate) timeout: Option<Duration>,
    /// A `traceparent` header.
    pub(crate) trace: Option<Arc<str>>,
    /// The `Via` headers of the proxies that the request has passed through.
    pub(crate) via: Vec<HeaderValue>,
}

impl RequestContext {
    /// The part of the context that is passed to plugins.
    pub(crate) fn origin(&self) -> Origin {
        let RequestOptions { session, surface, plugin, in_request_hook, trace, is_side_call, .. } = &self.options;
        Origin {
            caller: self.caller.clone(),
            session: session.clone(),
            surface: surface.clone(),
            plugin: plugin.clone(),
            in_request_hook: *in_request_hook,
            trace: trace.clone(),
            is_side_call: *is_side_call,
            attribution: self.options.attribution.clone(),
            depth: 0,
        }
    }

    /// The end user. A person who signed on can't name another.
    pub(crate) fn user(&self) -> Option<&Arc<str>> {
        self.caller.person().map(|person| &person.user).or(self.options.attribution.user.as_ref())
    }

    /// The end user, if a budget may apply to them.
    pub(crate) fn budgeted_user(&self) -> Option<UserId> {
        self.user().filter(|_| self.caller.key().is_some_and(Key::has_budget)).map(|user| UserId::of(user))
    }

    /// The caller's share of the memory budget.
    pub(crate) fn memory(&self) -> MemoryShare {
        let (budget, capacity) = (self.gateway.memory.clone(), self.runtime.settings.server.max_buffered_bytes);
        MemoryShare { budget, capacity, key: self.caller.key().map(|_| stable_hash(&[self.caller.owner()])) }
    }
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
                "x-waypost-user" => {
                    let user = attribution::user(value.as_bytes());
                    options.attribution.user = Some(user.ok_or_else(|| invalid(attribution::USER_RULE))?);
                }
                "x-waypost-tags" => {
                    let tags = attribution::tags(value.as_bytes(), options.attribution.tags.as_deref());
                    options.attribution.tags = Some(tags.ok_or_else(|| invalid(attribution::TAGS_RULE))?);
                }
                // Coding agents send these by default.
                "x-claude-code-session-id" | "session-id" | "session_id" | "x-session-id" => {
                    options.session = options.session.or_else(session);
                }
                "cache-control" => {
                    options.no_cache |= text().is_ok_and(|rules| rules.contains("no-cache"));
                    options.no_store |= text().is_ok_and(|rules| rules.contains("no-store"));
                }
                "traceparent" => options.trace = text().ok().map(Arc::from),
                "via" => options.via.push(value.clone()),
                _ => {}
            }
        }
        Ok(options)
    }

    pub(crate) fn of(origin: &Origin) -> Self {
        let Origin { session, surface, plugin, in_request_hook, trace, is_side_call, attribution, .. } = origin.clone();
        Self { session, surface, plugin, in_request_hook, trace, is_side_call, attribution, ..Self::default() }
    }

    /// Whether the caller made this request, and not Waypost or a plugin on the caller's behalf.
    pub(super) fn is_callers_own(&self) -> bool {
        !self.is_side_call && self.plugin.is_none()
    }
}

/// Keeps the caller's own id if it is safe to put in a log line, and otherwise makes a new one.
pub(crate) fn request_id(headers: &HeaderMap) -> HeaderValue {
    let is_safe = |id: &&HeaderValue| {
        (1..=MAX_REQUEST_ID_BYTES).contains(&id.len()) && id.as_bytes().iter().all(u8::is_ascii_graphic)
    };
    headers.get(REQUEST_ID).filter(is_safe).cloned().unwrap_or_else(|| {
        // The time comes first, so that the ledger's index of ids is appended to, which is several times cheaper.
        let id = format!("req_{:012x}{:08x}{:04x}", unix_millis(), fastrand::u32(..), fastrand::u16(..));
        id.try_into().unwrap_or(HeaderValue::from_static("req"))
    })
}
