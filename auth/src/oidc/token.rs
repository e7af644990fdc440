//! Checks a token's signature, issuer, audience and lifetime, and reads who it is for.

use jsonwebtoken::{Validation, errors::ErrorKind};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use waypost_config::OidcSettings;

use super::issuer::{Issuer, MIN_REFRESH_GAP};

const MAX_TOKEN_BYTES: usize = 64 << 10;
const MAX_USER_BYTES: usize = 256;
/// How far the issuer's clock may differ from ours.
const LEEWAY_SECONDS: u64 = 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TokenError {
    #[error("This token cannot be checked until the issuer's keys have been fetched. Try again shortly.")]
    KeysPending,
    #[error("This token has expired, or is not valid yet. Get a new one.")]
    Expired,
    #[error("This token is meant for another service. Get one for the audience in server.oidc.")]
    Audience,
    #[error("This token lacks `sub` or the claim in server.oidc.user_claim, or has an email that is not verified.")]
    NoUser,
    #[error("This token is not signed by the issuer, or lacks `exp` or `aud`. Get a new one.")]
    Invalid,
}

/// What the issuer says of a person. Sessions are stored in this form.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Claims {
    pub(crate) subject: String,
    pub user: String,
    /// The values of the team claim.
    pub(crate) groups: Vec<String>,
    /// The values of the role claim.
    pub(crate) roles: Vec<String>,
}

impl Claims {
    pub(crate) fn read(settings: &OidcSettings, token: &Value) -> Result<Self, TokenError> {
        let text = |name: &str| {
            let is_plain = |text: &&str| (1..=MAX_USER_BYTES).contains(&text.len()) && !text.contains(char::is_control);
            claim(token, name).and_then(Value::as_str).filter(is_plain).map(str::to_owned).ok_or(TokenError::NoUser)
        };
        let texts = |name: &str| {
            let values = claim(token, name).map(|it| it.as_array().map_or(std::slice::from_ref(it), Vec::as_slice));
            values.into_iter().flatten().filter_map(Value::as_str).map(str::to_owned).collect()
        };
        // Some issuers let people type any address, which would let them spend another's budget.
        let verified = &token["email_verified"];
        if settings.user_claim == "email" && !(verified.is_null() || *verified == true || *verified == "true") {
            return Err(TokenError::NoUser);
        }
        let (groups, roles) = (texts(&settings.team_claim), texts(&settings.role_claim));
        Ok(Self { subject: text("sub")?, user: text(&settings.user_claim)?, groups, roles })
    }
}

/// A name is tried whole first, since many are URLs, and then as a path such as `realm_access.roles`.
pub(super) fn claim<'a>(token: &'a Value, name: &str) -> Option<&'a Value> {
    token.get(name).or_else(|| name.split('.').try_fold(token, |value, key| value.get(key)))
}

/// Whether `token` is a JWT that claims to be from `issuer`. This proves nothing.
pub(crate) fn names_issuer(token: &[u8], issuer: &str) -> bool {
    token.len() <= MAX_TOKEN_BYTES
        && jsonwebtoken::dangerous::insecure_decode_claims::<Value>(token).is_ok_and(|claims| claims["iss"] == issuer)
}

pub(crate) fn verify(
    issuer: &Issuer,
    settings: &OidcSettings,
    token: &[u8],
    audience: &[String],
) -> Result<Value, TokenError> {
    let header = jsonwebtoken::decode_header(token).map_err(|_| TokenError::Invalid)?;
    let pending = || {
        issuer.request_refresh();
        TokenError::KeysPending
    };
    let metadata = issuer.metadata(&settings.issuer).ok_or_else(pending)?;
    let mut keys = metadata.keys.iter().filter(|(id, _)| header.kid.is_none() || *id == header.kid).peekable();
    // The issuer may have begun to use a new key.
    if keys.peek().is_none() && metadata.fetched_at.elapsed() >= MIN_REFRESH_GAP {
        return Err(pending());
    }

    let mut validation = Validation::new(header.alg);
    validation.set_issuer(&[&settings.issuer]);
    validation.set_audience(audience);
    validation.set_required_spec_claims(&["exp", "iss", "aud"]);
    (validation.validate_nbf, validation.leeway) = (true, LEEWAY_SECONDS);
    for (_, key) in keys.filter(|(_, key)| key.family() == header.alg.family()) {
        match jsonwebtoken::decode(token, key, &validation).map_err(|error| error.into_kind()) {
            Ok(verified) => return Ok(verified.claims),
            Err(ErrorKind::ExpiredSignature | ErrorKind::ImmatureSignature) => return Err(TokenError::Expired),
            Err(ErrorKind::InvalidAudience) => return Err(TokenError::Audience),
            Err(_) => {}
        }
    }
    Err(TokenError::Invalid)
}
