//! Finds what a Gemini request refers to: cached content, uploaded files, and the stores that hosted tools search.

use std::borrow::Cow;

use super::GeminiApi;
use super::fields::is_named;
use crate::client_api::references::{References, StoredId};
use crate::memory::StoredKind;
use crate::wire::json::Json;

const CLIENT_TOOLS: [&str; 2] = ["functionDeclarations", "computerUse"];
/// Fields that hold the caller's own data, at any depth.
const DATA_FIELDS: [&str; 5] = ["args", "response", "functionDeclarations", "generationConfig", "labels"];

impl References for GeminiApi {
    /// Forwarding sets every `model` field to the target's.
    fn inner_models<'a>(&self, _: Json<'a>) -> Vec<Cow<'a, str>> {
        Vec::new()
    }

    fn stored_ids<'a>(&self, root: Json<'a>) -> Vec<StoredId<'a>> {
        let mut found = Vec::new();
        visit(root, &mut |key, value| {
            if is_named(key, "cachedContent") {
                found.extend(value.one_or_many().filter_map(Json::str));
            } else if is_named(key, "fileUri") {
                found.extend(value.one_or_many().filter_map(Json::str).filter(|uri| !is_public_url(uri)));
            } else if is_named(key, "tools") {
                // Google keeps adding such tools, so any text in one that looks like a resource's name counts.
                let texts = hosted_tools(value).flat_map(Json::descendants).filter_map(Json::str);
                found.extend(texts.filter(|text| text.contains('/') && !is_public_url(text)));
            }
        });
        found.into_iter().filter(|id| !id.is_empty()).map(|id| StoredId { id, kind: StoredKind::Resource }).collect()
    }

    fn has_hosted_work(&self, root: Json<'_>) -> bool {
        let mut is_found = false;
        visit(root, &mut |key, value| {
            let is_fetched = is_named(key, "fileUri") || is_named(key, "cachedContent");
            is_found |=
                (is_fetched && !value.is_empty()) || (is_named(key, "tools") && hosted_tools(value).count() > 0);
        });
        is_found
    }
}

/// Whether anyone can fetch the URL. Google reads one of its own with the operator's permissions.
pub(super) fn is_public_url(url: &str) -> bool {
    let rest = url.strip_prefix("https://").or(url.strip_prefix("http://")).unwrap_or_default();
    let host = rest.split(['/', '?', '#']).next().unwrap_or_default().to_ascii_lowercase();
    let is_plain = !host.is_empty() && host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-:".contains(&byte));
    is_plain && !host.contains("googleapis.") && !host.contains("cloud.google.")
}

fn hosted_tools(tools: Json<'_>) -> impl Iterator<Item = Json<'_>> {
    let kinds = tools.one_or_many().flat_map(Json::fields);
    kinds.filter(|(kind, it)| !it.is_null() && !CLIENT_TOOLS.iter().any(|name| is_named(*kind, name))).map(|(_, it)| it)
}

/// Calls `each` with every field, at any depth, outside the caller's own data.
fn visit<'a>(value: Json<'a>, each: &mut impl FnMut(Json<'a>, Json<'a>)) {
    value.items().for_each(|item| visit(item, each));
    for (key, inner) in value.fields().filter(|(key, _)| !DATA_FIELDS.iter().any(|name| is_named(*key, name))) {
        each(key, inner);
        if !is_named(key, "tools") {
            visit(inner, each);
        }
    }
}
