//! Serves `llm.complete`. The request body is built here, so a plugin can set only what its grants allow.

use std::time::Duration;

use jsonschema::Validator;
use serde::Deserialize;
use serde_json::{Value, json};
use waypost_registry::{Completed, Completion, Host, Origin};

use super::Answer;
use crate::{config::grants::Overrides, error::ServiceError, launch::Launch};

const MAX_TIMEOUT_SECONDS: f64 = 3600.0;

#[derive(Deserialize)]
pub(crate) struct Request {
    messages: Vec<Value>,
    #[serde(flatten)]
    overrides: Overrides,
    /// One of the plugin's own auxiliary tasks. The operator chooses its model, so it needs no grant.
    task: Option<String>,
    temperature: Option<f64>,
    max_tokens: Option<u64>,
    timeout: Option<f64>,
    purpose: Option<String>,
    json: Option<JsonFormat>,
}

pub(crate) async fn complete(request: Request, launch: &Launch, host: &dyn Host, origin: Origin) -> Answer {
    let Request { mut messages, overrides, task, temperature, max_tokens, timeout, purpose, json: format } = request;
    let (plugin, purpose) = (&*launch.name, format!("{:.100}", purpose.unwrap_or_default()));
    launch.entry.llm.clone().unwrap_or_default().check(plugin, &overrides, host).await?;
    let Overrides { provider, model, agent_id, profile } = overrides;
    let model = match task {
        None => model,
        Some(_) if provider.is_some() || model.is_some() => {
            return Err(ServiceError::Invalid("give a task, or a provider and a model, but not both".to_owned()));
        }
        Some(task) if host.registries().auxiliary_tasks.plugin_of(&task).is_some_and(|owner| **owner == *plugin) => {
            Some(format!("aux:{task}"))
        }
        Some(task) => return Err(ServiceError::NotGranted(format!("the plugin {plugin} has no task `{task:.64}`"))),
    };
    let validator = if let Some(format) = &format { Some(format.validator().await?) } else { None };
    let response_format = format.as_ref().map(|format| format.ask_for(&mut messages));
    let mut body = json!({
        "model": model, "messages": messages, "temperature": temperature, "max_tokens": max_tokens,
        "response_format": response_format,
    });
    body.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
    let timeout = timeout.filter(|it| *it > 0.0).map(|it| Duration::from_secs_f64(it.min(MAX_TIMEOUT_SECONDS)));

    let audit = json!({
        "plugin_id": plugin, "purpose": purpose, "profile": profile.unwrap_or_default(),
        "schema_name": format.and_then(|format| format.name).unwrap_or_default(),
    });
    let Completed { body, provider, model, usage, cost } =
        host.complete(Completion { body, provider, timeout, purpose, origin, max_rounds: None }).await?;
    let text = body["choices"][0]["message"]["content"].as_str().unwrap_or_default();
    let parsed = validator.map(|validator| parse_json(text, &validator));
    Ok(json!({
        "text": text, "provider": provider, "model": model, "agent_id": agent_id.as_deref().unwrap_or("default"),
        "usage": {
            "input_tokens": usage.total() - usage.output, "output_tokens": usage.output, "total_tokens": usage.total(),
            "cache_read_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write,
            "cost_usd": cost.map(|cost| cost.usd()),
        },
        "audit": audit,
        "parsed": parsed.as_ref().and_then(|parsed| parsed.as_ref().ok()),
        "parse_error": parsed.as_ref().and_then(|parsed| parsed.as_ref().err()),
    }))
}

/// Asks the model for JSON, which is then validated.
#[derive(Deserialize)]
struct JsonFormat {
    schema: Option<Value>,
    name: Option<String>,
}

impl JsonFormat {
    /// Returns the `response_format`. Also puts the schema in the prompt, since many providers ignore that field.
    fn ask_for(&self, messages: &mut Vec<Value>) -> Value {
        let mut instruction = "Answer with one JSON value and nothing else.".to_owned();
        if let Some(schema) = &self.schema {
            instruction += &format!(" It must fit this JSON Schema:\n{schema}");
        }
        match messages.first_mut().filter(|first| first["role"] == "system").and_then(|it| it.get_mut("content")) {
            Some(Value::String(system)) => system.extend(["\n\n", &instruction]),
            _ => messages.insert(0, json!({"role": "system", "content": instruction})),
        }
        let Some(schema) = &self.schema else { return json!({"type": "json_object"}) };
        json!({"type": "json_schema", "json_schema": {"name": "answer", "schema": schema, "strict": false}})
    }

    /// Compiles the schema. This runs before the model call, so that an invalid schema costs nothing.
    async fn validator(&self) -> Result<Validator, ServiceError> {
        let schema = self.schema.clone().unwrap_or(Value::Bool(true));
        let built =
            tokio::task::spawn_blocking(move || jsonschema::validator_for(&schema).map_err(|it| it.to_string()));
        let built = built.await.unwrap_or_else(|error| Err(error.to_string()));
        built.map_err(|why| ServiceError::Invalid(format!("the JSON schema cannot be used: {why}")))
    }
}

fn parse_json(text: &str, validator: &Validator) -> Result<Value, String> {
    let fenced = || Some(text.split_once("```")?.1.rsplit_once("```")?.0.trim_start_matches(char::is_alphabetic));
    let parsed = serde_json::from_str(text).or_else(|error| serde_json::from_str(fenced().ok_or(error)?));
    let value = parsed.map_err(|error| format!("the answer is not JSON: {error}"))?;
    let broken = |error: jsonschema::ValidationError<'_>| {
        format!("the answer does not fit the schema at `{}`: {error}", error.instance_path())
    };
    validator.validate(&value).map_err(broken)?;
    Ok(value)
}
