//! Encodes the conversation as Gemini's `contents`.

use std::collections::VecDeque;

use waypost_providers::gemini::{NO_SIGNATURE, ON_A_CALL};
use waypost_providers::json::{Out, Text};
use waypost_providers::model::{Media, MediaKind, Part, Role, Source, ToolResult, Turn};
use waypost_providers::{Changes, Failure, Result, object};

use super::{Family, Gemini};

pub(super) fn encode<'a>(api: Gemini, family: Family, turns: &'a [Turn<'a>], changes: &mut Changes) -> Result<Out<'a>> {
    let mut contents = Vec::with_capacity(turns.len());
    for turn in turns {
        let role = if turn.role == Role::Assistant { "model" } else { "user" };
        let mut parts = parts(api, family, turn, changes)?;
        // Gemini 3 mistakes a content that mixes tool results with other parts for a model turn, and refuses it.
        let results = turn.parts().take_while(|part| matches!(part, Part::Result(_))).count();
        let rest = if family == Family::Three { parts.split_off(results) } else { Vec::new() };
        let filled = [parts, rest].into_iter().filter(|parts| !parts.is_empty());
        contents.extend(filled.map(|parts| object! { "role": role, "parts": parts }));
    }
    Ok(contents.into())
}

fn parts<'a>(dialect: Gemini, family: Family, turn: &'a Turn<'a>, changes: &mut Changes) -> Result<Vec<Out<'a>>> {
    let id = |id: &'a Text<'a>| (dialect == Gemini::Api).then_some(id);
    // A signature goes back on the part that it came with, which is the one after its reasoning.
    let (mut for_next_part, mut for_calls) = (None, VecDeque::new());
    let mut needs_signature = family.needs_signatures();
    let mut parts = Vec::with_capacity(turn.blocks.len());
    for part in turn.parts() {
        parts.push(match part {
            Part::Text(text) => object! { "text": text, "thoughtSignature": for_next_part.take() },
            Part::Media(file) => media(file)?,
            Part::Reasoning(reasoning) => {
                let signature = &reasoning.signature;
                if signature.label.as_escaped() == ON_A_CALL {
                    for_calls.push_back(&signature.value);
                } else if !signature.value.is_empty() {
                    for_next_part = Some(&signature.value);
                }
                if reasoning.text.is_empty() {
                    continue;
                }
                object! { "text": &reasoning.text, "thought": true }
            }
            Part::Call(call) => {
                let mut signature = Out::from(for_calls.pop_front().or_else(|| for_next_part.take()));
                // Gemini signs only the first of several parallel calls, so only that one needs a placeholder.
                if std::mem::take(&mut needs_signature) && signature.is_absent() {
                    changes.rewrote("thought_signature");
                    signature = NO_SIGNATURE.into();
                }
                let arguments = Out::Raw(call.arguments.as_ref().into());
                let call = object! { "id": id(&call.id), "name": &call.name, "args": arguments };
                object! { "functionCall": call, "thoughtSignature": signature }
            }
            Part::Result(result) => object! { "functionResponse": response(result)?.with("id", id(&result.id)) },
            Part::Opaque(_) => continue,
        });
    }
    parts.extend(for_next_part.map(|signature| object! { "text": "", "thoughtSignature": signature }));
    Ok(parts)
}

fn response<'a>(result: &'a ToolResult<'a>) -> Result<Out<'a>> {
    let files = result.content.iter().filter_map(|part| if let Part::Media(file) = part { Some(file) } else { None });
    let files = files.map(media).collect::<Result<Out<'_>, _>>()?;
    let outcome = object! {}.with(if result.is_error { "error" } else { "output" }, result.text());
    Ok(object! { "name": &result.name, "response": outcome, "parts": files.unless_empty() })
}

fn media<'a>(file: &'a Media<'a>) -> Result<Out<'a>> {
    match &file.source {
        Source::Data { media_type, base64 } => {
            Ok(object! { "inlineData": object! { "mimeType": media_type.as_ref(), "data": base64 } })
        }
        Source::Url(url) if url.as_escaped().starts_with("http") => {
            Ok(object! { "fileData": object! { "mimeType": guess_type(file.kind, url), "fileUri": url } })
        }
        // Google would read a bucket URL with the operator's permissions, on behalf of any caller.
        Source::Url(_) => Err(Failure::unsupported("a file for Gemini must be inline, or at an HTTP URL")),
    }
}

/// Vertex demands a type even for a file that it fetches itself.
fn guess_type(kind: MediaKind, url: &Text<'_>) -> &'static str {
    let path = url.as_escaped().split(['?', '#']).next().unwrap_or_default();
    match (kind, path.rsplit('.').next().unwrap_or_default().to_ascii_lowercase().as_str()) {
        (MediaKind::Image, "png") => "image/png",
        (MediaKind::Image, "webp") => "image/webp",
        (MediaKind::Image, "gif") => "image/gif",
        (MediaKind::Image, _) => "image/jpeg",
        (MediaKind::Document, _) => "application/pdf",
        (MediaKind::Audio, "wav") => "audio/wav",
        (MediaKind::Audio, _) => "audio/mpeg",
    }
}
