//! Maps the paths that clients form from their base URLs to the routes' own: without `/v1`, Azure's, and Google's.

use http::{HeaderValue, Request, Uri};
use percent_encoding::percent_decode_str;

/// The first segment after `/v1` of each route that calls or lists models.
#[rustfmt::skip]
const MODEL_SEGMENTS: [&str; 11] = [
    "chat", "completions", "embeddings", "responses", "messages", "models", "audio", "images", "videos", "rerank",
    "moderations",
];
/// The routes that Azure has under a deployment, with any before the shorter ones that it ends with.
#[rustfmt::skip]
const DEPLOYMENT_ROUTES: [&str; 10] = [
    "/chat/completions", "/completions", "/embeddings", "/responses", "/responses/compact", "/audio/speech",
    "/audio/transcriptions", "/audio/translations", "/images/generations", "/images/edits",
];
const GOOGLE_VERSIONS: [&str; 4] = ["/v1beta/", "/v1beta1/", "/v1alpha/", "/v1/"];
pub(super) const GEMINI_MODELS: &str = "/v1beta/models";

/// The model that a request's URL names. It replaces the one in the body.
#[derive(Clone)]
pub(super) struct PathModel {
    pub(super) name: String,
    /// Whether to stream, in a dialect where the URL says that too.
    pub(super) streams: Option<bool>,
}

pub(crate) fn normalize<B>(request: &mut Request<B>) {
    let path = request.uri().path();
    if path.starts_with("/v1/") && !path.contains(':') {
        return;
    }
    if let Some((route, model)) = own_path(path) {
        let query = request.uri().query().map(|query| format!("?{query}")).unwrap_or_default();
        let Ok(uri) = Uri::try_from(route + &query) else { return };
        *request.uri_mut() = uri;
        if let Some(name) = model {
            request.extensions_mut().insert(PathModel { name, streams: None });
        }
    }
    if request.uri().path().starts_with(GEMINI_MODELS) {
        let key = query_value(request.uri(), "key").and_then(|key| HeaderValue::try_from(key).ok());
        key.into_iter().for_each(|key| _ = request.headers_mut().entry("x-goog-api-key").or_insert(key));
    }
}

pub(super) fn query_value(uri: &Uri, name: &str) -> Option<String> {
    url::form_urlencoded::parse(uri.query()?.as_bytes())
        .find(|(key, _)| key == name)
        .map(|(_, value)| value.into_owned())
}

/// The route's path, and the model that the client's path names besides.
fn own_path(path: &str) -> Option<(String, Option<String>)> {
    if let Some(rest) = path.strip_prefix("/openai/deployments/") {
        let (name, route) = DEPLOYMENT_ROUTES.into_iter().find_map(|route| Some((rest.strip_suffix(route)?, route)))?;
        return Some((format!("/v1{route}"), Some(percent_decode_str(name).decode_utf8_lossy().into_owned())));
    }
    if let Some(model) = gemini_model(path) {
        return Some((format!("{GEMINI_MODELS}{model}"), None));
    }
    let prefixes = ["/openai/v1/", "/openai/", "/v1beta/openai/", "/v2/", "/"];
    let rest = prefixes.into_iter().find_map(|prefix| path.strip_prefix(prefix))?;
    let is_known = MODEL_SEGMENTS.contains(&rest.split('/').next()?) && (!path.starts_with("/v2/") || rest == "rerank");
    is_known.then(|| (format!("/v1/{rest}"), None))
}

/// What follows `models` in a path of the Gemini API or of Vertex AI.
fn gemini_model(path: &str) -> Option<&str> {
    let versioned = GOOGLE_VERSIONS.into_iter().find_map(|version| path.strip_prefix(version));
    let rest = versioned.or(path.strip_prefix('/'))?;
    let is_vertex = rest.starts_with("projects/") || rest.starts_with("publishers/");
    let model = if is_vertex { rest.split_once("publishers/google/models")?.1 } else { rest.strip_prefix("models")? };
    // `/v1/models` and `/models` are OpenAI's too, and a model's name may hold a colon.
    let is_shared = !is_vertex && (versioned.is_none() || path.starts_with("/v1/"));
    let has_method = || model.rsplit_once(':').is_some_and(|(_, method)| super::gemini::method(method).is_some());
    ((model.is_empty() || model.starts_with('/')) && (!is_shared || has_method())).then_some(model)
}
