//! Encodes the shared model as a Messages request.

use crate::dialect::{Encoded, Target};
use crate::error::Result;
use crate::model::{
    Block, Cache, Changes, Format, Media, MediaKind, Part, Request, Role, SignedThinking, Source, Tool, ToolChoice,
};
use crate::wire::json::{Out, object};

pub(super) fn encode<'a>(request: &'a Request<'a>, target: &Target<'a>, changes: &mut Changes) -> Result<Encoded<'a>> {
    let limit = request.max_tokens.unwrap_or_else(|| target.default_limit(changes));
    let thinking = request.signed_thinking(limit, target, changes);
    let (thinks, effort) = (thinking.is_some_and(SignedThinking::is_on), thinking.and_then(SignedThinking::effort));
    let sampling = |name| if thinks { Out::Absent } else { request.settings.take(name) };
    let temperature = sampling("temperature");
    let format = request.format.as_ref().and_then(|format| match format {
        Format::Schema { schema, .. } => {
            Some(object! { "type": "json_schema", "schema": Out::Raw(schema.as_ref().into()) })
        }
        Format::Object => None,
    });
    let messages = request.turns.iter().map(|turn| {
        let role = if turn.role == Role::Assistant { "assistant" } else { "user" };
        Ok(object! { "role": role, "content": blocks(&turn.blocks, target)? })
    });
    let body = object! {
        "model": target.model,
        "tools": Out::from_iter(request.tools.iter().map(tool)).unless_empty(),
        "system": blocks(&request.system, target)?.unless_empty(),
        "messages": messages.collect::<Result<Out<'_>>>()?,
        "max_tokens": limit,
        "tool_choice": tool_choice(request),
        "thinking": thinking.map(|thinking| thinking.to_json(request.display, target)),
        "output_config": object! { "effort": effort, "format": format }.unless_empty(),
        // Newer models refuse a request that has both `top_p` and `temperature`.
        "top_p": temperature.is_absent().then(|| sampling("top_p")),
        "temperature": temperature,
        "top_k": sampling("top_k"),
        "stop_sequences": request.settings.take("stop"),
        "metadata": object! { "user_id": request.settings.take("user") }.unless_empty(),
        "cache_control": request.settings.take("cache_control"),
        "stream": request.stream.then_some(true),
    };
    Ok(Encoded { path: "/v1/messages".into(), headers: super::version_header(), body })
}

fn blocks<'a>(blocks: &'a [Block<'a>], target: &Target<'a>) -> Result<Out<'a>> {
    let marked = |block: &'a Block<'a>| match block.cache.filter(|_| !matches!(block.part, Part::Reasoning(_))) {
        Some(cache) => Ok(part(&block.part, target)?.with("cache_control", cache.control())),
        None => part(&block.part, target),
    };
    blocks.iter().map(marked).collect()
}

fn part<'a>(part: &'a Part<'a>, target: &Target<'a>) -> Result<Out<'a>> {
    Ok(match part {
        Part::Text(text) => object! { "type": "text", "text": text },
        Part::Media(media) => media_block(media).ok_or_else(|| media.refused_by(target))?,
        Part::Reasoning(reasoning) => match &reasoning.signature {
            signature if signature.redacted => object! { "type": "redacted_thinking", "data": &signature.value },
            signature => object! { "type": "thinking", "thinking": &reasoning.text, "signature": &signature.value },
        },
        Part::Call(call) => {
            let input = Out::Raw(call.arguments.as_ref().into());
            object! { "type": "tool_use", "id": &call.id, "name": &call.name, "input": input }
        }
        Part::Result(result) => {
            let content = match result.content.as_slice() {
                [Part::Text(text)] => text.into(),
                parts => parts.iter().map(|inner| self::part(inner, target)).collect::<Result<Out<'_>, _>>()?,
            };
            object! {
                "type": "tool_result",
                "tool_use_id": &result.id,
                "content": content.unless_empty(),
                "is_error": result.is_error.then_some(true),
            }
        }
        Part::Opaque(opaque) => opaque.json.into(),
    })
}

fn media_block<'a>(media: &'a Media<'a>) -> Option<Out<'a>> {
    let source = match &media.source {
        Source::Url(url) => object! { "type": "url", "url": url },
        Source::Data { media_type, base64 } => {
            let media_type = match &**media_type {
                "image/jpg" => "image/jpeg",
                known @ ("image/jpeg" | "image/png" | "image/gif" | "image/webp" | "application/pdf") => known,
                _ => return None,
            };
            object! { "type": "base64", "media_type": media_type, "data": base64 }
        }
    };
    match media.kind {
        MediaKind::Image => Some(object! { "type": "image", "source": source }),
        MediaKind::Document => Some(object! { "type": "document", "source": source, "title": media.name.some() }),
        MediaKind::Audio => None,
    }
}

fn tool<'a>(tool: &'a Tool<'a>) -> Out<'a> {
    object! {
        "name": &tool.name,
        "description": tool.description.some(),
        "input_schema": tool.schema.clone(),
        "strict": tool.strict.then_some(true),
        "cache_control": tool.cache.map(Cache::control),
    }
}

fn tool_choice<'a>(request: &'a Request<'a>) -> Out<'a> {
    let one_at_a_time = !request.settings.take("parallel_tool_calls").is_absent();
    let choice = match &request.tool_choice {
        None if !one_at_a_time => return Out::Absent,
        Some(ToolChoice::None) => return object! { "type": "none" },
        None | Some(ToolChoice::Auto) => object! { "type": "auto" },
        Some(ToolChoice::Required) => object! { "type": "any" },
        Some(ToolChoice::Named(name)) => object! { "type": "tool", "name": name },
    };
    choice.with("disable_parallel_tool_use", one_at_a_time.then_some(true))
}
