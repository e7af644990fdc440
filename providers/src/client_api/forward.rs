//! The edits that all dialects share when a request is forwarded. Bytes that no edit touches are sent unchanged.

use http::HeaderMap;

use crate::catalog::ModelRules;
use crate::classify::OptionalParts;
use crate::dialect::Target;
use crate::memory::Issuer;
use crate::model::{Changes, SchemaSubset};
use crate::translate::schema;
use crate::wire::json::{Edits, Json, Out};

pub(crate) struct Forward<'a> {
    /// The client's headers, already reduced to those that may be forwarded.
    pub headers: &'a HeaderMap,
    pub streams: bool,
    pub target: &'a Target<'a>,
    pub family: &'static ModelRules,
    pub root: Json<'a>,
    pub issuer: Issuer,
    pub edits: Edits<'a>,
    pub changes: Changes,
    pub optional: OptionalParts,
    pub dropped: Vec<&'a str>,
}

impl<'a> Forward<'a> {
    /// Reads a top-level field. A field that has been dropped reads as missing.
    pub(crate) fn get(&self, field: &str) -> Json<'a> {
        if self.dropped.contains(&field) { Json::default() } else { self.root.get(field) }
    }

    /// Sets a top-level field, unless the provider refuses it.
    pub(crate) fn set(&mut self, field: &'a str, value: impl Into<Out<'a>>) {
        if !self.dropped.contains(&field) {
            self.edits.set(self.root, field, value);
        }
    }

    pub(crate) fn drop_field(&mut self, field: &'a str) {
        self.dropped.push(field);
        if self.edits.remove(self.root, field) {
            self.changes.dropped(field);
        }
    }

    /// Adjusts the output limit in `field` to the target, and returns the limit that will be sent.
    pub(crate) fn fit_limit(&mut self, field: &'a str) -> Option<u64> {
        let asked = self.get(field).u64();
        let left_to_others = asked.or(self.target.output_cap).is_none()
            && (!self.get(field).is_null() || self.target.extra_body.contains_key(field));
        if left_to_others || self.dropped.contains(&field) {
            return None;
        }
        self.target.adjusted_limit(field, asked, &mut self.changes).inspect(|limit| self.set(field, *limit)).or(asked)
    }

    /// Some chat templates accept a system message only in first place, so a retry with plain history sends a later one
    /// as a user message. Returns whether it did.
    pub(crate) fn demote_late_system(&mut self, message: Json<'a>) -> bool {
        if !matches!(message.get("role").tag(), "system" | "developer") {
            return false;
        }
        self.optional.system_turns = !self.target.plain_history;
        if self.target.plain_history {
            self.edits.set(message, "role", "user");
            self.changes.rewrote("system_message");
        }
        self.target.plain_history
    }

    pub(crate) fn fit_call_id(&mut self, id: Json<'a>) {
        if let Some(new) = id.str().and_then(|id| self.target.adjusted_call_id(&id, &mut self.changes)) {
            self.edits.replace(id, new);
        }
    }

    /// Replaces a call's blank arguments with `{}`. Otherwise every later turn of the conversation would be refused.
    pub(crate) fn fill_arguments(&mut self, call: Json<'a>) {
        let arguments = call.get("arguments");
        if call.is_object() && (arguments.is_null() || (arguments.is_string() && arguments.text().is_blank())) {
            self.edits.set(call, "arguments", "{}");
            self.changes.rewrote("blank_arguments");
        }
    }

    /// Adjusts the effort level at `holder[key]` to one that the target accepts.
    pub(crate) fn fit_effort(&mut self, holder: Json<'a>, key: &'a str) {
        let effort = holder.get(key).tag();
        if effort.is_empty() {
            return;
        }
        match self.target.effort_name("reasoning_effort", effort, &mut self.changes) {
            Some(name) if name == effort => {}
            Some(name) => self.edits.set(holder, key, name),
            None => _ = self.edits.remove(holder, key),
        }
    }

    /// Rewrites the schema at `tool[key]`, if the model is known to refuse it as written.
    pub(crate) fn fit_tool_schema(&mut self, tool: Json<'a>, key: &'a str) {
        let is_demanding =
            self.target.quirks.standard_only || matches!(self.family.schemas, Some(SchemaSubset::StrictOrAny { .. }));
        if (self.family.is_known() || is_demanding)
            && schema::is_refused_for_tool(tool.get(key), is_demanding)
            && let Some(fitted) = schema::for_tool(tool.get(key))
        {
            self.edits.set(tool, key, &fitted);
            self.changes.rewrote("tool_schema");
        }
    }

    /// Applies the quirks that every generation request shares: a fixed temperature, and stream-only providers.
    pub(crate) fn fit_generation(&mut self) {
        let quirks = self.target.quirks;
        if let Some(fixed) = quirks.temperature(self.target.model).and_then(|fixed| fixed.as_f64())
            && self.get("temperature").f64() != Some(fixed)
        {
            self.set("temperature", fixed);
            self.changes.set("temperature", fixed);
        }
        if quirks.stream_only && !self.streams {
            self.set("stream", true);
        }
    }
}
