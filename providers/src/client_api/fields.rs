//! Reads and checks top-level fields of a request.

use crate::error::ApiError;
use crate::wire::json::Json;

/// Reads a field that may be missing or null. If `read` rejects its value, the error says that it must be `expected`.
pub(crate) fn optional<'a, T>(
    root: Json<'a>,
    field: &'static str,
    expected: &str,
    read: impl Fn(Json<'a>) -> Option<T>,
) -> Result<Option<T>, ApiError> {
    let wrong_type = || ApiError::invalid("invalid_type", Some(field), format!("`{field}` must be {expected}."));
    root.get(field).some().map(|value| read(value).ok_or_else(wrong_type)).transpose()
}

pub(super) fn require_prompt(root: Json<'_>, field: &'static str, takes_string: bool) -> Result<(), ApiError> {
    let expected = if takes_string { "a string or an array" } else { "an array" };
    optional(root, field, expected, |value| (value.is_array() || (takes_string && value.is_string())).then_some(()))?
        .ok_or_else(|| ApiError::missing(field))
}
