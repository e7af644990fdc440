//! The validated settings that the rest of Waypost reads, with each key's aliases merged into one field.

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use indexmap::IndexMap;
use ipnet::IpNet;
use secrecy::SecretString;
use serde::{Deserialize, Serialize};

use crate::{CapacityLimits, DataPolicy, Grant, OidcSettings, Share, Strategy, TeamSettings};

pub type JsonObject = serde_json::Map<String, serde_json::Value>;

#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// The main model.
    pub model: TargetSettings,
    /// By lower-case name, `custom_providers` included.
    pub providers: IndexMap<String, ProviderSettings>,
    /// `fallback_providers`, then `fallback_model`.
    pub fallback_providers: Vec<TargetSettings>,
    pub routes: IndexMap<String, RouteSettings>,
    pub model_aliases: IndexMap<String, Alias>,
    pub auxiliary: IndexMap<String, TaskSettings>,
    pub delegation: TaskSettings,
    /// The operator's provider preferences, in the form of a request's `provider` object.
    pub provider_routing: JsonObject,
    pub routing: RoutingSettings,
    pub server: ServerSettings,
    pub keys: IndexMap<String, KeySettings>,
    pub teams: IndexMap<String, TeamSettings>,
    /// By lower-case provider name, with the location of each entry.
    pub credential_pool_strategies: IndexMap<String, (Place, PoolStrategy)>,
    pub store: StoreSettings,
    pub ledger: LedgerSettings,
    pub cache: CacheSettings,
    pub stored_responses: StoredResponsesSettings,
}

impl Settings {
    /// Whether a route or an alias has this name.
    pub fn is_route_or_alias(&self, name: &str) -> bool {
        self.routes.contains_key(name) || self.model_aliases.contains_key(name)
    }
}

/// Where a setting was written, such as `config.yaml:12`, for messages about it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Place(pub String);

/// A provider and a model, either of which may be left for resolution to fill in.
#[derive(Clone, Debug, Default)]
pub struct TargetSettings {
    pub place: Place,
    /// In lower case. `auto`, `main` and blank are `None`.
    pub provider: Option<String>,
    /// `auto`, `default` and blank are `None`.
    pub model: Option<String>,
    pub endpoint: Endpoint,
    pub info: ModelInfo,
    /// Only a route's targets have one.
    pub share: Option<Share>,
    pub limits: CapacityLimits,
    /// In a route, another route whose targets stand in this entry's place.
    pub route: Option<String>,
}

#[derive(Clone, Debug)]
pub struct RouteSettings {
    pub targets: Vec<TargetSettings>,
    pub options: RouteOptions,
}

/// A route's own settings, which apply to its requests only.
#[derive(Clone, Debug, Default)]
pub struct RouteOptions {
    /// `None` for a plan that is not a route.
    pub name: Option<std::sync::Arc<str>>,
    pub strategy: Strategy,
    /// Whether an unusually late call is raced by a second one.
    pub hedge: bool,
    /// Overrides `routing.resume`.
    pub resume: Option<bool>,
    /// Whether a content-policy refusal fails over to the next target.
    pub content_policy_fallback: bool,
    /// The context engine that shortens a conversation which is too long for every target.
    pub context_engine: Option<std::sync::Arc<str>>,
}

/// How to reach a provider. Unset fields come from the catalog.
#[derive(Clone, Debug, Default)]
pub struct Endpoint {
    pub base_url: Option<String>,
    pub api_mode: Option<String>,
    /// `api_key`, then `api_keys`, without blanks and placeholders such as `changeme`.
    pub api_keys: Vec<SecretString>,
    pub key_env: Option<String>,
    /// A shell command that prints a key. It may hold a secret itself.
    pub key_cmd: Option<SecretString>,
    /// Variables that are passed to `key_cmd`, in addition to the standard ones such as `PATH`.
    pub key_cmd_env: Vec<String>,
    pub key_file: Option<PathBuf>,
    /// The auth provider to use in place of a key.
    pub auth_mode: Option<String>,
    pub extra_headers: IndexMap<String, SecretString>,
    pub extra_body: JsonObject,
}

impl Endpoint {
    pub fn has_key_source(&self) -> bool {
        !self.api_keys.is_empty() || self.key_env.is_some() || self.key_cmd.is_some() || self.key_file.is_some()
    }
}

#[derive(Clone, Debug, Default)]
pub struct ProviderSettings {
    pub place: Place,
    pub disabled: bool,
    pub endpoint: Endpoint,
    pub default_model: Option<String>,
    pub models: IndexMap<String, ModelInfo>,
    /// Metadata for all of this provider's models. A model's own entry overrides it.
    pub info: ModelInfo,
    /// Overrides of the catalog's quirks. They are validated later, by the catalog's types.
    pub quirks: JsonObject,
    pub discover_models: Option<bool>,
    pub request_timeout: Option<Duration>,
    /// `stale_timeout_seconds`: this provider's `routing.idle_timeout`.
    pub idle_timeout: Option<Duration>,
    pub ssl_ca_cert: Option<PathBuf>,
    pub ssl_verify: Option<bool>,
    pub oauth: crate::OAuth,
    /// For all of its models together.
    pub limits: CapacityLimits,
    pub data_policy: DataPolicy,
    /// Whether it is an aggregator that applies a request's `provider` object itself.
    pub takes_provider_routing: Option<bool>,
    /// Set for a chain entry with its own key or custom URL, which must not use the provider's saved credentials.
    pub ignores_saved_credentials: bool,
}

/// A model's limits, capabilities and prices. The config and the catalog both use this type.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct ModelInfo {
    pub context_length: Option<u64>,
    pub max_output_tokens: Option<u64>,
    pub supports_vision: Option<bool>,
    pub supports_pdf: Option<bool>,
    pub supports_tools: Option<bool>,
    pub supports_reasoning: Option<bool>,
    /// Whether the model continues a trailing assistant message.
    pub supports_prefill: Option<bool>,
    /// Whether the model is asked for an effort level in place of a thinking budget.
    pub adaptive_thinking: Option<bool>,
    pub cost: Option<Cost>,
    /// The underlying model, for one whose own name does not reveal it. Only the config sets this.
    #[serde(skip)]
    pub family: Option<String>,
    /// Only a target in the config sets these.
    #[serde(skip)]
    pub defaults: RequestDefaults,
}

/// The levels of reasoning effort, lowest first.
pub const EFFORTS: [&str; 7] = ["none", "minimal", "low", "medium", "high", "xhigh", "max"];

/// Values for parameters that a request leaves out. They apply in every dialect.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct RequestDefaults {
    /// One of [`EFFORTS`].
    pub reasoning_effort: Option<&'static str>,
    pub temperature: Option<f64>,
    pub max_tokens: Option<u64>,
}

impl RequestDefaults {
    pub fn or(self, other: Self) -> Self {
        Self {
            reasoning_effort: self.reasoning_effort.or(other.reasoning_effort),
            temperature: self.temperature.or(other.temperature),
            max_tokens: self.max_tokens.or(other.max_tokens),
        }
    }
}

impl ModelInfo {
    /// Fills what is unknown here from a less specific source.
    pub fn or(self, other: &Self) -> Self {
        Self {
            context_length: self.context_length.or(other.context_length),
            max_output_tokens: self.max_output_tokens.or(other.max_output_tokens),
            supports_vision: self.supports_vision.or(other.supports_vision),
            supports_pdf: self.supports_pdf.or(other.supports_pdf),
            supports_tools: self.supports_tools.or(other.supports_tools),
            supports_reasoning: self.supports_reasoning.or(other.supports_reasoning),
            supports_prefill: self.supports_prefill.or(other.supports_prefill),
            adaptive_thinking: self.adaptive_thinking.or(other.adaptive_thinking),
            cost: self.cost.or_else(|| other.cost.clone()),
            family: self.family.or_else(|| other.family.clone()),
            defaults: self.defaults.or(other.defaults),
        }
    }
}

/// Prices, in US dollars per million tokens.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Cost {
    pub input: f64,
    pub output: f64,
    pub cache_read: Option<f64>,
    pub cache_write: Option<f64>,
    /// US dollars for one character spoken, one image, or one second of a recording or a video.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unit: Option<f64>,
    /// Other prices for a unit, by the request's quality, its size, or both with a space between, in lower case.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub variants: IndexMap<String, f64>,
    /// Other prices for long prompts, by the prompt size in tokens above which they apply.
    pub above: IndexMap<u64, Cost>,
}

#[derive(Clone, Debug)]
pub enum Alias {
    Target(Box<TargetSettings>),
    Route { place: Place, route: String, defaults: RequestDefaults },
}

/// An auxiliary task, or `delegation`.
#[derive(Clone, Debug, Default)]
pub struct TaskSettings {
    pub target: TargetSettings,
    pub timeout: Option<Duration>,
    /// `None` where the key is absent, which differs from an empty chain.
    pub fallback_chain: Option<Vec<TargetSettings>>,
}

#[derive(Clone, Debug)]
pub struct RoutingSettings {
    pub retries: u32,
    /// The retry budget: how many retries and stream resumes every 100 requests earn.
    pub retry_percent: u32,
    /// The most provider calls that one request may make, over the whole chain.
    pub max_attempts: u32,
    pub connect_timeout: Duration,
    pub first_token_timeout: Duration,
    pub idle_timeout: Duration,
    /// The two timeouts above, for a model that streams nothing while it reasons. Only their defaults are longer.
    pub reasoning_first_token_timeout: Duration,
    pub reasoning_idle_timeout: Duration,
    pub deadline: Duration,
    /// How long response headers wait for a stream's first content, and the interval between keep-alive comments.
    pub keep_alive: Duration,
    /// How many consecutive failed requests open a target's circuit breaker.
    pub breaker_failures: u32,
    /// How long a circuit breaker stays open the first time.
    pub breaker_cooldown: Duration,
    /// Whether a broken stream is continued by another attempt.
    pub resume: bool,
    /// How long a request waits when all of its targets are at their limits.
    pub queue_timeout: Duration,
    /// Whether callers may name only routes, aliases, tasks and the main model.
    pub closed_model_list: bool,
}

impl Default for RoutingSettings {
    fn default() -> Self {
        Self {
            retries: 1,
            retry_percent: 20,
            max_attempts: 12,
            connect_timeout: Duration::from_secs(10),
            first_token_timeout: Duration::from_secs(120),
            idle_timeout: Duration::from_secs(120),
            reasoning_first_token_timeout: Duration::from_secs(10 * 60),
            reasoning_idle_timeout: Duration::from_secs(10 * 60),
            deadline: Duration::from_secs(30 * 60),
            keep_alive: Duration::from_secs(15),
            breaker_failures: 3,
            breaker_cooldown: Duration::from_secs(5),
            resume: false,
            queue_timeout: Duration::from_secs(30),
            closed_model_list: false,
        }
    }
}

/// Paths of PEM files.
#[derive(Clone, Debug)]
pub struct TlsSettings {
    pub cert: PathBuf,
    pub key: PathBuf,
    /// When set, clients need a certificate from one of these authorities.
    pub client_ca: Option<PathBuf>,
    pub client_crl: Option<PathBuf>,
}

#[derive(Clone, Debug)]
pub struct ServerSettings {
    pub listen: SocketAddr,
    pub tls: Option<TlsSettings>,
    /// The proxies whose `X-Forwarded-For` is believed.
    pub trusted_proxies: Vec<IpNet>,
    pub admin_key: Option<SecretString>,
    /// When set, `/metrics` takes this token or the admin key.
    pub metrics_token: Option<SecretString>,
    pub oidc: Option<OidcSettings>,
    pub allowed_hosts: Vec<String>,
    pub cors_origins: Vec<String>,
    /// Allows listening on a non-loopback address with no key configured.
    pub allow_unauthenticated: bool,
    pub max_body_bytes: usize,
    /// The memory budget for the bodies of all requests in flight.
    pub max_buffered_bytes: usize,
    pub max_connections: usize,
    /// How long new requests are still accepted after a stop signal, while the readiness check fails.
    pub drain_delay: Duration,
    /// How long requests in flight may run after `drain_delay`.
    pub drain_timeout: Duration,
    /// How long a conversation must be idle before hooks are notified that it has ended.
    pub session_idle: Duration,
}

impl Default for ServerSettings {
    fn default() -> Self {
        Self {
            listen: ([127, 0, 0, 1], 4100).into(),
            tls: None,
            trusted_proxies: Vec::new(),
            admin_key: None,
            metrics_token: None,
            oidc: None,
            allowed_hosts: Vec::new(),
            cors_origins: Vec::new(),
            allow_unauthenticated: false,
            max_body_bytes: 64 << 20,
            max_buffered_bytes: 256 << 20,
            max_connections: 16_384,
            drain_delay: Duration::from_secs(2),
            drain_timeout: Duration::from_secs(25),
            session_idle: Duration::from_secs(30 * 60),
        }
    }
}

#[derive(Clone, Debug)]
pub struct KeySettings {
    /// The secret, or its SHA-256 in hex if the config gives only that.
    pub key: SecretString,
    pub sha256: [u8; 32],
    /// The owner under which this key's data is stored. By default it is derived from the key's name and secret.
    pub owner: Option<String>,
    pub grant: Grant,
}

/// Which of a provider's credentials a new conversation gets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PoolStrategy {
    #[default]
    FillFirst,
    RoundRobin,
    LeastUsed,
    Random,
}

#[derive(Clone, Debug, Default)]
pub struct StoreSettings {
    pub database_url: Option<SecretString>,
    pub redis_url: Option<SecretString>,
    /// Whether a key with a budget is still served while a store outage hides its spending.
    pub budgets_fail_open: bool,
}

#[derive(Clone, Debug)]
pub struct LedgerSettings {
    pub enabled: bool,
    /// Whether each entry keeps the request's body.
    pub prompts: bool,
    /// How long per-request entries are kept. Daily totals are never deleted.
    pub keep: Duration,
}

impl Default for LedgerSettings {
    fn default() -> Self {
        Self { enabled: true, prompts: false, keep: Duration::from_secs(30 * 24 * 60 * 60) }
    }
}

#[derive(Clone, Debug)]
pub struct CacheSettings {
    pub enabled: bool,
    pub max_bytes: usize,
    pub ttl: Duration,
    /// Whether replicas share answers through the coordinator, if there is one.
    pub shared: bool,
}

impl Default for CacheSettings {
    fn default() -> Self {
        Self { enabled: false, max_bytes: 64 << 20, ttl: Duration::from_secs(60 * 60), shared: true }
    }
}

#[derive(Clone, Debug)]
pub struct StoredResponsesSettings {
    pub enabled: bool,
    /// Counted from a conversation's latest turn.
    pub keep: Duration,
    /// For each key.
    pub max_bytes: usize,
}

impl Default for StoredResponsesSettings {
    fn default() -> Self {
        Self { enabled: true, keep: Duration::from_secs(30 * 24 * 60 * 60), max_bytes: 256 << 20 }
    }
}
