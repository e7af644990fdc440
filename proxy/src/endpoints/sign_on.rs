//! The `/auth` routes, with which a browser signs on through OIDC and signs out.

use axum::Router;
use axum::response::{AppendHeaders, IntoResponse, Response};
use axum::routing::{get, post};
use http::{HeaderMap, StatusCode, Uri, header};
use serde_json::json;
use waypost_auth::{Denial, IssuerError, KeyStore, PendingSignOn, SESSION_COOKIE, SessionStore, cookie};
use waypost_config::{OidcClient, OidcSettings};
use waypost_registry::store::StoreError;

use super::{paths::query_value, respond};
use crate::pipeline::context::RequestContext;

const PENDING_COOKIE: &str = "waypost_sign_on";
const PENDING_SECONDS: u64 = 600;
const MAX_NEXT_BYTES: usize = 512;

#[derive(Debug, thiserror::Error)]
enum SignOnError {
    #[error("it is not set up; set server.oidc.client_id and redirect_url")]
    NotSetUp,
    #[error("`next` must be a path on this server, such as /ui")]
    BadNext,
    #[error("it did not begin in this browser at this address, or took over 10 minutes; start again at /auth/login")]
    NotPending,
    #[error("the issuer refused it with `{0}`; ask its administrator for access")]
    Refused(String),
    #[error(transparent)]
    Denied(#[from] Denial),
    #[error(transparent)]
    Issuer(#[from] IssuerError),
    #[error("the system gave no random bytes")]
    Random,
    #[error("the database failed; try again shortly")]
    Store(#[from] StoreError),
}

/// A person reads this in their browser. It is plain text, so nothing that it quotes can act as markup.
impl IntoResponse for SignOnError {
    fn into_response(self) -> Response {
        let status = match &self {
            Self::NotSetUp => StatusCode::NOT_FOUND,
            Self::BadNext | Self::NotPending => StatusCode::BAD_REQUEST,
            Self::Denied(Denial::Unchecked) | Self::Random | Self::Store(_) => StatusCode::SERVICE_UNAVAILABLE,
            Self::Refused(_) | Self::Denied(_) => StatusCode::FORBIDDEN,
            Self::Issuer(_) => StatusCode::BAD_GATEWAY,
        };
        tracing::info!("a sign-on failed: {self}");
        (status, [(header::X_CONTENT_TYPE_OPTIONS, "nosniff")], format!("Sign-on failed: {self}\n")).into_response()
    }
}

type Handled = Result<Response, SignOnError>;

pub(super) fn routes() -> Router {
    let config = async |context: RequestContext| respond::json(&json!({"sign_on": settings(&context).is_ok()}));
    Router::new()
        .route("/auth/config", get(config))
        .route("/auth/login", get(login))
        .route("/auth/callback", get(callback))
        .route("/auth/logout", post(logout))
}

fn settings(context: &RequestContext) -> Result<(&OidcSettings, &OidcClient), SignOnError> {
    let oidc = context.runtime.settings.server.oidc.as_ref();
    oidc.and_then(|oidc| Some((oidc, oidc.client.as_ref()?))).ok_or(SignOnError::NotSetUp)
}

async fn login(context: RequestContext, uri: Uri) -> Handled {
    let (oidc, client) = settings(&context)?;
    let next = query_value(&uri, "next").unwrap_or_else(|| "/ui".to_owned());
    // Browsers read `//host` and `/\host` as another site.
    let is_plain = next.len() <= MAX_NEXT_BYTES && next.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    if !is_plain || !next.starts_with('/') || next.starts_with("//") {
        return Err(SignOnError::BadNext);
    }
    let pending = PendingSignOn::new(next).map_err(|_| SignOnError::Random)?;
    let url = pending.url(&context.gateway.issuer, oidc, client)?;
    // `Lax`, because the browser comes back from the issuer's site.
    Ok(redirect(url.as_str(), [set_cookie(client, PENDING_COOKIE, &pending.to_cookie(), PENDING_SECONDS, "Lax")]))
}

async fn callback(context: RequestContext, uri: Uri, headers: HeaderMap) -> Handled {
    let ((oidc, client), gateway) = (settings(&context)?, &context.gateway);
    let pending = cookie(&headers, PENDING_COOKIE).and_then(PendingSignOn::from_cookie);
    let pending = pending.filter(|it| query_value(&uri, "state").as_ref() == Some(&it.state));
    let pending = pending.ok_or(SignOnError::NotPending)?;
    let code = query_value(&uri, "code").ok_or_else(|| {
        let error = query_value(&uri, "error").unwrap_or_default();
        SignOnError::Refused(error.chars().filter(|mark| mark.is_ascii_lowercase() || *mark == '_').take(40).collect())
    })?;
    let claims = pending.finish(&gateway.issuer, oidc, client, &code).await?;
    let caller = context.runtime.keys.person(gateway.cluster.issued.load().as_deref(), &claims, None)?;

    let (user, details) =
        (claims.user.clone(), json!({"role": caller.role(), "team": caller.team().map(|it| &it.name)}));
    let secret = SessionStore(gateway.stores.database()?).start(&oidc.issuer, claims, client.session).await?;
    announce(&context, &user, "session.start", details).await?;
    let session = set_cookie(client, SESSION_COOKIE, &secret, client.session.as_secs(), "Strict");
    Ok(redirect(&pending.next, [session, set_cookie(client, PENDING_COOKIE, "", 0, "Lax")]))
}

async fn logout(context: RequestContext, headers: HeaderMap) -> Handled {
    let (_, client) = settings(&context)?;
    if let Some(secret) = cookie(&headers, SESSION_COOKIE)
        && let Some(claims) = SessionStore(context.gateway.stores.database()?).end(secret).await?
    {
        announce(&context, &claims.user, "session.end", json!({})).await?;
    }
    Ok((StatusCode::NO_CONTENT, [(header::SET_COOKIE, set_cookie(client, SESSION_COOKIE, "", 0, "Strict"))])
        .into_response())
}

/// Records that a session began or ended, and has every replica read the sessions again.
async fn announce(
    context: &RequestContext,
    user: &str,
    action: &str,
    details: serde_json::Value,
) -> Result<(), StoreError> {
    let stores = &context.gateway.stores;
    stores.audit(&format!("oidc:{user}"), action, user, details).await;
    KeyStore(stores.database()?).mark_changed().await?;
    stores.publish_key_change().await;
    context.gateway.cluster.load_keys().await
}

fn set_cookie(client: &OidcClient, name: &str, value: &str, seconds: u64, same_site: &str) -> String {
    let secure = if client.redirect_url.starts_with("http:") { "" } else { "; Secure" };
    format!("{name}={value}; Path=/; Max-Age={seconds}; HttpOnly; SameSite={same_site}{secure}")
}

fn redirect<const N: usize>(to: &str, cookies: [String; N]) -> Response {
    let headers =
        [(header::LOCATION, to), (header::CACHE_CONTROL, "no-store"), (header::REFERRER_POLICY, "no-referrer")];
    (StatusCode::SEE_OTHER, headers, AppendHeaders(cookies.map(|cookie| (header::SET_COOKIE, cookie)))).into_response()
}
