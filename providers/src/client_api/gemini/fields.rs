//! Reads fields as Google does: a name may be in camel case or in snake case, a whole number may be quoted, and one
//! object may stand for a list of one.

use std::collections::HashSet;

use crate::error::ApiError;
use crate::wire::json::Json;

/// Whether `key` is a spelling of `name`.
pub(super) fn is_named(key: Json<'_>, name: &str) -> bool {
    let key = key.str().unwrap_or_default();
    letters(&key).eq(letters(name))
}

pub(super) fn get<'a>(object: Json<'a>, name: &str) -> Json<'a> {
    object.fields().find(|(key, _)| is_named(*key, name)).unwrap_or_default().1
}

/// The client's own spelling of a field, so that setting it does not add a second one.
pub(super) fn spelling<'a>(object: Json<'a>, name: &'a str) -> &'a str {
    object.fields().find(|(key, _)| is_named(*key, name)).map_or(name, |(key, _)| key.tag())
}

/// A field of `generationConfig`.
pub(super) fn config<'a>(root: Json<'a>, name: &str) -> Json<'a> {
    get(get(root, "generationConfig"), name)
}

/// The object that holds `contents`. A request to count tokens may wrap it.
pub(super) fn prompt(root: Json<'_>) -> Json<'_> {
    get(root, "generateContentRequest").or(root)
}

pub(super) fn contents(root: Json<'_>) -> impl Iterator<Item = Json<'_>> {
    get(prompt(root), "contents").one_or_many()
}

pub(super) fn parts(content: Json<'_>) -> impl Iterator<Item = Json<'_>> {
    get(content, "parts").one_or_many()
}

pub(super) fn is_from_model(content: Json<'_>) -> bool {
    ["model", "assistant"].iter().any(|role| get(content, "role").tag().eq_ignore_ascii_case(role))
}

pub(super) fn is_thought(part: Json<'_>) -> bool {
    part.get("thought").bool() == Some(true)
}

pub(super) fn has_results(content: Json<'_>) -> bool {
    parts(content).any(|part| !get(part, "functionResponse").is_null())
}

pub(super) fn number(value: Json<'_>) -> Option<u64> {
    value.u64().or_else(|| value.str()?.parse().ok())
}

/// Refuses a missing prompt, and anything that could make Google read other limits than Waypost does.
pub(super) fn validate(root: Json<'_>, prompt_field: &'static str) -> Result<(), ApiError> {
    let (prompt, config) = (get(root, prompt_field), get(root, "generationConfig"));
    let wrong_type =
        |field, expected| Err(ApiError::invalid("invalid_type", Some(field), format!("`{field}` must be {expected}.")));
    if prompt.is_null() {
        return Err(ApiError::missing(prompt_field));
    } else if !prompt.one_or_many().all(Json::is_object) {
        return wrong_type(prompt_field, "an object, or an array of objects");
    } else if !config.is_null() && !config.is_object() {
        return wrong_type("generationConfig", "an object");
    }
    for object in [root, config] {
        let mut seen = HashSet::new();
        let mut keys = object.fields().filter_map(|(key, _)| key.str());
        if let Some(key) = keys.find(|key| !seen.insert(letters(key).collect::<Vec<_>>())) {
            return Err(ApiError::invalid("invalid_json", None, format!("The field `{key:.64}` is given twice.")));
        }
    }
    let is_wrong = |field: &&str| get(config, field).some().is_some_and(|value| number(value).is_none());
    ["candidateCount", "maxOutputTokens"]
        .into_iter()
        .find(is_wrong)
        .map_or(Ok(()), |it| wrong_type(it, "a whole number"))
}

fn letters(name: &str) -> impl Iterator<Item = u8> {
    name.bytes().filter(|byte| *byte != b'_').map(|byte| byte.to_ascii_lowercase())
}
