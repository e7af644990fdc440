//! Edits a Gemini request for a provider of the same dialect.

use super::fields::{contents, get, has_results, is_from_model, number, parts, spelling};
use super::{GeminiApi, request::read_media, signature};
use crate::client_api::forward::Forward;
use crate::dialect::Capabilities;
use crate::dialect::gemini::{Family, NO_SIGNATURE, VERTEX, path, resource_name};
use crate::error::Result;
use crate::model::MediaKind;
use crate::wire::json::{Json, object};

/// Returns the path to send the request to.
pub(super) fn forward(api: GeminiApi, request: &mut Forward<'_>) -> Result<String> {
    let (root, model) = (request.root, request.target.model);
    request.edits.remove(root, "model");
    request.edits.remove(root, "stream");
    // Each of these names the model again, and must agree with the URL.
    for inner in get(root, "requests").one_or_many().chain(get(root, "generateContentRequest").some()) {
        if !inner.get("model").is(&resource_name(model)) {
            request.edits.set(inner, "model", resource_name(model));
        }
    }
    let method = match api {
        GeminiApi::Generate if request.streams => "streamGenerateContent?alt=sse",
        GeminiApi::Generate => "generateContent",
        GeminiApi::Count => "countTokens",
        GeminiApi::Embed => return Ok(path(model, "embedContent")),
        GeminiApi::BatchEmbed => return Ok(path(model, "batchEmbedContents")),
    };
    fit_history(request)?;
    if api == GeminiApi::Generate {
        fit_limit(request);
    }
    Ok(path(model, method))
}

fn fit_limit(request: &mut Forward<'_>) {
    let (root, config) = (request.root, get(request.root, "generationConfig"));
    let asked = number(get(config, "maxOutputTokens"));
    match request.target.adjusted_limit("maxOutputTokens", asked, &mut request.changes) {
        Some(limit) if config.is_object() => request.edits.set(config, spelling(config, "maxOutputTokens"), limit),
        Some(limit) => {
            request.edits.set(root, spelling(root, "generationConfig"), object! { "maxOutputTokens": limit })
        }
        None => {}
    }
}

fn fit_history(request: &mut Forward<'_>) -> Result<()> {
    let root = request.root;
    let mut needs = Capabilities { tools: !get(root, "tools").is_empty(), ..Capabilities::default() };
    // Gemini checks signatures only since the user last spoke, and only on the first of several parallel calls.
    let spoken = contents(root).enumerate().filter(|(_, content)| !is_from_model(*content) && !has_results(*content));
    let turn_start = spoken.last().map_or(0, |(at, _)| at);
    let (is_checked, mut is_first_call) = (Family::of(request.target).needs_signatures(), true);
    for (at, content) in contents(root).enumerate() {
        is_first_call |= !is_from_model(content);
        for part in parts(content) {
            let call = get(part, "functionCall");
            let leads = call.is_object() && std::mem::take(&mut is_first_call) && is_checked;
            // A signature is replaced in the same way in later turns too, so that the prompt's prefix stays the same.
            fit_signature(request, part, leads && (at >= turn_start || !get(part, "thoughtSignature").is_empty()));
            let paired = call.or(get(part, "functionResponse"));
            if request.target.dialect.name() == VERTEX && request.edits.remove(paired, "id") {
                request.changes.dropped("tool_ids");
            }
            if request.target.info.supports_vision == Some(false) {
                needs.images |= read_media(part).is_some_and(|media| media.kind == MediaKind::Image);
            }
        }
    }
    request.target.check(needs)
}

fn fit_signature<'a>(request: &mut Forward<'a>, part: Json<'a>, is_required: bool) {
    let (key, signature) = (spelling(part, "thoughtSignature"), get(part, "thoughtSignature"));
    let is_signed = !signature.is_empty();
    if is_signed
        && !request.target.plain_history
        && !signature::is_ours(signature)
        && !request.issuer.is_foreign(&signature::normalized(signature))
    {
        request.optional.signatures = true;
    } else if is_required {
        request.edits.set(part, key, NO_SIGNATURE);
        request.changes.rewrote("thought_signature");
    } else if is_signed {
        request.edits.remove(part, key);
        request.changes.dropped("signatures");
    }
}
