//! Browsers' sessions. As with keys, the database holds only a hash of the secret, and every replica has a copy.

use std::{collections::HashMap, time::Duration};

use http::{HeaderMap, header::COOKIE};
use serde::{Deserialize, Serialize};
use waypost_registry::store::{Database, Document, StoreError, unix_millis};

use super::token::Claims;
use crate::fingerprint::{fingerprint, random_secret};

pub const SESSION_COOKIE: &str = "waypost_session";
const SESSIONS: &str = "sign-on-sessions";
const FORMAT_VERSION: u32 = 1;
/// Beyond this, the oldest sessions end early.
const MAX_BYTES: u64 = 8 << 20;

#[derive(Deserialize, Serialize)]
struct Session {
    version: u32,
    issuer: String,
    expires_unix_millis: i64,
    claims: Claims,
}

/// By the hash of their secrets.
#[derive(Default)]
pub(crate) struct Sessions(HashMap<String, Session>);

impl Sessions {
    pub(crate) fn find(&self, issuer: &str, secret: &str) -> Option<&Claims> {
        let session = self.0.get(&name(secret))?;
        (session.issuer == issuer && session.expires_unix_millis > unix_millis()).then_some(&session.claims)
    }
}

pub struct SessionStore<'a>(pub &'a dyn Database);

impl SessionStore<'_> {
    /// Returns the secret for the browser's cookie.
    pub async fn start(&self, issuer: &str, claims: Claims, length: Duration) -> Result<String, StoreError> {
        let secret = random_secret().map_err(|error| StoreError(error.to_string()))?;
        let expires_unix_millis = unix_millis() + length.as_millis() as i64;
        let session = Session { version: FORMAT_VERSION, issuer: issuer.to_owned(), expires_unix_millis, claims };
        let body = serde_json::to_string(&session).map_err(|error| StoreError(error.to_string()))?;
        self.0
            .put(SESSIONS, &Document { name: name(&secret), body, expires_unix_millis: Some(expires_unix_millis) })
            .await?;
        self.0.trim(SESSIONS, MAX_BYTES).await?;
        Ok(secret)
    }

    /// Returns whose session it was, if it existed.
    pub async fn end(&self, secret: &str) -> Result<Option<Claims>, StoreError> {
        let Some(document) = self.0.document(SESSIONS, &name(secret)).await? else { return Ok(None) };
        self.0.delete(SESSIONS, &document.name).await?;
        Ok(read(document).map(|(_, session)| session.claims))
    }

    pub(crate) async fn list(&self) -> Result<Sessions, StoreError> {
        Ok(Sessions(self.0.documents(SESSIONS).await?.into_iter().filter_map(read).collect()))
    }
}

/// A session in another format is ignored, and its person signs on again.
fn read(document: Document) -> Option<(String, Session)> {
    let session = serde_json::from_str(&document.body).ok().filter(|it: &Session| it.version == FORMAT_VERSION)?;
    Some((document.name, session))
}

fn name(secret: &str) -> String {
    hex::encode(fingerprint(secret.as_bytes()))
}

pub fn cookie<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let pairs = headers.get_all(COOKIE).iter().flat_map(|header| header.as_bytes().split(|&byte| byte == b';'));
    pairs
        .filter_map(|pair| str::from_utf8(pair).ok())
        .find_map(|pair| pair.trim().strip_prefix(name)?.strip_prefix('='))
}
