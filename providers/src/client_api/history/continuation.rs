//! Appends to a conversation, which keeps its cached prefix: a plugin's context, or a request to continue an answer.

use super::Layout;
use crate::dialect::LIMIT_FIELDS;
use crate::wire::json::{Edits, Json, Out, object};

pub(crate) const LAST_WORDS_BYTES: usize = 40;
/// The lowest output limit that the Responses API accepts.
const MIN_OUTPUT_TOKENS: u64 = 16;
const BYTES_A_TOKEN: u64 = 4;

pub(crate) fn request_body(layout: Layout, root: Json<'_>, sent_text: &str, prefills: bool) -> Vec<u8> {
    let Layout { field, assistant_text: kind, .. } = layout;
    let message = |role: &'static str, content: Out<'static>| object! { "role": role, "content": content };
    // Models that take a prefill refuse one that ends in white space.
    let sent_text = if prefills { sent_text.trim_end() } else { sent_text };

    let history = root.get(field);
    let mut turns: Vec<Out<'_>> = match history.is_string() {
        true => vec![message("user", Out::copy_of(history))],
        false => history.items().map(Out::from).collect(),
    };
    match history.items().last().filter(|last| last.get("role").is("assistant")) {
        Some(prefill) => {
            turns.pop();

            turns.push(Out::fields_of(prefill).with("content", continued(prefill.get("content"), kind, sent_text)));
        }
        None => turns.push(message("assistant", sent_text.to_owned().into())),
    }
    if !prefills {
        turns.push(message("user", continue_prompt(sent_text).into()));
    }

    let mut edits = Edits::default();
    edits.set(root, field, turns);
    for limit in LIMIT_FIELDS.map(|field| root.get(field)) {
        lower_limit(limit, root.get("thinking").get("budget_tokens"), sent_text, &mut edits);
    }
    edits.apply(root)
}

/// Takes the text that was sent off an output limit, and leaves room for the thinking budget.
pub(crate) fn lower_limit(limit: Json<'_>, budget: Json<'_>, sent_text: &str, edits: &mut Edits<'_>) {
    let least = MIN_OUTPUT_TOKENS.max(budget.u64().unwrap_or(0).saturating_add(1));
    if let Some(asked) = limit.u64() {
        edits.replace(limit, asked.saturating_sub(sent_text.len() as u64 / BYTES_A_TOKEN).max(least).min(asked));
    }
}

/// Appends the partial answer to the prefill that the client itself sent.
fn continued<'a>(content: Json<'a>, kind: &'a str, sent_text: &'a str) -> Out<'a> {
    match content.is_array() {
        true => content.items().map(Out::from).chain([object! { "type": kind, "text": sent_text }]).collect(),
        false => format!("{}{sent_text}", content.str().unwrap_or_default()).into(),
    }
}

/// Asks the model to repeat its last words, because no reply starts mid-word or with a space. The repeat is trimmed.
pub(crate) fn continue_prompt(sent_text: &str) -> String {
    let sent_text = sent_text.trim_end();
    let tail = &sent_text[sent_text.ceil_char_boundary(sent_text.len().saturating_sub(LAST_WORDS_BYTES))..];
    let whole_words = tail.split_once(char::is_whitespace).filter(|_| tail.len() < sent_text.len());
    let last_words = whole_words.map_or(tail, |(_, words)| words.trim_start());
    format!(
        "Your last message was cut off. Continue it from where it stopped, with no preamble and no apology. \
         Start by repeating its last words exactly:\n\n{last_words}"
    )
}

/// Appends `context` to the last user message. A message that holds tool results does not count as the user's.
pub(crate) fn with_context(layout: Layout, root: Json<'_>, context: &str) -> Option<Vec<u8>> {
    let history = root.get("messages").or(root.get("input"));
    let is_users = |message: &Json<'_>| {
        message.get("role").is("user") && !message.get("content").items().any(|part| part.get("type").is("tool_result"))
    };
    let content = if history.is_string() { history } else { history.items().filter(is_users).last()?.get("content") };
    let mut edits = Edits::default();
    match content.str() {
        Some(text) => edits.replace(content, format!("{text}\n\n{context}")),
        None => {
            let added = object! { "type": layout.user_text, "text": context };
            edits.replace(content.some()?, content.items().map(Out::from).chain([added]).collect::<Vec<_>>());
        }
    }
    Some(edits.apply(root))
}
