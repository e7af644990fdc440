//! The schema of a provider's catalog file.

use indexmap::IndexMap;
use serde::Deserialize;
use waypost_config::{ModelInfo, OAuth};

use super::Quirks;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProviderSpec {
    pub id: String,
    pub name: String,
    pub aliases: Vec<String>,
    pub kind: ProviderKind,
    /// The provider's preferred dialect.
    pub api_mode: String,
    /// Other dialects in which requests can be forwarded to it, each with its base URL if that differs.
    pub also_speaks: IndexMap<String, Option<String>>,
    /// Models that need another dialect, by pattern.
    pub api_mode_by_model: IndexMap<String, String>,
    pub base_url: Option<String>,
    pub base_url_env: Vec<String>,
    /// A hint that names the settings to fill in, for a base URL that is built from settings which are missing.
    pub base_url_needs: Option<String>,
    /// The URL path of each dialect, for a provider that gives each customer a separate host.
    pub paths: IndexMap<String, String>,
    /// An environment variable that overrides the default URL's host and port.
    pub host_env: Option<String>,
    pub key_env: Vec<String>,
    /// The header that carries the key, where it is not the dialect's own. `authorization` means a bearer token.
    pub key_header: Option<String>,
    /// The word before the key in `authorization`, where it is not `Bearer`.
    pub key_scheme: Option<String>,
    pub key_optional: bool,
    /// The web page where a user can create a key.
    pub key_url: Option<String>,
    pub oauth: OAuth,
    /// The login file of the vendor's own CLI. Waypost reads it but never refreshes it.
    pub cli_login: Option<CliLogin>,
    /// Headers to fill from the claims in a login's access token, each with the path to its claim.
    pub claim_headers: IndexMap<String, Vec<String>>,
    /// The auth provider to use when no key is set.
    pub auth_mode: Option<String>,
    /// When the provider may be selected automatically, without being named.
    pub auto: AutoPick,
    /// Its priority in automatic selection. Providers without a rank come last, in order of name.
    pub auto_rank: Option<u8>,
    /// A mid-priced general model.
    pub default_model: Option<String>,
    /// Name patterns of the models that this provider makes itself. A leading `!` excludes.
    pub own_models: Vec<String>,
    /// The provider has no endpoint that lists its models.
    pub unlisted: bool,
    /// Whether `provider_routing` is sent to it, as the body's `provider` field.
    pub takes_provider_routing: bool,
    pub headers: IndexMap<String, String>,
    pub quirks: Quirks,
    /// Its id in the models.dev catalogue, where that differs.
    pub models_dev_id: Option<String>,
    pub models: IndexMap<String, ModelInfo>,
    /// The day on which each of these models is shut down, as `2030-01-31`.
    pub retirements: IndexMap<String, String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CliLogin {
    /// What a person runs to log in.
    pub command: String,
    /// The CLI's folder under the user's home, and the environment variable that overrides it.
    pub folder: String,
    pub folder_env: String,
    /// A JSON file in that folder, and the path to the access token in it.
    pub file: String,
    pub token: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProviderKind {
    /// Serves its own models.
    Vendor,
    /// Serves many vendors' models, often under `vendor/model` names.
    Aggregator,
    /// A model server on the user's machine.
    Local,
    #[default]
    Custom,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AutoPick {
    #[default]
    WithCredential,
    /// Selected only if its server responds, and after every provider that has a credential.
    WhenRunning,
    /// Never selected automatically: its credential is often set for other tools, or other programs use its port.
    Never,
}
