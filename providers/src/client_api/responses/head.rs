//! The response object and the numbered events that carry it.

use super::echo;
use crate::error::ApiError;
use crate::wire::json::{Json, Out, Text, object};
use crate::wire::{ids, sse, unix_time};

/// The fields that are the same in every copy of one response object.
#[derive(Default)]
pub(crate) struct Head<'a> {
    pub id: Text<'a>,
    pub model: Text<'a>,
    pub created: u64,
    /// An object with the request's settings. If it is absent, the defaults stand in.
    pub settings: Out<'a>,
}

impl<'a> Head<'a> {
    pub(crate) fn fresh() -> Self {
        Self { id: Text::escaped(ids::fresh("resp")), created: unix_time(), ..Self::default() }
    }

    pub(super) fn of(response: Json<'_>) -> Self {
        let [id, model] = ["id", "model"].map(|field| response.get(field).text().into_owned());
        let created = response.get("created_at").u64().unwrap_or_else(unix_time);
        Self { id, model, created, settings: Out::copy_of_fields(response) }
    }

    pub(crate) fn response(&self, status: &'a str, output: Out<'a>) -> Out<'a> {
        let mut response = object! {
            "id": self.id.clone(),
            "object": "response",
            "created_at": self.created,
            "completed_at": Out::from((status == "completed").then(unix_time)).or_null(),
            "status": status,
            "model": self.model.clone(),
            "output": output,
            "error": Out::Null,
            "incomplete_details": Out::Null,
            "usage": Out::Null,
        };
        let settings = if self.settings.is_absent() { echo::settings(Json::default()) } else { self.settings.clone() };
        if let (Out::Object(fields), Out::Object(mut settings)) = (&mut response, settings) {
            settings.retain(|(name, _)| fields.iter().all(|(own, _)| own != name));
            fields.append(&mut settings);
        }
        response
    }
}

/// Numbers the events of a stream.
#[derive(Default)]
pub(super) struct Sequence(pub u64);

impl Sequence {
    pub(super) fn write(&mut self, kind: &str, event: Out<'_>, out: &mut Vec<u8>) {
        sse::write(kind, &event.typed(kind).with("sequence_number", self.next()), out);
    }

    pub(super) fn next(&mut self) -> u64 {
        let number = self.0;
        self.0 = number.saturating_add(1);
        number
    }

    pub(super) fn fail(&mut self, head: &Head<'_>, error: &ApiError, out: &mut Vec<u8>) {
        if self.0 == 0 {
            self.write("response.created", object! { "response": head.response("in_progress", Out::EMPTY_ARRAY) }, out);
        }
        let code = super::edits::ResponseEdits::error_code(error);
        let error = object! { "code": code, "message": error.message.as_str(), "attempts": error.attempts.as_ref() };
        let response = head.response("failed", Out::EMPTY_ARRAY).with("error", error);
        self.write("response.failed", object! { "response": response }, out);
    }
}
