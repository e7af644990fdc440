//! Generates, hashes and validates ids.

use std::iter;

use twox_hash::XxHash64;

use super::json::Json;

/// Follows the prefix of every id that Waypost generates, so that the id is recognized when a client sends it back.
const MARK: &str = "_wp0";

/// A hash that is the same on every replica and in every version.
pub fn stable_hash(parts: &[&str]) -> u64 {
    parts.iter().fold(0, |seed, part| XxHash64::oneshot(seed, part.as_bytes()))
}

pub fn fresh(prefix: &str) -> String {
    prefix.chars().chain(MARK.chars()).chain(iter::repeat_with(fastrand::alphanumeric).take(22)).collect()
}

/// Whether Waypost made this id, so that no provider knows it.
pub fn is_generated(id: &str) -> bool {
    id.find('_').is_some_and(|at| id[at..].starts_with(MARK))
}

/// Whether a name or id has only letters, digits, `_` and `-`, and at most `max_len` of them.
pub fn is_simple(name: &str, max_len: usize) -> bool {
    (1..=max_len).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

/// Nine letters and digits that depend only on `text`.
pub(crate) fn digest(text: &[&str]) -> String {
    const DIGITS: &[u8; 62] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
    let places = iter::successors(Some(stable_hash(text)), |rest| Some(rest / 62));
    places.take(9).map(|rest| char::from(DIGITS[(rest % 62) as usize])).collect()
}

pub(crate) fn id_hash(id: Json<'_>) -> Option<u64> {
    id.str().filter(|id| !id.is_empty()).map(|id| stable_hash(&[&id]))
}
