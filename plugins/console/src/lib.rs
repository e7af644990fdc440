//! `/ui` and `/openapi.json`.
//!
//! The console is one static page. It calls the admin API with the key that the operator types in, or with the cookie
//! of a sign-on. `page/main.js` says how its pages fit together.

use std::sync::{Arc, LazyLock};

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use futures_util::future::{self, BoxFuture};
use futures_util::{FutureExt, StreamExt, stream};
use http::{HeaderValue, Method, Request, Response, StatusCode, header};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use waypost_config::{Config, ConfigError};
use waypost_registry::{Host, Origin, Plugin, Registries, Route, RouteBody};

const STYLE: &str = include_str!("../page/style.css");
const SCRIPT: &str = concat!(
    include_str!("../page/dom.js"),
    include_str!("../page/api.js"),
    include_str!("../page/format.js"),
    include_str!("../page/parts.js"),
    include_str!("../page/limits.js"),
    include_str!("../page/session.js"),
    include_str!("../page/chains.js"),
    include_str!("../page/requests.js"),
    include_str!("../page/usage.js"),
    include_str!("../page/teams.js"),
    include_str!("../page/keys.js"),
    include_str!("../page/audit.js"),
    include_str!("../page/jobs.js"),
    include_str!("../page/tools.js"),
    include_str!("../page/playground.js"),
    include_str!("../page/main.js"),
);

static PAGE: LazyLock<String> =
    LazyLock::new(|| include_str!("../page/index.html").replace("/* style */", STYLE).replace("/* script */", SCRIPT));

/// The content security policy. It allows only the page's own script and style, in case any text is injected.
static POLICY: LazyLock<String> = LazyLock::new(|| {
    let [script, style] = [SCRIPT, STYLE].map(|text| BASE64_STANDARD.encode(Sha256::digest(text)));
    format!(
        "default-src 'none'; script-src 'sha256-{script}'; style-src 'sha256-{style}'; connect-src 'self'; \
         img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    )
});

static DESCRIPTION: LazyLock<String> = LazyLock::new(|| {
    let mut description: Value = serde_saphyr::from_str(include_str!("../openapi.yaml")).unwrap_or_default();
    description["info"]["version"] = env!("CARGO_PKG_VERSION").into();
    description.to_string()
});

pub struct Console;

impl Plugin for Console {
    fn name(&self) -> &'static str {
        "console"
    }

    fn register(&self, _: &Config, registries: &mut Registries) -> Result<(), ConfigError> {
        registries.routes.add("/ui", Arc::new(Document::Page));
        registries.routes.add("/openapi.json", Arc::new(Document::Description));
        Ok(())
    }
}

enum Document {
    Page,
    Description,
}

impl Route for Document {
    fn allows_anonymous(&self) -> bool {
        matches!(self, Self::Page)
    }

    fn handle(&self, request: Request<Bytes>, origin: Origin, _: Arc<dyn Host>) -> BoxFuture<'_, Response<RouteBody>> {
        let response = match self {
            _ if !matches!(*request.method(), Method::GET | Method::HEAD) => {
                let error =
                    json!({"error": {"type": "invalid_request_error", "message": "This route takes only GET."}});
                respond(StatusCode::METHOD_NOT_ALLOWED, "application/json", error.to_string())
            }
            // The page is sent even with a 401, since browsers render the body and the page then asks for the key.
            Self::Page => {
                let status = if origin.caller.role().is_some() { StatusCode::OK } else { StatusCode::UNAUTHORIZED };
                respond(status, "text/html; charset=utf-8", PAGE.as_str())
            }
            Self::Description => respond(StatusCode::OK, "application/json", DESCRIPTION.as_str()),
        };
        future::ready(response).boxed()
    }
}

fn respond(status: StatusCode, content_type: &str, body: impl Into<Bytes>) -> Response<RouteBody> {
    let mut response = Response::new(stream::iter([body.into()]).boxed());
    *response.status_mut() = status;
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::CONTENT_SECURITY_POLICY, &POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-cache"),
        (header::ALLOW, "GET, HEAD"),
    ];
    let headers = headers.into_iter().filter_map(|(name, value)| Some((name, HeaderValue::from_str(value).ok()?)));
    response.headers_mut().extend(headers);
    response
}
