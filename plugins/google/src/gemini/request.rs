//! Encodes the body of a Gemini request.

use waypost_providers::model::{Format, Request, Tool, ToolChoice};
use waypost_providers::{Changes, Result, Target, json::Out, object};

use super::{Family, Gemini, contents, thinking};

/// Encodes the fields that count as prompt tokens. Generation and token counting share them.
pub(super) fn prompt<'a>(
    dialect: Gemini,
    request: &'a Request<'a>,
    target: &Target<'a>,
    changes: &mut Changes,
) -> Result<Out<'a>> {
    let system: Out<'_> = request.system.iter().map(|block| object! { "text": block.part.text() }).collect();
    let functions: Out<'_> = request.tools.iter().map(declaration).collect();
    let tools = object! { "functionDeclarations": functions.unless_empty() }.unless_empty();
    Ok(object! {
        "systemInstruction": object! { "parts": system.unless_empty() }.unless_empty(),
        "tools": Out::from(vec![tools]).unless_empty(),
        "contents": contents::encode(dialect, Family::of(target), &request.turns, changes)?,
    })
}

/// `parametersJsonSchema` accepts any JSON Schema, whereas `parameters` accepts only a subset.
fn declaration<'a>(tool: &'a Tool<'a>) -> Out<'a> {
    object! {
        "name": &tool.name,
        "description": tool.description.some(),
        "parametersJsonSchema": tool.schema.clone(),
    }
}

pub(super) fn tool_config<'a>(request: &'a Request<'a>) -> Out<'a> {
    let calling = match &request.tool_choice {
        None | Some(ToolChoice::Auto) => return Out::Absent,
        Some(ToolChoice::None) => object! { "mode": "NONE" },
        Some(ToolChoice::Required) => object! { "mode": "ANY" },
        Some(ToolChoice::Named(name)) => object! { "mode": "ANY", "allowedFunctionNames": vec![Out::from(name)] },
    };
    object! { "functionCallingConfig": calling }
}

/// Penalties are dropped: the API has the fields, but most of its models refuse them.
pub(super) fn generation_config<'a>(request: &'a Request<'a>, target: &Target<'a>, changes: &mut Changes) -> Out<'a> {
    let schema = match &request.format {
        Some(Format::Schema { schema, description, .. }) => {
            if !description.is_empty() {
                changes.dropped("response_format.description");
            }
            Some(Out::Raw(schema.as_ref().into()))
        }
        Some(Format::Object) | None => None,
    };
    let settings = &request.settings;
    let config = object! {
        "maxOutputTokens": request.max_tokens,
        "temperature": settings.take("temperature"),
        "topP": settings.take("top_p"),
        "topK": settings.take("top_k"),
        "seed": settings.take("seed"),
        "stopSequences": settings.take("stop"),
        "responseMimeType": request.format.as_ref().map(|_| "application/json"),
        "responseModalities": target.family().makes_images.then(|| Out::from_iter(["TEXT", "IMAGE"])),
        "responseJsonSchema": schema,
        "thinkingConfig": thinking::config(request, target, changes),
    };
    config.unless_empty()
}
