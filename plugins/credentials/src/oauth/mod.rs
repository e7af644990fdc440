//! OAuth logins, by device code (RFC 8628) or PKCE (RFC 7636), and their refresh.

mod device;
mod pkce;
mod service;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use http::HeaderMap;
use serde_json::Value;
use waypost_config::{OAuth, Problem, Saved, SavedLogin};
use waypost_support::{PluginIo, Terminal};

use crate::{bearer, unix_seconds};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0} has no login; save a key with `waypost auth add {0}`, or describe a login in providers.{0}.oauth")]
    NoLogin(String),
    #[error("providers.{provider}.oauth.{key} {cure}")]
    Setting { provider: String, key: &'static str, cure: &'static str },
    #[error("the login has ended, as {why}; run `waypost auth login {provider}`")]
    LoggedOut { provider: String, why: String },
    #[error("the login service could not be reached: {0}")]
    Unreachable(String),
    #[error("the login service said `{0}`")]
    Refused(String),
    #[error("the login service's reply has no usable `{0}`")]
    Missing(&'static str),
    #[error("the login was not approved in time; run the command again")]
    Expired,
    #[error("cannot listen for the browser's return: {0}; change oauth.redirect_uri")]
    Listen(#[from] std::io::Error),
    #[error("the system has no source of randomness")]
    Randomness,
    #[error(transparent)]
    File(#[from] Problem),
}

pub struct Client {
    provider: String,
    oauth: OAuth,
    plugin_io: PluginIo,
}

impl Client {
    pub fn new(provider: &str, oauth: OAuth, plugin_io: PluginIo) -> Self {
        Self { provider: provider.to_owned(), oauth, plugin_io }
    }

    /// Runs the login flow. The caller must set the result's `label`.
    pub async fn log_in(&self, terminal: &Terminal<'_>) -> Result<Saved, Error> {
        if self.oauth.device_url.is_none() && self.oauth.authorize_url.is_none() {
            return Err(Error::NoLogin(self.provider.clone()));
        }
        self.token_url()?;
        let reply = match self.oauth.device_url {
            Some(_) => self.by_device_code(terminal).await?,
            None => self.by_pkce(terminal).await?,
        };
        if self.oauth.issues_key {
            return Ok(Saved { key: Some(text(&reply, "key")?.to_owned()), ..Saved::default() });
        }
        let mut login = SavedLogin { id: random()?, ..SavedLogin::default() };
        take_tokens(&mut login, &reply)?;
        Ok(Saved { login: Some(login), ..Saved::default() })
    }

    pub(crate) async fn refresh(&self, login: &mut SavedLogin) -> Result<(), Error> {
        let token = login.refresh_token.as_deref().ok_or_else(|| self.logged_out("it has no refresh token"))?;
        let (mut form, mut headers) = (vec![("grant_type", "refresh_token")], HeaderMap::new());
        if let Some(name) = &self.oauth.refresh_header {
            let name: http::HeaderName = name.parse().map_err(|_| self.bad("refresh_header", "is no header's name"))?;
            headers.insert(name, bearer::sensitive(token).ok_or(Error::Missing("refresh_token"))?);
        } else {
            form.push(("refresh_token", token));
        }
        match self.post_form(self.token_url()?, &form, headers).await {
            Ok(reply) => take_tokens(login, &reply),
            Err(Error::Refused(code)) => Err(self.logged_out(&format!("its refresh was refused with `{code}`"))),
            Err(error) => Err(error),
        }
    }

    pub(crate) fn logged_out(&self, why: &str) -> Error {
        Error::LoggedOut { provider: self.provider.clone(), why: why.to_owned() }
    }

    fn bad(&self, key: &'static str, cure: &'static str) -> Error {
        Error::Setting { provider: self.provider.clone(), key, cure }
    }
}

fn take_tokens(login: &mut SavedLogin, reply: &Value) -> Result<(), Error> {
    login.access_token = text(reply, "access_token")?.to_owned();
    // A service that doesn't rotate the refresh token may leave it out.
    if let Ok(token) = text(reply, "refresh_token") {
        login.refresh_token = Some(token.to_owned());
    }
    login.obtained_at = unix_seconds();
    let stated = bearer::seconds(&reply["expires_in"]).map(|life| login.obtained_at.saturating_add(life));
    login.expires_at = stated.or_else(|| bearer::expiry(&login.access_token));
    Ok(())
}

fn text<'a>(reply: &'a Value, field: &'static str) -> Result<&'a str, Error> {
    reply[field].as_str().filter(|text| !text.is_empty()).ok_or(Error::Missing(field))
}

fn random() -> Result<String, Error> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(|_| Error::Randomness)?;
    Ok(BASE64_URL_SAFE_NO_PAD.encode(bytes))
}
