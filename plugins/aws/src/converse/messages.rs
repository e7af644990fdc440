//! Encodes the conversation as Converse's `messages`.

use waypost_providers::json::{Out, Text};
use waypost_providers::model::{Block, Cache, Media, MediaKind, Part, Reasoning, Role, Source, ToolResult, Turn};
use waypost_providers::{Changes, Failure, Result, Target, object};

use super::Family;

// Placeholders for the places where Bedrock requires text, because it refuses blank text.
const NO_OUTPUT: &str = "(no output)";
const ATTACHED: &str = "(document attached)";
const FILLER: &str = "(continuing)";

const MAX_NAME_BYTES: usize = 100;

pub(super) struct Writer<'c> {
    family: Family,
    /// Whether the model supports the one-hour prompt cache. Only Claude does, from version 4.5.
    caches_for_an_hour: bool,
    documents: usize,
    changes: &'c mut Changes,
}

impl<'c> Writer<'c> {
    pub(super) fn new(target: &Target<'_>, changes: &'c mut Changes) -> Self {
        let family = Family::of(target);
        let is_earlier = ["claude-3", "-4-2025", "-4-1-2025"].iter().any(|name| target.model.contains(name));
        Self { family, caches_for_an_hour: family != Family::Nova && !is_earlier, documents: 0, changes }
    }

    pub(super) fn messages<'a>(&mut self, turns: &'a [Turn<'a>]) -> Result<Out<'a>> {
        let mut messages = Vec::with_capacity(turns.len());
        for turn in turns {
            let (role, other) =
                if turn.role == Role::Assistant { ("assistant", "user") } else { ("user", "assistant") };
            let (tools, rest): (Vec<_>, Vec<_>) =
                turn.blocks.iter().partition(|block| matches!(block.part, Part::Call(_) | Part::Result(_)));
            if self.family != Family::SeparateToolBlocks || tools.is_empty() || rest.is_empty() {
                messages.push(message(role, self.blocks(&turn.blocks)?));
                continue;
            }
            // Calls go last and results go first, so that each call stays next to its result.
            let (first, second) = if turn.role == Role::Assistant { (rest, tools) } else { (tools, rest) };
            self.changes.rewrote("turns");
            messages.push(message(role, self.blocks(first)?));
            messages.push(message(other, vec![text(FILLER)]));
            messages.push(message(role, self.blocks(second)?));
        }
        Ok(messages.into())
    }

    pub(super) fn blocks<'a>(&mut self, all: impl IntoIterator<Item = &'a Block<'a>> + Clone) -> Result<Vec<Out<'a>>> {
        let has_text = all.clone().into_iter().any(|block| matches!(block.part, Part::Text(_)));
        let mut content = Vec::new();
        for block in all {
            content.push(self.part(&block.part)?);
            // A document needs text in its message, and only a PDF may come just before a cache point.
            if let Part::Media(Media { kind: MediaKind::Document, source, .. }) = &block.part
                && !(has_text && matches!(source, Source::Data { media_type, .. } if media_type == "application/pdf"))
            {
                self.changes.rewrote("document");
                content.push(text(ATTACHED));
            }
            let cache = block.cache.filter(|_| !matches!(block.part, Part::Reasoning(_)));
            content.extend(cache.map(|cache| self.cache_point(cache)));
        }
        Ok(content)
    }

    pub(super) fn tool_cache_point<'a>(&mut self, cache: Cache) -> Out<'a> {
        if self.family == Family::Nova {
            self.changes.dropped("cache_control");
            return Out::Absent;
        }
        self.cache_point(cache)
    }

    fn cache_point<'a>(&mut self, cache: Cache) -> Out<'a> {
        if cache == Cache::Hour && !self.caches_for_an_hour {
            self.changes.dropped("cache_control.ttl");
        }
        let ttl = (cache == Cache::Hour && self.caches_for_an_hour).then_some("1h");
        object! { "cachePoint": object! { "type": "default", "ttl": ttl } }
    }

    fn part<'a>(&mut self, part: &'a Part<'a>) -> Result<Out<'a>> {
        Ok(match part {
            Part::Text(words) => text(words),
            Part::Media(file) => self.media(file)?,
            Part::Reasoning(thought) => object! { "reasoningContent": reasoning(thought) },
            Part::Call(call) => {
                let input = Out::Raw(call.arguments.as_ref().into());
                object! { "toolUse": object! { "toolUseId": &call.id, "name": &call.name, "input": input } }
            }
            Part::Result(result) => object! { "toolResult": self.result(result)? },
            Part::Opaque(_) => Out::Absent,
        })
    }

    fn result<'a>(&mut self, result: &'a ToolResult<'a>) -> Result<Out<'a>> {
        let mut content = result.content.iter().map(|part| self.part(part)).collect::<Result<Vec<_>, _>>()?;
        if content.is_empty() {
            self.changes.rewrote("empty_tool_result");
            content.push(text(NO_OUTPUT));
        }
        Ok(object! { "toolUseId": &result.id, "content": content, "status": result.is_error.then_some("error") })
    }

    /// URLs are refused: Bedrock fetches only from S3, and would use the operator's permissions for any caller.
    fn media<'a>(&mut self, file: &'a Media<'a>) -> Result<Out<'a>> {
        let Source::Data { media_type, base64 } = &file.source else {
            return Err(Failure::unsupported("Bedrock takes a file only inline, not by its URL"));
        };
        let format = format(media_type)
            .ok_or_else(|| Failure::unsupported(format!("Bedrock does not take files of type {media_type:.80}")))?;
        let body = object! { "format": format, "source": object! { "bytes": base64 } };
        if media_type.starts_with("image/") {
            return Ok(object! { "image": body });
        }
        self.documents += 1;
        Ok(object! { "document": body.with("name", document_name(&file.name, self.documents)) })
    }
}

fn message<'a>(role: &'a str, content: Vec<Out<'a>>) -> Out<'a> {
    object! { "role": role, "content": content }
}

fn text<'a>(text: impl Into<Out<'a>>) -> Out<'a> {
    object! { "text": text.into() }
}

fn reasoning<'a>(Reasoning { text, signature, .. }: &'a Reasoning<'a>) -> Out<'a> {
    if signature.redacted {
        return object! { "redactedContent": &signature.value };
    }
    object! { "reasoningText": object! { "text": text, "signature": &signature.value } }
}

fn format(media_type: &str) -> Option<&'static str> {
    Some(match media_type {
        "image/png" => "png",
        "image/jpeg" | "image/jpg" => "jpeg",
        "image/gif" => "gif",
        "image/webp" => "webp",
        "application/pdf" => "pdf",
        "application/msword" => "doc",
        "application/vnd.openxmlformats-officedocument.wordprocessingml.document" => "docx",
        "application/vnd.ms-excel" => "xls",
        "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet" => "xlsx",
        "text/csv" => "csv",
        "text/html" => "html",
        "text/markdown" => "md",
        "text/plain" => "txt",
        _ => return None,
    })
}

/// Bedrock needs document names to be unique in a request, and allows few characters in them, not even a dot.
fn document_name(name: &Text<'_>, number: usize) -> String {
    let name = name.to_plain();
    let words = name[..name.floor_char_boundary(MAX_NAME_BYTES)].split(|mark: char| !mark.is_ascii_alphanumeric());
    let stem = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
    format!("{} ({number})", if stem.is_empty() { "document" } else { &stem })
}
