//! Encodes the body of a Converse request.

use waypost_providers::model::{Format, Request, ToolChoice};
use waypost_providers::{Changes, Result, Target, json::Out, object};

use super::{Family, messages::Writer, reasoning};
use crate::settings::Guardrail;

pub(super) fn body<'a>(request: &'a Request<'a>, target: &Target<'a>, changes: &mut Changes) -> Result<Out<'a>> {
    let reasoning::ReasoningFields { mut fields, max_tokens, forbids_sampling } =
        reasoning::encode(request, target, changes);
    let (settings, is_claude) = (&request.settings, Family::of(target) == Family::Claude);
    let sampling = |name| if forbids_sampling { Out::Absent } else { settings.take(name) };
    let temperature = sampling("temperature");
    // Claude refuses a request that has both `temperature` and `top_p`.
    let top_p = if is_claude && !temperature.is_absent() { Out::Absent } else { sampling("top_p") };
    if is_claude {
        fields = fields.with("top_k", sampling("top_k"));
    }
    let stop = settings.take("stop");
    let reported_fields = (is_claude && !stop.is_absent()).then(|| vec![Out::from("/stop_sequence")]);
    let inference =
        object! { "maxTokens": max_tokens, "temperature": temperature, "topP": top_p, "stopSequences": stop };

    let mut writer = Writer::new(target, changes);
    Ok(object! {
        "toolConfig": tool_config(request, &mut writer),
        "system": Out::from(writer.blocks(&request.system)?).unless_empty(),
        "messages": writer.messages(&request.turns)?,
        "inferenceConfig": inference.unless_empty(),
        "outputConfig": request.format.as_ref().map(output_config),
        "additionalModelRequestFields": fields.unless_empty(),
        "additionalModelResponseFieldPaths": reported_fields,
    })
}

fn tool_config<'a>(request: &'a Request<'a>, writer: &mut Writer<'_>) -> Out<'a> {
    let mut tools = Vec::with_capacity(request.tools.len());
    for tool in &request.tools {
        let spec = object! {
            "name": &tool.name,
            "description": tool.description.some(),
            "inputSchema": object! { "json": tool.schema.clone() },
            "strict": tool.strict.then_some(true),
        };
        tools.push(object! { "toolSpec": spec });
        tools.extend(tool.cache.map(|cache| writer.tool_cache_point(cache)));
    }
    let choice = match &request.tool_choice {
        Some(ToolChoice::Required) => object! { "any": object! {} },
        Some(ToolChoice::Named(name)) => object! { "tool": object! { "name": name } },
        _ => Out::Absent,
    };
    object! { "tools": Out::from(tools).unless_empty(), "toolChoice": choice }.unless_empty()
}

fn output_config<'a>(format: &'a Format<'a>) -> Out<'a> {
    let Format::Schema { schema, name, description, .. } = format else { return Out::Absent };
    let definition = object! {
        // Converse takes the schema as a JSON string, not as an object.
        "schema": schema.as_ref(),
        "name": name.some(),
        "description": description.some(),
    };
    object! { "textFormat": object! { "type": "json_schema", "structure": object! { "jsonSchema": definition } } }
}

pub(super) fn guardrail<'a>(guardrail: &Guardrail, streams: bool) -> Out<'a> {
    object! {
        "guardrailIdentifier": guardrail.guardrail_identifier.clone(),
        "guardrailVersion": guardrail.guardrail_version.clone(),
        "trace": guardrail.trace.clone(),
        "streamProcessingMode": guardrail.stream_processing_mode.clone().filter(|_| streams),
    }
}
