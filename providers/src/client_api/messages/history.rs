//! Edits a forwarded Messages history, parts of which other providers may have written.

use crate::client_api::forward::Forward;
use crate::dialect::Capabilities;
use crate::error::Result;
use crate::translate::fit::CallIds;
use crate::wire::file_type;
use crate::wire::json::{Json, Out, object};

/// Edits the history, and returns whether it allows budgeted thinking: an open tool loop must have begun with it.
pub(super) fn fit(request: &mut Forward<'_>) -> Result<bool> {
    let mut needs = Capabilities { tools: !request.root.get("tools").is_empty(), ..Capabilities::default() };
    let (mut ids, mut loop_thinks) = (CallIds::default(), None);
    // System messages between a call and its result are postponed until after the result.
    let (mut awaits_results, mut postponed) = (false, Vec::new());
    let mut messages = request.root.get("messages").items().peekable();
    while let Some(message) = messages.next() {
        let content = message.get("content");
        let has = |kind| content.items().any(|block| block.get("type").is(kind));
        match message.get("role").tag() {
            "system" => fit_system(request, message, awaits_results.then_some(&mut postponed)),
            // An empty last message is a prefill, and is sent as it is.
            "assistant" if content.is_empty() && messages.peek().is_none() => {}
            "assistant" => {
                if let Some(thinks) = fit_assistant(request, message, &mut ids) {
                    loop_thinks = loop_thinks.or(Some(thinks).filter(|_| has("tool_use") || thinks));
                    awaits_results = has("tool_use");
                }
            }
            _ => {
                fit_user(request, content, &ids, &mut needs);
                loop_thinks = loop_thinks.filter(|_| has("tool_result"));
                awaits_results = false;
                postponed.drain(..).for_each(|system| request.edits.insert_after(message, system));
            }
        }
    }
    if !postponed.is_empty() {
        request.changes.dropped("system_message");
    }
    request.target.check(needs)?;
    Ok(loop_thinks != Some(false))
}

fn fit_system<'a>(request: &mut Forward<'a>, message: Json<'a>, postponed: Option<&mut Vec<Out<'a>>>) {
    if request.target.quirks.system_messages && !request.target.plain_history {
        request.optional.system_turns = true;
        return;
    }
    request.changes.rewrote("system_message");
    let content = message.get("content");
    let texts = content.items().filter(|block| block.get("type").is("text"));
    let content = if content.is_array() { Out::from_iter(texts).unless_empty() } else { content.into() };
    match (content.is_absent(), postponed) {
        (false, None) => return request.edits.replace(message, object! { "role": "user", "content": content }),
        (false, Some(postponed)) => postponed.push(object! { "role": "user", "content": content }),
        (true, _) => {}
    }
    request.edits.remove_item(message);
}

fn fit_user<'a>(request: &mut Forward<'a>, content: Json<'a>, ids: &CallIds<'a>, needs: &mut Capabilities) {
    for block in content.items() {
        for part in [block].into_iter().chain(block.get("content").items()) {
            needs.images |= part.get("type").is("image");
            let (source, stated) = (part.get("source"), part.get("source").get("media_type"));
            if stated.tag().starts_with("image/")
                && let Some(actual) = file_type::of_base64(source.get("data").tag())
                && actual.starts_with("image/")
                && !stated.is(actual)
            {
                request.edits.replace(stated, actual);
                request.changes.rewrote("media_type");
            }
            needs.files |= part.get("type").is("document") && !part.get("source").get("type").is("text");
        }
        let id = block.get("tool_use_id");
        if block.get("type").is("tool_result")
            && let Some(new) = ids.result(&id.text(), request.target, &mut request.changes)
        {
            request.edits.replace(id, new);
        }
    }
}

/// Edits an assistant message. Returns whether it still has thinking, or `None` if the message was removed.
fn fit_assistant<'a>(request: &mut Forward<'a>, message: Json<'a>, ids: &mut CallIds<'a>) -> Option<bool> {
    let content = message.get("content");
    let (mut thinks, mut has_more, mut blanks) = (false, !content.text().is_empty(), Vec::new());
    for block in content.items() {
        match block.get("type").tag() {
            "thinking" | "redacted_thinking" => thinks |= keep_thinking(request, block),
            "text" if block.get("text").text().is_blank() => blanks.push(block),
            "text" if block.get("citations").first().get("encrypted_index").is("") => {
                has_more = true;
                request.edits.remove(block, "citations");
                request.changes.dropped("citations");
            }
            kind => {
                has_more = true;
                let id = block.get("id");
                if kind == "tool_use"
                    && let Some(new) = ids.call(id.text(), request.target, &mut request.changes)
                {
                    request.edits.replace(id, new);
                }
            }
        }
    }
    // A message with the provider's own thinking must go back exactly as written, blank text included.
    if !thinks && !blanks.is_empty() {
        blanks.into_iter().for_each(|block| request.edits.remove_item(block));
        request.changes.dropped("blank_text");
    }
    if thinks || has_more {
        return Some(thinks);
    }
    request.edits.remove_item(message);
    request.changes.dropped("empty_message");
    None
}

fn keep_thinking<'a>(request: &mut Forward<'a>, block: Json<'a>) -> bool {
    let is_kept = match block.get("signature").or(block.get("data")).tag() {
        "" => request.target.quirks.unsigned_thinking,
        signature => !request.target.plain_history && !request.issuer.is_foreign(signature),
    };
    request.optional.signatures |= is_kept && !request.target.plain_history;
    if !is_kept {
        request.edits.remove_item(block);
        request.changes.dropped("reasoning");
    }
    is_kept
}
