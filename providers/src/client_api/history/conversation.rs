//! Derives a conversation's id from the parts of a request that stay the same in all of its turns.

use crate::translate::fit::without_billing;
use crate::wire::ids::{id_hash, stable_hash};
use crate::wire::json::{Index, Json};

/// Only this much of a system prompt is hashed, because its end often holds the time or a growing list of notes.
pub(crate) const SYSTEM_BYTES: usize = 256;

pub(crate) fn continues(root: Json<'_>) -> Option<u64> {
    let is_from_model = |item: Json<'_>| {
        let kind = item.get("type").tag();
        item.get("role").is("assistant") || kind == "reasoning" || kind.ends_with("_call")
    };
    let has_answers = || root.get("messages").or(root.get("input")).items().any(is_from_model);
    id_hash(root.get("previous_response_id"))
        .or_else(|| explicit_id(root))
        .or_else(|| has_answers().then(|| opening_hash(root)))
}

/// The hash of an id that the client itself gives the conversation.
pub(super) fn explicit_id(root: Json<'_>) -> Option<u64> {
    let stored = root.get("conversation");
    id_hash(root.get("prompt_cache_key"))
        .or_else(|| id_hash(stored.get("id").or(stored)))
        .or_else(|| session(&root.get("metadata").get("user_id").str()?))
}

pub(super) fn opening_hash(root: Json<'_>) -> u64 {
    let input = root.get("messages").or(root.get("input")).or(root.get("prompt"));
    let first = |roles: &[&str]| input.items().find(|message| roles.contains(&message.get("role").tag()));
    let leading = input.items().next().filter(|message| matches!(message.get("role").tag(), "system" | "developer"));
    let system = root.get("system").or(root.get("instructions")).or(leading.unwrap_or_default().get("content"));
    let system = texts(system).map(|text| without_billing(text).unwrap_or(text)).find(|text| !text.is_empty());
    let system = system.unwrap_or_default();

    let mut parts = vec![&system[..system.floor_char_boundary(SYSTEM_BYTES)]];
    parts.extend(texts(first(&["user"]).map_or(input, |message| message.get("content"))));
    stable_hash(&parts)
}

/// Extracts a session id from a user id: from JSON, or after `_session_`. A plain user id spans many conversations.
fn session(user: &str) -> Option<u64> {
    let mut index = Index::default();
    let stated = index.read(user).unwrap_or_default().get("session_id").tag();
    let session = user.split_once("_session_").map_or(stated, |(_, session)| session);
    (!session.is_empty()).then(|| stable_hash(&[session]))
}

/// Only the text is hashed, because cache markers move from turn to turn.
fn texts(content: Json<'_>) -> impl Iterator<Item = &str> {
    content.one_or_many().map(|part| part.get("text").or(part).tag()).filter(|text| !text.is_empty())
}
