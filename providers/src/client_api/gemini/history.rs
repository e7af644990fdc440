//! Reads and edits the `contents` of a Gemini request.

use std::{fmt::Write, ops::Range};

use super::fields::{config, contents, get, has_results, is_from_model, is_named, is_thought, parts, prompt};
use super::{GeminiApi, request::read_media, settings};
use crate::client_api::history::segments::{ACKNOWLEDGEMENT, Passage, introduced};
use crate::client_api::history::{History, continuation, conversation::SYSTEM_BYTES};
use crate::model::estimate::{FILE_SHRINKAGE, IMAGE_BYTES, estimate_tokens};
use crate::model::{Media, MediaKind, Thinking};
use crate::wire::ids::stable_hash;
use crate::wire::json::{Edits, Json, Out, object};

impl History for GeminiApi {
    fn prompt_fields(&self) -> &'static [&'static str] {
        &["tools", "systemInstruction", "system_instruction", "contents"]
    }

    fn estimate_tokens(&self, root: Json<'_>) -> u64 {
        let root = prompt(root);
        let fields = ["tools", "systemInstruction", "contents", "content", "requests"].map(|name| get(root, name));
        let schemas = ["responseSchema", "responseJsonSchema"].map(|name| config(root, name));
        estimate_tokens(fields.into_iter().chain(schemas).map(weight).sum::<usize>() as u64)
    }

    fn conversation_hint(&self, root: Json<'_>) -> u64 {
        let system = parts(get(root, "systemInstruction")).next().unwrap_or_default().get("text").tag();
        let mut texts = vec![&system[..system.floor_char_boundary(SYSTEM_BYTES)]];
        texts.extend(contents(root).take(1).flat_map(parts).map(|part| part.get("text").tag()));
        stable_hash(&texts)
    }

    fn continues(&self, root: Json<'_>) -> Option<u64> {
        contents(root).any(is_from_model).then(|| self.conversation_hint(root))
    }

    fn images(&self, root: Json<'_>) -> Vec<String> {
        images(root).map(|(_, image)| image.source.to_url().into_plain().into_owned()).collect()
    }

    fn with_images_as_text(&self, root: Json<'_>, texts: &[String]) -> Option<Vec<u8>> {
        let (mut edits, mut texts) = (Edits::default(), texts.iter());
        for (part, _) in images(root) {
            edits.replace(part, object! { "text": texts.next()?.as_str() });
        }
        texts.next().is_none().then(|| edits.apply(root))
    }

    fn with_context(&self, root: Json<'_>, context: &str) -> Option<Vec<u8>> {
        let last = contents(root).filter(|content| is_users(*content)).last()?;
        let mut edits = Edits::default();
        let all: Vec<_> = parts(last).map(Out::from).chain([object! { "text": context }]).collect();
        edits.replace(get(last, "parts").some()?, all);
        Some(edits.apply(root))
    }

    fn passages(&self, root: Json<'_>) -> Vec<Passage> {
        let all: Vec<_> = contents(root).collect();
        let passage = |range: Range<usize>| {
            let mut text = String::new();
            all[range.clone()].iter().for_each(|content| transcribe(*content, &mut text));
            Passage { text, tokens: estimate_tokens(all[range].iter().copied().map(weight).sum::<usize>() as u64) }
        };
        ranges(&all).into_iter().map(passage).collect()
    }

    fn with_summary(&self, root: Json<'_>, passages: usize, summary: &str) -> Option<(Vec<u8>, usize)> {
        let all: Vec<_> = contents(root).collect();
        let (old, kept) = all.split_at(ranges(&all).get(passages).filter(|_| passages > 0)?.start);
        let mut shorter = vec![content("user", introduced(summary))];
        shorter.extend(is_users(*kept.first()?).then(|| content("model", ACKNOWLEDGEMENT.to_owned())));
        shorter.extend(kept.iter().copied().map(Out::from));
        let mut edits = Edits::default();
        edits.replace(get(root, "contents"), shorter);
        Some((edits.apply(root), old.len()))
    }

    fn is_structured(&self, root: Json<'_>) -> bool {
        config(root, "responseMimeType").str().is_some_and(|kind| !kind.is_empty() && kind != "text/plain")
    }

    fn can_continue(&self, root: Json<'_>) -> bool {
        config(root, "responseLogprobs").bool() != Some(true)
    }

    fn takes_prefill(&self, root: Json<'_>) -> bool {
        settings::read_thinking(root).is_none_or(Thinking::is_off)
    }

    fn continuation(&self, root: Json<'_>, sent_text: &str, prefills: bool) -> Vec<u8> {
        let thinking = config(root, "thinkingConfig");
        // Models refuse a prefill that ends in white space.
        let sent_text = if prefills { sent_text.trim_end() } else { sent_text };
        let mut all: Vec<_> = contents(root).map(Out::from).collect();
        all.push(content("model", sent_text.to_owned()));
        all.extend((!prefills).then(|| content("user", continuation::continue_prompt(sent_text))));
        let mut edits = Edits::default();
        edits.replace(get(root, "contents"), all);
        continuation::lower_limit(
            config(root, "maxOutputTokens"),
            get(thinking, "thinkingBudget"),
            sent_text,
            &mut edits,
        );
        edits.apply(root)
    }
}

fn content(role: &'static str, text: String) -> Out<'static> {
    object! { "role": role, "parts": vec![object! { "text": text }] }
}

fn is_users(content: Json<'_>) -> bool {
    !is_from_model(content) && !has_results(content)
}

fn images(root: Json<'_>) -> impl Iterator<Item = (Json<'_>, Media<'_>)> {
    let all =
        contents(root).flat_map(parts).flat_map(|part| [part].into_iter().chain(parts(get(part, "functionResponse"))));
    all.filter_map(|part| Some((part, read_media(part).filter(|media| media.kind == MediaKind::Image)?)))
}

/// The bytes of text that cost about as much as this value.
fn weight(value: Json<'_>) -> usize {
    let field = |(key, value): (Json<'_>, Json<'_>)| match get(value, "mimeType").tag() {
        _ if is_named(key, "thoughtSignature") => 0,
        _ if !is_named(key, "inlineData") && !is_named(key, "fileData") => key.raw().len() + weight(value),
        kind if kind.starts_with("image") => IMAGE_BYTES,
        kind if kind.starts_with("text") => value.raw().len(),
        _ => IMAGE_BYTES + value.raw().len() / FILE_SHRINKAGE,
    };
    match value.is_array() || value.is_object() {
        true => value.items().map(weight).chain(value.fields().map(field)).sum(),
        false => value.raw().len(),
    }
}

/// A passage starts at each message of the user, and at each turn of the model. Results stay with their calls.
fn ranges(all: &[Json<'_>]) -> Vec<Range<usize>> {
    let starts_turn = |at: usize| is_from_model(all[at]) && !is_from_model(all[at - 1]);
    let starts: Vec<_> = (0..all.len()).filter(|&at| at == 0 || is_users(all[at]) || starts_turn(at)).collect();
    let ends = starts.iter().copied().skip(1).chain([all.len()]);
    starts.iter().zip(ends).map(|(start, end)| *start..end).collect()
}

fn transcribe(content: Json<'_>, text: &mut String) {
    let speaker = if is_users(content) { "User" } else { ["Tool", "Assistant"][usize::from(is_from_model(content))] };
    text.extend([speaker, ":"]);
    for part in parts(content).filter(|part| !is_thought(*part)) {
        let (call, result) = (get(part, "functionCall"), get(part, "functionResponse"));
        match part.get("text").str() {
            Some(words) => write!(text, " {words}"),
            None if call.exists() => {
                write!(text, " [calls {} with {}]", call.get("name").tag(), call.get("args").raw())
            }
            None if result.exists() => write!(text, " {}", result.get("response").raw()),
            None => write!(text, " [{}]", part.fields().next().unwrap_or_default().0.tag()),
        }
        .ok();
    }
    text.push('\n');
}
