//! The PKCE login: the browser is redirected back with a code that only this process can redeem.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use http::HeaderMap;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::time::timeout;
use url::Url;
use waypost_support::Redirect;

use super::{Client, Error, Terminal, random, service::error_code, service::is_loopback_http};

const REDIRECT_URI: &str = "http://127.0.0.1:0/callback";
const LOGIN_TIMEOUT: Duration = Duration::from_secs(900);

impl Client {
    pub(super) async fn by_pkce(&self, terminal: &Terminal<'_>) -> Result<Value, Error> {
        let oauth = &self.oauth;
        let mut page = self.url("authorize_url", oauth.authorize_url.as_deref())?;
        let wanted = Url::parse(oauth.redirect_uri.as_deref().unwrap_or(REDIRECT_URI)).ok().filter(is_loopback_http);
        let wanted = wanted.ok_or_else(|| self.bad("redirect_uri", "must be like http://127.0.0.1:8765/callback"))?;
        let (verifier, state) = (random()?, random()?);
        let callback = Redirect::listen(wanted, (!oauth.issues_key).then(|| state.clone())).await?;
        let redirect_uri = callback.uri.as_str();

        let challenge = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&verifier));
        let mut query = vec![("code_challenge", challenge.as_str()), ("code_challenge_method", "S256")];
        if oauth.issues_key {
            query.push(("callback_url", redirect_uri));
        } else {
            query.extend([("response_type", "code"), ("client_id", self.client_id()?)]);
            query.extend([("redirect_uri", redirect_uri), ("state", &state)]);
            query.extend(oauth.scope.as_deref().map(|scope| ("scope", scope)));
        }
        page.query_pairs_mut().extend_pairs(query);
        let back =
            timeout(LOGIN_TIMEOUT, callback.wait(page.as_str(), terminal)).await.map_err(|_| Error::Expired)??;
        let field = |name| back.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned());
        if let Some(error) = field("error") {
            return Err(Error::Refused(error_code(&error)));
        }
        let code = field("code").unwrap_or_default();

        if oauth.issues_key {
            let body = json!({"code": code, "code_verifier": verifier, "code_challenge_method": "S256"});
            return self.post(self.token_url()?, "application/json", body.to_string(), HeaderMap::new()).await;
        }
        let form = [
            ("grant_type", "authorization_code"),
            ("code", &code),
            ("redirect_uri", redirect_uri),
            ("code_verifier", &verifier),
        ];
        self.post_form(self.token_url()?, &form, HeaderMap::new()).await
    }
}
