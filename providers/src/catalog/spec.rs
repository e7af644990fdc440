//! What a catalog file says of a provider.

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
    /// The dialect that the provider speaks best.
    pub api_mode: String,
    /// Other dialects that it speaks well enough to be forwarded to, each with its base URL if that differs.
    pub also_speaks: IndexMap<String, Option<String>>,
    /// Models that need another dialect, by pattern.
    pub api_mode_by_model: IndexMap<String, String>,
    pub base_url: Option<String>,
    pub base_url_env: Vec<String>,
    /// What to set, where the base URL is made from other settings and these are missing.
    pub base_url_needs: Option<String>,
    /// The path of each dialect, for a provider whose users each have a host of their own.
    pub paths: IndexMap<String, String>,
    /// A variable that moves the stock URL to another host and port.
    pub host_env: Option<String>,
    pub key_env: Vec<String>,
    /// The header that carries the key, where it is not the dialect's own. `authorization` means a bearer token.
    pub key_header: Option<String>,
    /// The word before the key in `authorization`, where it is not `Bearer`.
    pub key_scheme: Option<String>,
    pub key_optional: bool,
    /// Where a person gets a key.
    pub key_url: Option<String>,
    pub oauth: OAuth,
    /// The login of the vendor's own program, which is read but never refreshed.
    pub cli_login: Option<CliLogin>,
    /// Headers to fill from a login's access token, each with the path to its claim.
    pub claim_headers: IndexMap<String, Vec<String>>,
    /// The auth provider to use when no key is set.
    pub auth_mode: Option<String>,
    /// When the provider is chosen with nobody naming it.
    pub auto: AutoPick,
    /// Its place among the providers that can be chosen that way. Without one it follows them, by name.
    pub auto_rank: Option<u8>,
    /// A mid-priced general model.
    pub default_model: Option<String>,
    /// Patterns of the model names that are this provider's own. One that starts with `!` excludes.
    pub own_models: Vec<String>,
    /// Whether it has no way to list its models.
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
    /// The program's folder under the user's home, and the variable that moves it.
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
    /// After every provider with a credential, if it answers.
    WhenRunning,
    /// Its credential is often there for other work, or its port is anyone's.
    Never,
}
