//! Fetches and caches each provider's list of models.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::Method;
use moka::{Expiry, future::Cache};
use waypost_providers::{Failure, FailureKind, ListedModel, ProviderKind};

use crate::plan::provider::Provider;
use crate::upstream::client::{UpstreamClient, read_up_to};

const TIMEOUT: Duration = Duration::from_secs(4);
const MAX_BYTES: usize = 16 << 20;
const MAX_PROVIDERS: u64 = 1024;

const KEEP_HOSTED: Duration = Duration::from_secs(600);
/// Short, because people load local models while they work, and may start their model server after Waypost.
const KEEP_LOCAL: Duration = Duration::from_secs(10);
const KEEP_HOSTED_FAILURE: Duration = Duration::from_secs(30);
const KEEP_LOCAL_FAILURE: Duration = Duration::from_secs(1);

pub type Listing = Result<Arc<[ListedModel]>, Failure>;

/// Callers that want the same listing at once share one call.
pub(crate) struct Listings(Cache<Arc<str>, CachedListing>);

#[derive(Clone)]
struct CachedListing {
    listing: Listing,
    lifetime: Duration,
}

struct ByLifetime;

impl Expiry<Arc<str>, CachedListing> for ByLifetime {
    #[expect(clippy::disallowed_types, reason = "moka's signature")]
    fn expire_after_create(&self, _: &Arc<str>, kept: &CachedListing, _: std::time::Instant) -> Option<Duration> {
        Some(kept.lifetime)
    }
}

impl Listings {
    pub(crate) fn new() -> Self {
        Self(Cache::builder().max_capacity(MAX_PROVIDERS).expire_after(ByLifetime).build())
    }

    pub(crate) async fn get(&self, provider: &Provider) -> Listing {
        let client = provider.client.as_ref().map_err(Failure::clone)?;
        if !provider.lists_models() || client.is_passthrough() {
            return Ok(Arc::default());
        }
        let load = async {
            let silent = |_| Err(Failure::new(FailureKind::Timeout, format!("no list of models within {TIMEOUT:?}")));
            let listing = tokio::time::timeout(TIMEOUT, fetch(client)).await.unwrap_or_else(silent);
            let lifetime = match (provider.spec.kind, listing.is_ok()) {
                (ProviderKind::Local | ProviderKind::Custom, true) => KEEP_LOCAL,
                (ProviderKind::Local | ProviderKind::Custom, false) => KEEP_LOCAL_FAILURE,
                (_, true) => KEEP_HOSTED,
                (_, false) => KEEP_HOSTED_FAILURE,
            };
            CachedListing { listing, lifetime }
        };
        self.0.get_with_by_ref(&client.scope, load).await.listing
    }
}

async fn fetch(client: &UpstreamClient) -> Listing {
    let endpoint = &client.main_endpoint;
    let (Some((path, headers)), Some(credential)) = (endpoint.dialect.models_request(), client.credentials.first())
    else {
        return Ok(Arc::default());
    };
    let (mut reply, _) = client.send(endpoint, credential, (Method::GET, path), headers, Bytes::new(), None).await?;
    let unreadable = |why: String| Failure::transient(format!("its list of models {why}"));
    if !reply.status.is_success() {
        return Err(unreadable(format!("answered {}", reply.status)));
    }
    let mut body = Vec::new();
    read_up_to(&mut reply, MAX_BYTES, &mut body).await;
    endpoint.dialect.read_models(&body).map(Arc::from).ok_or_else(|| unreadable("is unreadable".to_owned()))
}
