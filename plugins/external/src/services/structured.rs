//! Asks a model for JSON, and validates its answer.

use jsonschema::Validator;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::error::ServiceError;

#[derive(Deserialize)]
pub(super) struct Format {
    schema: Option<Value>,
    pub(super) name: Option<String>,
}

impl Format {
    /// Returns the `response_format`. Also puts the schema in the prompt, since many providers ignore that field.
    pub(super) fn ask_for(&self, messages: &mut Vec<Value>) -> Value {
        let mut instruction = "Answer with one JSON value and nothing else.".to_owned();
        if let Some(schema) = &self.schema {
            instruction += &format!(" It must fit this JSON Schema:\n{schema}");
        }
        match messages.first_mut().filter(|first| first["role"] == "system").and_then(|it| it.get_mut("content")) {
            Some(Value::String(system)) => system.extend(["\n\n", &instruction]),
            _ => messages.insert(0, json!({"role": "system", "content": instruction})),
        }
        self.schema.as_ref().map_or(
            json!({"type": "json_object"}),
            |schema| json!({"type": "json_schema", "json_schema": {"name": "answer", "schema": schema, "strict": false}}),
        )
    }

    /// Compiles the schema. This runs before the model call, so that an invalid schema costs nothing.
    pub(super) async fn validator(&self) -> Result<Validator, ServiceError> {
        let schema = self.schema.clone().unwrap_or(Value::Bool(true));
        let built =
            tokio::task::spawn_blocking(move || jsonschema::validator_for(&schema).map_err(|it| it.to_string()));
        let built = built.await.unwrap_or_else(|error| Err(error.to_string()));
        built.map_err(|why| ServiceError::Invalid(format!("the JSON schema cannot be used: {why}")))
    }
}

pub(super) fn parse(text: &str, validator: &Validator) -> Result<Value, String> {
    let fenced = || Some(text.split_once("```")?.1.rsplit_once("```")?.0.trim_start_matches(char::is_alphabetic));
    let parsed = serde_json::from_str(text).or_else(|error| serde_json::from_str(fenced().ok_or(error)?));
    let value = parsed.map_err(|error| format!("the answer is not JSON: {error}"))?;
    let broken = |error: jsonschema::ValidationError<'_>| {
        format!("the answer does not fit the schema at `{}`: {error}", error.instance_path())
    };
    validator.validate(&value).map_err(broken)?;
    Ok(value)
}
