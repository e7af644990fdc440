//! Reads a Gemini request into the shared model.

use std::collections::VecDeque;

use super::fields::{contents, get, is_from_model, is_named, is_thought, parts};
use super::{references::is_public_url, schema::to_json_schema, settings, signature};
use crate::dialect::{Target, gemini::NAME};
use crate::error::{Failure, Result};
use crate::model::{
    Call, Changes, Media, MediaKind, Opaque, Part, Request, Role, Source, Tool, ToolChoice, ToolResult,
};
use crate::wire::ids;
use crate::wire::json::{Json, Out, Text};

const HANDLED: [&str; 8] =
    ["model", "models", "stream", "contents", "systemInstruction", "tools", "toolConfig", "generationConfig"];
/// Gemini allows no more declarations than this, and so hardly more calls in one turn.
const MAX_PENDING_CALLS: usize = 512;

pub(super) fn read_request<'a>(root: Json<'a>, target: &Target<'_>, changes: &mut Changes) -> Result<Request<'a>> {
    if !get(root, "cachedContent").is_empty() {
        return Err(Failure::unsupported("`cachedContent` is stored at Google; send the content itself"));
    }
    let mut request = settings::read(root, target, changes)?;
    let unknown =
        root.fields().filter(|(key, value)| !value.is_empty() && !HANDLED.iter().any(|it| is_named(*key, it)));
    unknown.for_each(|(key, _)| changes.dropped(key.tag()));
    read_tools(root, &mut request, changes);

    let system = get(root, "systemInstruction");
    for part in system.one_or_many().flat_map(|it| if it.is_string() { vec![it] } else { parts(it).collect() }) {
        match part.get("text").or(part) {
            text if text.is_string() => request.push(Role::System, Part::Text(text.text())),
            _ => return Err(Failure::unsupported("only Gemini takes more than text in `systemInstruction`")),
        }
    }
    let mut reader = HistoryReader { request, changes, pending: VecDeque::new(), calls: 0, leading_reasoning: 0 };
    for content in contents(root) {
        let role = if is_from_model(content) { Role::Assistant } else { Role::User };
        parts(content).try_for_each(|part| reader.read(role, part))?;
    }
    Ok(reader.request)
}

fn read_tools<'a>(root: Json<'a>, request: &mut Request<'a>, changes: &mut Changes) {
    for (kind, value) in get(root, "tools").one_or_many().flat_map(Json::fields).filter(|(_, it)| !it.is_null()) {
        if !is_named(kind, "functionDeclarations") {
            changes.dropped(format_args!("tool.{}", kind.tag()));
            continue;
        }
        for declared in value.one_or_many() {
            let mut tool = Tool::function(declared, get(declared, "parametersJsonSchema"));
            if let Some(own) = get(declared, "parameters").some().filter(|own| !own.is_empty()) {
                tool.schema = Out::from(&to_json_schema(own));
            }
            request.tools.push(tool);
        }
    }
    let calling = get(get(root, "toolConfig"), "functionCallingConfig");
    let allowed: Vec<_> = get(calling, "allowedFunctionNames").one_or_many().map(Json::text).collect();
    request.tool_choice = match (get(calling, "mode").tag().to_ascii_uppercase().as_str(), allowed.as_slice()) {
        ("NONE", _) => Some(ToolChoice::None),
        ("ANY", [only]) => Some(ToolChoice::Named(only.clone())),
        ("ANY", _) => Some(ToolChoice::Required),
        _ => None,
    };
    if !allowed.is_empty() && !matches!(request.tool_choice, Some(ToolChoice::Named(_))) {
        let allowed: std::collections::HashSet<_> = allowed.into_iter().collect();
        request.tools.retain(|tool| allowed.contains(&tool.name));
    }
}

struct HistoryReader<'a, 'c> {
    request: Request<'a>,
    changes: &'c mut Changes,
    /// The id and the name of each call of the model's latest turn that has no result yet.
    pending: VecDeque<(Text<'a>, Text<'a>)>,
    calls: usize,
    /// How many blocks of reasoning the model's latest turn starts with.
    leading_reasoning: usize,
}

impl<'a> HistoryReader<'a, '_> {
    fn read(&mut self, role: Role, part: Json<'a>) -> Result<()> {
        if role == Role::Assistant && self.request.turns.last().is_none_or(|turn| turn.role != role) {
            self.pending.clear();
            self.leading_reasoning = 0;
        }
        let (call, result) = (get(part, "functionCall"), get(part, "functionResponse"));
        let read = if call.is_object() {
            self.read_reasoning(get(part, "thoughtSignature"));
            self.read_call(call)
        } else if result.is_object() {
            self.read_result(result)?
        } else if is_thought(part) || part.fields().all(|(key, it)| it.is_null() || is_named(key, "thoughtSignature")) {
            // The reasoning that a provider needs back is in the signature of the call that it led to.
            return Ok(());
        } else if ["executableCode", "codeExecutionResult"].iter().any(|name| get(part, name).is_object()) {
            Part::Opaque(Opaque { dialect: NAME, json: part, essential: false })
        } else if part.get("text").is("") {
            return Ok(());
        } else {
            read_content(part)?
        };
        self.request.push(role, read);
        Ok(())
    }

    fn read_reasoning(&mut self, signature: Json<'_>) {
        let Some(carried) = signature::read(signature) else {
            return signature.some_text().into_iter().for_each(|_| self.changes.dropped("signatures"));
        };
        for carried in carried {
            let starts_turn = carried.starts_turn;
            let Some(reasoning) = carried.into_reasoning().map(Part::Reasoning) else { continue };
            // Only the first call of a turn can bring its leading reasoning, so the blocks are shifted just once.
            let is_first_call = self.pending.is_empty() && self.leading_reasoning < MAX_PENDING_CALLS;
            match self.request.turns.last_mut().filter(|turn| turn.role == Role::Assistant) {
                Some(turn) if starts_turn && is_first_call => {
                    turn.blocks.insert(self.leading_reasoning.min(turn.blocks.len()), reasoning.into());
                }
                _ => self.request.push(Role::Assistant, reasoning),
            }
            self.leading_reasoning += usize::from(starts_turn);
        }
    }

    fn read_call(&mut self, call: Json<'a>) -> Part<'a> {
        let (name, arguments) = (call.get("name").text(), call.get("args").some().map_or("{}", Json::raw));
        // The id must be the same in every later request, or the provider's prompt cache would miss.
        let made_up = || Text::plain(format!("call_{}", ids::digest(&[&self.calls.to_string(), name.as_escaped()])));
        let id = call.get("id").some_text().unwrap_or_else(made_up);
        self.calls += 1;
        if self.pending.len() < MAX_PENDING_CALLS {
            self.pending.push_back((id.clone(), name.clone()));
        }
        Part::Call(Call { id, name, arguments: arguments.into(), ..Call::default() })
    }

    /// A result answers the call with its id, or else the first call with its name.
    fn read_result(&mut self, result: Json<'a>) -> Result<Part<'a>> {
        let (own_id, name, response) = (result.get("id").text(), result.get("name").text(), result.get("response"));
        let by_id = self.pending.iter().position(|(id, _)| *id == own_id);
        let at = by_id.or_else(|| self.pending.iter().position(|(_, called)| *called == name));
        let id = at.and_then(|at| self.pending.remove(at)).map_or(own_id, |(id, _)| id);

        let (key, only) = response.fields().next().filter(|_| response.fields().count() == 1).unwrap_or_default();
        let is_wrapper = only.is_string() && matches!(key.tag(), "output" | "result" | "content" | "error");
        let text = if is_wrapper { only.text() } else { Text::plain(response.raw()) };
        let content =
            [Ok(Part::Text(text))].into_iter().chain(parts(result).map(read_content)).collect::<Result<_>>()?;
        Ok(Part::Result(ToolResult { id, name, content, is_error: key.is("error") }))
    }
}

fn read_content(part: Json<'_>) -> Result<Part<'_>> {
    if part.get("text").is_string() {
        return Ok(Part::Text(part.get("text").text()));
    }
    read_media(part).map(Part::Media).ok_or_else(|| {
        let kind = part.fields().find(|(_, value)| !value.is_null()).unwrap_or_default().0.tag();
        Failure::unsupported(format!("this `{kind:.64}` part needs a provider that speaks Gemini"))
    })
}

pub(super) fn read_media(part: Json<'_>) -> Option<Media<'_>> {
    let file = get(part, "inlineData").or(get(part, "fileData"));
    let (media_type, data, url) =
        (get(file, "mimeType").str().unwrap_or_default(), file.get("data"), get(file, "fileUri"));
    let kind = match media_type.split('/').next() {
        Some("image") => MediaKind::Image,
        Some("audio") => MediaKind::Audio,
        Some("video") => return None,
        _ => MediaKind::Document,
    };
    let source = match data.is_string() {
        true => Source::Data { media_type, base64: standard_base64(data) },
        false => Source::Url(url.some_text().filter(|url| !media_type.is_empty() && is_public_url(&url.to_plain()))?),
    };
    Some(Media::new(kind, source))
}

/// Google's Python SDK writes the URL-safe alphabet, which other providers refuse.
fn standard_base64(data: Json<'_>) -> Text<'_> {
    match memchr::memchr2(b'-', b'_', data.tag().as_bytes()) {
        Some(_) => Text::escaped(data.tag().replace('-', "+").replace('_', "/")),
        None => data.text(),
    }
}
