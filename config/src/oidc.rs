//! The settings for sign-on with OpenID Connect.

use std::time::Duration;

use secrecy::SecretString;
use url::{Host, Url};

#[derive(Clone, Debug)]
pub struct OidcSettings {
    /// Exactly as in a token's `iss`.
    pub issuer: String,
    /// A caller's token must be meant for one of these. With none, only the console signs on.
    pub audience: Vec<String>,
    pub user_claim: String,
    pub team_claim: String,
    /// The team of a person whose claim selects none.
    pub default_team: Option<String>,
    pub role_claim: String,
    /// The values of the role claim that make a person an admin.
    pub admins: Vec<String>,
    pub viewers: Vec<String>,
    pub client: Option<OidcClient>,
}

/// Waypost's registration at the issuer, with which browsers sign on.
#[derive(Clone, Debug)]
pub struct OidcClient {
    pub id: String,
    pub secret: Option<SecretString>,
    pub redirect_url: String,
    pub scopes: Vec<String>,
    /// How long a browser stays signed on.
    pub session: Duration,
}

/// Whether no one on the network can read or change what is sent to `url`.
pub fn is_private_transport(url: &Url) -> bool {
    let is_loopback = match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    };
    url.scheme() == "https" || (url.scheme() == "http" && is_loopback)
}
