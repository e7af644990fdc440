//! Converts Gemini's own schema type, a subset of OpenAPI, to JSON Schema.

use serde_json::{Map, Value, json};

use super::fields::{is_named, number};
use crate::wire::json::Json;

const COUNTS: [&str; 6] = ["minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties"];

pub(super) fn to_json_schema(schema: Json<'_>) -> Value {
    let copy = |value: Json<'_>| serde_json::from_str::<Value>(value.raw()).unwrap_or_default();
    if !schema.is_object() {
        return copy(schema);
    }
    let by_name = |schemas: Json<'_>| -> Value {
        schemas.fields().map(|(name, schema)| (name.text().into_plain(), to_json_schema(schema))).collect()
    };
    let (mut converted, mut is_nullable) = (Map::new(), false);
    for (key, value) in schema.fields().filter(|(_, value)| !value.is_null()) {
        let (name, value) = match key.tag() {
            "type" if value.tag().eq_ignore_ascii_case("type_unspecified") => continue,
            "type" if value.is_string() => ("type", value.tag().to_ascii_lowercase().into()),
            "nullable" => {
                is_nullable = value.bool() == Some(true);
                continue;
            }
            "properties" => ("properties", by_name(value)),
            "defs" | "$defs" => ("$defs", by_name(value)),
            "ref" | "$ref" => ("$ref", value.str().unwrap_or_default().replacen("#/defs/", "#/$defs/", 1).into()),
            "items" => ("items", to_json_schema(value)),
            "example" => ("examples", json!([copy(value)])),
            "format" if value.is("enum") => continue,
            _ if is_named(key, "propertyOrdering") => continue,
            _ if is_named(key, "anyOf") => ("anyOf", value.items().map(to_json_schema).collect()),
            _ if is_named(key, "additionalProperties") => ("additionalProperties", to_json_schema(value)),
            other => match COUNTS.into_iter().find(|name| is_named(key, name)).zip(number(value)) {
                Some((name, count)) => (name, count.into()),
                None => (other, copy(value)),
            },
        };
        converted.insert(name.to_owned(), value);
    }
    unquote_enum(&mut converted);
    if is_nullable {
        allow_null(&mut converted);
    }
    converted.into()
}

/// Gemini's `enum` holds only strings, even for a number.
fn unquote_enum(schema: &mut Map<String, Value>) {
    let is_number = schema.get("type").is_some_and(|kind| kind == "integer" || kind == "number");
    for option in schema.get_mut("enum").and_then(Value::as_array_mut).filter(|_| is_number).into_iter().flatten() {
        if let Some(number) = option.as_str().and_then(|text| text.parse().ok()) {
            *option = Value::Number(number);
        }
    }
}

fn allow_null(schema: &mut Map<String, Value>) {
    if let Some(kind) = schema.get_mut("type").filter(|kind| kind.is_string() && *kind != "null") {
        *kind = json!([kind.take(), "null"]);
    }
    for (list, null) in [("enum", Value::Null), ("anyOf", json!({"type": "null"}))] {
        schema.get_mut(list).and_then(Value::as_array_mut).into_iter().for_each(|list| list.push(null.clone()));
    }
}
