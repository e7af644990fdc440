//! Finds what a request refers to besides its model: other models, stored objects, and work that costs extra.
//!
//! Vendors keep adding such fields, so they are found by name patterns and not from a list. Parsers disagree on letter
//! case and on repeated keys, so every spelling counts.

use std::borrow::Cow;

use crate::memory::StoredKind;
use crate::wire::{ids, json::Json};

/// Top-level fields that hold the caller's own data.
#[rustfmt::skip]
const DATA_FIELDS: [&str; 11] = [
    "model", "models", "messages", "input", "system", "instructions", "prompt", 
    "functions", "response_format", "text", "prediction",
];
/// Suffixes of field names, at any depth, that hold a JSON schema, its examples, or the caller's own labels.
const DATA_ENDINGS: [&str; 9] =
    ["function", "schema", "properties", "$defs", "definitions", "examples", "metadata", "headers", "documents"];
/// Fields that make the provider search on every call.
const SEARCH_FIELDS: [&str; 4] = ["web_search_options", "search_parameters", "enable_search", "plugins"];
const ITEM_CONTENT: [&str; 5] = ["content", "encrypted_content", "arguments", "input", "output"];
/// Prefixes of the tool types that the client runs. Any other type is assumed to be hosted by the provider.
#[rustfmt::skip]
const CLIENT_TOOLS: [&str; 11] = [
    "function", "custom", "namespace", "bash", "text_editor", "computer", "memory", "local_shell", "apply_patch",
    "tool_search", "additional_tools",
];

/// The id of something that a provider stores for the credential, such as an earlier response or a file.
#[derive(Debug, PartialEq, Eq)]
pub struct StoredId<'a> {
    pub id: Cow<'a, str>,
    pub kind: StoredKind,
}

/// The part of a client API that finds what a request refers to. The default methods handle OpenAI's and Anthropic's
/// fields. `Inbound` documents what each one is for.
pub(crate) trait References {
    fn inner_models<'a>(&self, root: Json<'a>) -> Vec<Cow<'a, str>> {
        let mut found = Vec::new();
        for (key, value) in root.fields() {
            match &*case_folded(key) {
                "input" | "messages" => {
                    let fields = value.items().flat_map(Json::fields).filter(|(_, value)| !value.is_string());
                    let tools = fields.filter(|(key, _)| case_folded(*key) == "tools");
                    tools.for_each(|(_, tools)| find_models(tools, false, &mut found));
                }
                key if DATA_FIELDS.contains(&key) || is_data(key) => {}
                key => find_models(value, names_models(key), &mut found),
            }
        }
        found.sort_unstable();
        found.dedup();
        found
    }

    fn stored_ids<'a>(&self, root: Json<'a>) -> Vec<StoredId<'a>> {
        let mut found = Vec::new();
        for (key, value) in root.fields() {
            match &*case_folded(key) {
                "previous_response_id" => add_ids(value, StoredKind::Response, &mut found),
                "conversation" | "container" | "cached_content" => add_ids(value, StoredKind::Resource, &mut found),
                "prompt" if value.is_object() => {
                    add_ids(value, StoredKind::Resource, &mut found);
                    find_resources(value, &mut found);
                }
                "input" => value.items().for_each(|item| find_in_item(item, &mut found)),
                key if is_data(key) => {}
                _ => find_resources(value, &mut found),
            }
        }
        found
    }

    fn has_hosted_work(&self, root: Json<'_>) -> bool {
        let is_hosted = |tool: Json<'_>| {
            let kind = tool.get("type").tag();
            !kind.is_empty() && !CLIENT_TOOLS.iter().any(|start| kind.starts_with(start))
        };
        always_searches(root)
            || root.get("tools").items().any(is_hosted)
            || ["mcp_servers", "previous_response_id", "conversation"].iter().any(|field| is_set(root.get(field)))
    }
}

pub(crate) fn always_searches(root: Json<'_>) -> bool {
    root.fields().any(|(key, value)| SEARCH_FIELDS.contains(&key.tag()) && is_set(value))
}

/// An empty object switches a feature on with its defaults.
fn is_set(value: Json<'_>) -> bool {
    value.is_object() || !(value.is_empty() || value.bool() == Some(false))
}

fn case_folded(word: Json<'_>) -> Cow<'_, str> {
    let word = word.str().unwrap_or_default();
    let is_plain = word.bytes().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase());
    // Upper-casing first also folds letters such as the long s (ſ) to ASCII.
    if is_plain { word } else { word.to_uppercase().to_lowercase().into() }
}

/// The fields of an object, without those that hold the caller's own data.
fn settings(object: Json<'_>) -> impl Iterator<Item = (Cow<'_, str>, Json<'_>)> {
    let is_function = move || has_only_type(object, "function");
    let fields = object.fields().map(|(key, value)| (case_folded(key), value));
    fields.filter(move |(key, _)| !(is_data(key) || (key == "parameters" && is_function())))
}

fn is_data(key: &str) -> bool {
    DATA_ENDINGS.iter().any(|ending| key.ends_with(ending))
}

fn has_only_type(object: Json<'_>, kind: &str) -> bool {
    let mut types = object.fields().filter(|(key, _)| case_folded(*key) == "type").peekable();
    types.peek().is_some() && types.all(|(_, value)| value.is(kind))
}

fn names_models(key: &str) -> bool {
    ["model", "models", "fallbacks"].iter().any(|ending| key.ends_with(ending))
}

fn find_models<'a>(value: Json<'a>, is_name: bool, found: &mut Vec<Cow<'a, str>>) {
    found.extend(is_name.then(|| value.str()).flatten().filter(|name| !name.is_empty()));
    value.items().for_each(|item| find_models(item, is_name, found));
    for (key, inner) in settings(value) {
        // A list of fallbacks may also map one model to a list of others.
        find_models(inner, names_models(&key) || (is_name && inner.first().is_string()), found);
    }
}

fn find_in_item<'a>(item: Json<'a>, found: &mut Vec<StoredId<'a>>) {
    let types = || item.fields().filter(|(key, _)| case_folded(*key) == "type").map(|(_, kind)| kind);
    let is_bare = types().all(Json::is_null) && item.get("role").is_null();
    if item.is_object() && (is_bare || types().any(|kind| case_folded(kind) == "item_reference")) {
        add_ids(item, StoredKind::Item, found);
    } else if ITEM_CONTENT.iter().all(|field| item.get(field).is_empty()) {
        // The item has an id but no content, so the provider may look it up in its storage.
        add_ids(item, StoredKind::EmptyItem, found);
    }
    find_resources(item, found);
}

fn find_resources<'a>(value: Json<'a>, found: &mut Vec<StoredId<'a>>) {
    value.items().for_each(|item| find_resources(item, found));
    for (key, inner) in settings(value) {
        match &*key {
            // A tool call's arguments.
            "input" => continue,
            "file_id" | "file_ids" | "container" | "container_id" | "vector_store_ids" | "cached_content" => {
                add_ids(inner, StoredKind::Resource, found);
            }
            // A reply cites files that the client then sends back in its history. The provider does not read them again.
            "annotations" | "citations" | "results" => {
                inner.items().for_each(|item| add_ids(item.get("file_id"), StoredKind::EmptyItem, found));
                continue;
            }
            "audio" => add_ids(inner, StoredKind::EmptyItem, found),
            _ => {}
        }
        if inner.is_object() || inner.is_array() {
            find_resources(inner, found);
        }
    }
}

/// `value` is an id, a list of them, or an object that has one.
fn add_ids<'a>(value: Json<'a>, kind: StoredKind, found: &mut Vec<StoredId<'a>>) {
    let inside = value.fields().filter(|(key, _)| case_folded(*key) == "id").map(|(_, id)| id);
    let named = value.one_or_many().chain(inside).filter_map(Json::str);
    found.extend(named.filter(|id| !id.is_empty() && !ids::is_generated(id)).map(|id| StoredId { id, kind }));
}
