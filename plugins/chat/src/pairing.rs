//! Lets a stranger in once the operator has approved the code that the stranger was given.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use waypost_registry::{ChatMessage, store::StoreError};
use waypost_support::documents::{Store, expiring, permanent, read};

pub(crate) const PENDING: &str = "chat_pending";
pub(crate) const PAIRED: &str = "chat_paired";
const CODE_TTL: Duration = Duration::from_secs(60 * 60);
const SECONDS_BETWEEN_CODES: i64 = 10 * 60;
const MAX_PENDING: usize = 10;
/// Without 0, 1, I and O, which are easily confused.
const ALPHABET: &[u8; 32] = b"23456789ABCDEFGHJKLMNPQRSTUVWXYZ";

#[derive(Deserialize, Serialize)]
pub(crate) struct Person {
    pub(crate) platform: String,
    pub(crate) user: String,
    pub(crate) name: String,
    /// `None` once it is approved.
    pub(crate) code: Option<String>,
    pub(crate) since: Timestamp,
}

fn document_name(platform: &str, user: &str) -> String {
    format!("{platform}:{user}")
}

pub(crate) async fn is_paired(store: &Store, platform: &str, user: &str) -> Result<bool, StoreError> {
    Ok(store.document(PAIRED, &document_name(platform, user)).await?.is_some())
}

pub(crate) async fn list(store: &Store, collection: &str) -> Result<Vec<Person>, StoreError> {
    store.documents(collection).await?.iter().map(read).collect()
}

/// Returns a new code, or `None` if this person had one recently or too many people are waiting.
pub(crate) async fn request(store: &Store, platform: &str, from: &ChatMessage) -> Result<Option<String>, StoreError> {
    let (now, pending) = (Timestamp::now(), list(store, PENDING).await?);
    let (own, others): (Vec<_>, Vec<_>) =
        pending.iter().filter(|person| person.platform == platform).partition(|person| person.user == from.user);
    let is_recent = own.iter().any(|person| now.as_second() - person.since.as_second() < SECONDS_BETWEEN_CODES);
    let mut random = [0; 8];
    if is_recent || others.len() >= MAX_PENDING || getrandom::fill(&mut random).is_err() {
        return Ok(None);
    }
    let code: String = random.iter().map(|byte| char::from(ALPHABET[usize::from(byte % 32)])).collect();
    // A stranger chose the name, and the operator reads it in a terminal.
    let name = from.user_name.chars().filter(|c| c.is_alphanumeric() || " _-.@".contains(*c)).take(48).collect();
    let person =
        Person { platform: platform.to_owned(), user: from.user.clone(), name, code: Some(code.clone()), since: now };
    store.put(PENDING, &expiring(&document_name(platform, &from.user), person, CODE_TTL)).await?;
    Ok(Some(code))
}

pub(crate) async fn approve(store: &Store, platform: &str, code: &str) -> Result<Option<Person>, StoreError> {
    let has_code = |person: &Person| person.code.as_ref().is_some_and(|it| it.eq_ignore_ascii_case(code.trim()));
    let found = list(store, PENDING).await?.into_iter().find(|it| it.platform == platform && has_code(it));
    let Some(person) = found.map(|person| Person { code: None, since: Timestamp::now(), ..person }) else {
        return Ok(None);
    };
    let name = document_name(platform, &person.user);
    store.put(PAIRED, &permanent(&name, &person)).await?;
    store.delete(PENDING, &name).await?;
    Ok(Some(person))
}

/// Returns whether the person was paired or waiting.
pub(crate) async fn revoke(store: &Store, platform: &str, user: &str) -> Result<bool, StoreError> {
    let name = document_name(platform, user);
    Ok(store.delete(PAIRED, &name).await? | store.delete(PENDING, &name).await?)
}
