//! A provider's OAuth login settings. The config and the catalog both use this type.

use secrecy::SecretString;
use serde::Deserialize;

use crate::reader::{Setting, Severity};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct OAuth {
    pub client_id: Option<String>,
    #[serde(skip)]
    pub client_secret: Option<SecretString>,
    pub scope: Option<String>,
    /// If set, the login uses the device-code flow. Otherwise it uses PKCE at `authorize_url`.
    pub device_url: Option<String>,
    pub authorize_url: Option<String>,
    pub token_url: Option<String>,
    /// Must be on loopback. Port 0 means any free port.
    pub redirect_uri: Option<String>,
    /// If set, the refresh token is sent in this header, and not in the form body.
    pub refresh_header: Option<String>,
    /// Selects a PKCE variant that has no client id, takes `callback_url`, and returns a permanent API key.
    pub issues_key: bool,
}

impl OAuth {
    /// Fills what is unset here from the catalog.
    pub fn or(self, catalog: &Self) -> Self {
        let catalog = catalog.clone();
        Self {
            client_id: self.client_id.or(catalog.client_id),
            client_secret: self.client_secret,
            scope: self.scope.or(catalog.scope),
            device_url: self.device_url.or(catalog.device_url.filter(|_| self.authorize_url.is_none())),
            authorize_url: self.authorize_url.or(catalog.authorize_url),
            token_url: self.token_url.or(catalog.token_url),
            redirect_uri: self.redirect_uri.or(catalog.redirect_uri),
            refresh_header: self.refresh_header.or(catalog.refresh_header),
            issues_key: catalog.issues_key,
        }
    }

    pub(crate) fn read(setting: &Setting<'_>) -> Self {
        let mut section = setting.section();
        let oauth = Self {
            client_id: section.get("client_id").text(),
            client_secret: section.get("client_secret").text().map(Into::into),
            scope: section.get("scope").text(),
            device_url: section.get("device_url").text(),
            authorize_url: section.get("authorize_url").text(),
            token_url: section.get("token_url").text(),
            redirect_uri: section.get("redirect_uri").text(),
            refresh_header: section.get("refresh_header").text(),
            issues_key: false,
        };
        section.finish(Severity::Error, &[]);
        oauth
    }
}
