//! Writes a target's default settings into a request. They are written in the client's own dialect, so that they are
//! then adapted to the target like any setting that the client sent.

use waypost_config::RequestDefaults;

use crate::dialect::{LIMIT_FIELDS, Target};
use crate::model::Changes;
use crate::wire::json::{Edits, Json, Out};

pub(crate) struct Defaults<'a> {
    pub root: Json<'a>,
    pub target: &'a Target<'a>,
    /// `reasoning_effort` is `None` if the request already says how much to reason.
    pub values: RequestDefaults,
    pub edits: Edits<'a>,
    pub changes: &'a mut Changes,
}

impl<'a> Defaults<'a> {
    /// Sets `effort` inside the top-level object `holder`, and keeps that object's other fields.
    pub(super) fn set_effort_in(&mut self, holder: &'a str, effort: &'a str) {
        self.edits.set(self.root, holder, Out::fields_of(self.root.get(holder)).with("effort", effort));
        self.changes.set("reasoning_effort", effort);
    }

    /// Adds the temperature, and the output limit under the name `limit_field`, unless the request has its own.
    pub(super) fn add_temperature_and_limit(&mut self, limit_field: &'a str) {
        let Self { root, target, values, edits, changes } = self;
        if let Some(temperature) = values.temperature.filter(|_| root.get("temperature").is_null()) {
            edits.set(*root, "temperature", temperature);
            changes.set("temperature", temperature);
        }
        if let Some(limit) = values.max_tokens.filter(|_| LIMIT_FIELDS.iter().all(|field| root.get(field).is_null())) {
            let limit = target.adjusted_limit(limit_field, Some(limit), changes).unwrap_or_else(|| {
                changes.set(limit_field, limit);
                limit
            });
            edits.set(*root, limit_field, limit);
        }
    }
}
