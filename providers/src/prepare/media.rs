//! Builds a media request for one target.

use waypost_config::JsonObject;

use super::reader::{ReplyKind, ReplyReader};
use super::{Prepared, extra_body::RESERVED_FIELDS};
use crate::dialect::Target;
use crate::error::{Failure, FailureKind, Result};
use crate::media::{Media, MediaCall, MediaRequest, reply::ExpectedReply, rerank::Ranking};
use crate::model::Changes;
use crate::request::{Inbound, media::MediaParts};

impl MediaParts {
    pub(crate) fn prepare(&self, inbound: &Inbound, target: &Target<'_>) -> Result<Prepared> {
        let Self { media, units, .. } = *self;
        let named = |name: &str| self.codecs.iter().find(|(own, _)| own == name).map(|(_, codec)| codec.clone());
        let codec = named(target.provider).or_else(|| named(target.dialect.name()));
        let codec = codec.ok_or_else(|| Failure::unsupported(format!("it does not serve {}", media.registry())))?;
        if let Some(owner) = self.credential.as_deref().filter(|owner| *owner != target.credential) {
            let message = format!("only {owner} can see this job, and that credential is resting; ask again later");
            return Err(Failure::new(FailureKind::Unconfigured, message));
        }

        let mut changes = Changes::default();
        let mut fields = fields_for(inbound, target, &mut changes)?;
        let ranking = (media == Media::Rerank).then(|| Ranking::take_from(&mut fields));
        let request = MediaRequest { media, model: target.model, fields, form: self.form.as_deref() };
        let wants_text = matches!(request.text("response_format"), Some("text" | "srt" | "vtt"));
        let MediaCall { method, path, headers, body } = codec.encode(request, &mut changes)?;
        let is_priced_by_token = target.info.cost.as_ref().is_some_and(|cost| cost.unit.is_none_or(|usd| usd == 0.0));
        let altered = codec.translates() || !changes.is_empty();
        let expected = Box::new(ExpectedReply { media, codec, units, wants_text, is_priced_by_token, ranking });
        let reader = ReplyReader { altered, ..ReplyReader::new(inbound, target, ReplyKind::Media(expected)) };
        Ok(Prepared { method, path, headers, body, changes: changes.into_tokens(), reader, batches: Vec::new() })
    }
}

fn fields_for(inbound: &Inbound, target: &Target<'_>, changes: &mut Changes) -> Result<JsonObject> {
    let unreadable = |error| Failure::new(FailureKind::Invalid, format!("The request body can't be read: {error}."));
    let mut fields: JsonObject = serde_json::from_slice(inbound.bytes()).map_err(unreadable)?;
    fields.retain(|field, value| !value.is_null() && field != "model" && field != "models");
    fields.retain(|field, value| field != "provider" || !value.is_object());
    for field in target.quirks.dropped_fields(target.model) {
        if fields.shift_remove(field).is_some() {
            changes.dropped(field);
        }
    }
    for (field, value) in target.extra_body.iter().filter(|(field, _)| !RESERVED_FIELDS.contains(&field.as_str())) {
        fields.entry(field).or_insert_with(|| value.clone());
    }
    Ok(fields)
}
