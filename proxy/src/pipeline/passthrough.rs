//! Keeps a caller's own token to one provider: the first in the request's chain that has `auth_mode: passthrough`.
//!
//! A token does not say whom it is for, so a second such provider might be sent another vendor's token.

use std::sync::{Arc, OnceLock};

use http::HeaderMap;
use waypost_auth::CallerToken;
use waypost_routing::Plan;

use super::context::RequestContext;

/// Shared by a request and its side calls.
pub(crate) struct Passthrough {
    pub(super) token: Arc<CallerToken>,
    /// Set by the request's first plan, and `None` if that has no such provider.
    provider: OnceLock<Option<u64>>,
}

impl Passthrough {
    pub(super) fn read(context: &RequestContext, headers: &HeaderMap) -> Option<Arc<Self>> {
        let RequestContext { gateway, runtime, .. } = Some(context).filter(|it| it.runtime.snapshot.has_passthrough)?;
        let token = runtime.keys.caller_token(gateway.cluster.issued.load().as_deref(), headers)?;
        Some(Arc::new(Self { token: Arc::new(token), provider: OnceLock::new() }))
    }
}

pub(super) fn exclude_others(context: &RequestContext, plan: &mut Plan) {
    let first = || plan.targets.iter().find(|target| target.is_passthrough()).map(|target| target.provider.stable_id());
    let chosen = context.options.passthrough.as_ref().map(|it| *it.provider.get_or_init(first));
    for target in plan.targets.iter_mut().filter(|target| target.is_passthrough()) {
        match chosen {
            Some(provider) if provider == Some(target.provider.stable_id()) => {}
            Some(_) => target.exclude("the caller's token goes only to the first passthrough provider of a request"),
            None => target.exclude(
                "it needs the caller's own token; send that as the API key, and Waypost's key as `x-waypost-key`",
            ),
        }
    }
}
