//! A browser's sign-on: the authorization code flow, with PKCE and a nonce.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use http::header::CONTENT_TYPE;
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::{Url, form_urlencoded};
use waypost_config::{OidcClient, OidcSettings};

use super::issuer::{Issuer, IssuerError, endpoint, read_json};
use super::token::{Claims, TokenError, claim, verify};
use crate::fingerprint::{fingerprint, random_secret};

/// The browser keeps this in a cookie, so any replica can finish the sign-on, and beginning one stores nothing.
#[derive(Deserialize, Serialize)]
pub struct PendingSignOn {
    pub state: String,
    nonce: String,
    verifier: String,
    /// Where the browser goes afterwards.
    pub next: String,
}

#[derive(Deserialize)]
struct Tokens {
    id_token: String,
    access_token: Option<String>,
}

impl PendingSignOn {
    pub fn new(next: String) -> Result<Self, getrandom::Error> {
        Ok(Self { state: random_secret()?, nonce: random_secret()?, verifier: random_secret()?, next })
    }

    pub fn to_cookie(&self) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(serde_json::to_vec(self).unwrap_or_default())
    }

    pub fn from_cookie(cookie: &str) -> Option<Self> {
        serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(cookie).ok()?).ok()
    }

    /// The issuer's page that the browser is sent to.
    pub fn url(&self, issuer: &Issuer, settings: &OidcSettings, client: &OidcClient) -> Result<Url, IssuerError> {
        let metadata = issuer.metadata(&settings.issuer).ok_or(IssuerError::NotLoaded)?;
        let mut url = endpoint(metadata.discovery.authorization_endpoint.as_deref())?;
        url.query_pairs_mut().extend_pairs([
            ("response_type", "code"),
            ("client_id", &client.id),
            ("redirect_uri", &client.redirect_url),
            ("scope", &client.scopes.join(" ")),
            ("state", &self.state),
            ("nonce", &self.nonce),
            ("code_challenge", &BASE64_URL_SAFE_NO_PAD.encode(fingerprint(self.verifier.as_bytes()))),
            ("code_challenge_method", "S256"),
        ]);
        Ok(url)
    }

    /// Exchanges the code that the browser came back with for the person's claims.
    pub async fn finish(
        &self,
        issuer: &Issuer,
        settings: &OidcSettings,
        client: &OidcClient,
        code: &str,
    ) -> Result<Claims, IssuerError> {
        let tokens = self.redeem(issuer, settings, client, code).await?;
        let check = || verify(issuer, settings, tokens.id_token.as_bytes(), std::slice::from_ref(&client.id));
        let mut claims = match check() {
            // A code works only once, so the browser can't try again as a caller with a token would.
            Err(TokenError::KeysPending) if issuer.refresh(&settings.issuer).await => check()?,
            checked => checked?,
        };
        if claims["nonce"] != self.nonce || claims.get("azp").is_some_and(|party| *party != client.id) {
            return Err(IssuerError::Invalid("its ID token is for another sign-on"));
        }

        // Many issuers keep the ID token small, and give the other claims only on request.
        let metadata = issuer.metadata(&settings.issuer).ok_or(IssuerError::NotLoaded)?;
        let needed = [&settings.user_claim, &settings.team_claim, &settings.role_claim];
        if needed.iter().any(|name| claim(&claims, name).is_none())
            && let Some((url, token)) = metadata.discovery.userinfo_endpoint.as_deref().zip(tokens.access_token)
        {
            let mut more: Value =
                read_json(issuer.client().await?.get(endpoint(Some(url))?).bearer_auth(token)).await?;
            if more["sub"] != claims["sub"] {
                return Err(IssuerError::Invalid("its user info is about another person"));
            }
            if let Some((more, signed)) = more.as_object_mut().zip(claims.as_object_mut()) {
                more.append(signed);
            }
            claims = more;
        }
        Ok(Claims::read(settings, &claims)?)
    }

    async fn redeem(
        &self,
        issuer: &Issuer,
        settings: &OidcSettings,
        client: &OidcClient,
        code: &str,
    ) -> Result<Tokens, IssuerError> {
        let metadata = issuer.metadata(&settings.issuer).ok_or(IssuerError::NotLoaded)?;
        let mut request = issuer.client().await?.post(endpoint(metadata.discovery.token_endpoint.as_deref())?);
        let mut form = vec![
            ("grant_type", "authorization_code"),
            ("code", code),
            ("redirect_uri", &client.redirect_url),
            ("code_verifier", &self.verifier),
        ];
        let methods = metadata.discovery.token_endpoint_auth_methods_supported.as_ref();
        let takes_basic = methods.is_none_or(|methods| methods.iter().any(|it| it == "client_secret_basic"));
        let encoded = |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
        match client.secret.as_ref().map(ExposeSecret::expose_secret) {
            Some(secret) if takes_basic => request = request.basic_auth(encoded(&client.id), Some(encoded(secret))),
            Some(secret) => form.extend([("client_id", &*client.id), ("client_secret", secret)]),
            None => form.push(("client_id", &client.id)),
        }
        let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish();
        read_json(request.header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(body)).await
    }
}
