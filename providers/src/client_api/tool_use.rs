//! Where a client dialect keeps answer text, tool calls and tool results, so that they can be read and edited in place.

use std::borrow::Cow;

use crate::stream::framing::event_type;
use crate::wire::json::{Edits, Index, Json, Out};
use crate::wire::sse;

/// A *turn* is one message of a request's history, or one of the alternative answers in a whole reply.
pub(crate) trait ToolUse {
    fn turns<'a>(&self, root: Json<'a>) -> Vec<Json<'a>>;

    fn answers<'a>(&self, reply: Json<'a>) -> Vec<Json<'a>>;

    /// The turn's text, without its reasoning.
    fn texts<'a>(&self, turn: Json<'a>) -> Vec<TextAt<'a>>;

    /// The calls that the client is to run. A provider's hosted tools are not among them.
    fn calls<'a>(&self, turn: Json<'a>) -> Vec<CallAt<'a>>;

    fn results<'a>(&self, turn: Json<'a>) -> Vec<ResultAt<'a>>;

    /// Whether an event of a stream carries any part of a call.
    fn has_call(&self, kind: &str, event: Json<'_>) -> bool;

    /// Whether a client can find in a stream's `events` only the calls of `reply`, which is the same stream as one body.
    fn agrees(&self, _events: &[u8], _reply: Json<'_>) -> bool {
        true
    }

    /// Edits the request to continue after `answer`, each of whose calls failed with its error text.
    fn add_failed_calls<'a>(&self, root: Json<'a>, answer: Json<'a>, calls: &[FailedCall<'a>], edits: &mut Edits<'a>);

    /// Removes whatever else in a reply repeats its text, such as log probabilities.
    fn remove_copies_of_text(&self, _reply: Json<'_>, _edits: &mut Edits<'_>) {}
}

pub(crate) type FailedCall<'a> = (CallAt<'a>, &'a str);

#[derive(Clone, Copy)]
pub(crate) struct TextAt<'a> {
    /// A string, or an object that stands for its own JSON text.
    pub value: Json<'a>,
    /// The item of a list that holds nothing but this text, if there is one.
    pub part: Option<Json<'a>>,
}

#[derive(Clone)]
pub(crate) struct CallAt<'a> {
    pub id: Json<'a>,
    pub name: Cow<'a, str>,
    /// The object that holds the arguments, and the name of that field.
    pub holder: Json<'a>,
    pub field: &'static str,
    pub form: ArgumentsForm,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ArgumentsForm {
    /// JSON inside a string.
    Encoded,
    /// Any JSON value.
    Plain,
    /// A custom tool's input, which need not be JSON.
    FreeText,
    /// The output limit cut them off, so a stream may have held a part that the whole reply lacks.
    CutOff,
}

pub(crate) struct ResultAt<'a> {
    /// The call's id, or its name where it has none.
    pub call: Cow<'a, str>,
    pub texts: Vec<TextAt<'a>>,
    pub is_error: bool,
}

/// The texts of a `content` field, which is one string or a list of parts.
pub(crate) fn content_texts(content: Json<'_>) -> Vec<TextAt<'_>> {
    let text = |part| match Json::get(part, "text").or(part.get("refusal")).or(part) {
        value if value.is_string() => Some(TextAt { value, part: content.is_array().then_some(part) }),
        _ => None,
    };
    content.one_or_many().filter_map(text).collect()
}

/// The texts of a tool's result, with those inside its documents and search results.
pub(crate) fn result_texts(content: Json<'_>) -> Vec<TextAt<'_>> {
    let mut texts = content_texts(content);
    for part in content.items() {
        let source = part.get("source");
        let plain = Some(source.get("data")).filter(|_| source.get("type").is("text"));
        let inner = [part.get("content"), source.get("content"), part.get("stdout"), part.get("stderr")];
        // An emptied document is removed whole, but a command's output must keep both of its streams.
        let whole = (!part.get("stdout").exists()).then_some(part).filter(|_| !texts.is_empty());
        let inner = inner.into_iter().chain(plain).flat_map(content_texts);
        texts.extend(inner.map(|text| TextAt { part: whole.or(text.part), ..text }));
    }
    if texts.is_empty() && content.is_object() {
        texts.push(TextAt { value: content, part: None });
    }
    texts
}

/// Whether `holds` is true of every event, given its type and its data.
pub(crate) fn all_events(events: &[u8], mut holds: impl FnMut(&str, Json<'_>) -> bool) -> bool {
    let (mut index, mut all) = (Index::default(), true);
    let read = sse::Parser::default().push(events, |event| {
        let data = index.read(event.data).unwrap_or_default();
        all &= holds(event_type(event.name, data), data);
        Ok(())
    });
    all && read.is_ok()
}

/// The items of `list`, followed by `more`.
pub(crate) fn extended<'a>(list: Json<'a>, more: impl IntoIterator<Item = Out<'a>>) -> Out<'a> {
    list.one_or_many().map(Out::from).chain(more).collect()
}
