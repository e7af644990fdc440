//! Rewrites JSON Schemas into what providers take.
//!
//! A rewrite never rules out a value that the client needs. A constraint that a provider refuses moves into the
//! description, where the model still reads it, and a schema that would lose its meaning is refused with a reason.

mod merge;
mod subset;

use serde_json::{Map, Value, json};

use self::merge::Source;
use crate::model::SchemaSubset;
use crate::wire::json::{Index, Json};

type Object = Map<String, Value>;
type Result<T> = std::result::Result<T, SchemaError>;

/// No provider takes these at the root of a tool's schema.
const NOT_AT_ROOT: [&str; 7] = ["anyOf", "oneOf", "allOf", "$ref", "not", "enum", "const"];
/// Keywords whose value maps names to schemas.
const SCHEMA_MAPS: [&str; 3] = ["properties", "$defs", "definitions"];
/// Keywords whose value is a schema or a list of them.
const SCHEMA_LISTS: [&str; 6] = ["items", "prefixItems", "anyOf", "oneOf", "allOf", "additionalProperties"];
#[rustfmt::skip]
const NEVER_STRICT: [&str; 15] = [
    "oneOf", "allOf", "not", "if", "dependentRequired", "dependentSchemas", "patternProperties", "propertyNames",
    "minProperties", "maxProperties", "unevaluatedProperties", "uniqueItems", "contains", "prefixItems",
    "discriminator",
];
/// The formats that providers enforce.
const FORMATS: [&str; 9] = ["date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"];

/// Why a schema can't be fitted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum SchemaError {
    #[error("it is recursive")]
    Recursive,
    #[error("it has an object with arbitrary keys; list the keys, or use an array of key and value pairs")]
    FreeFormObject,
    #[error("it has a value of any type; give every value a type")]
    Untyped,
    #[error("it has a `$ref` that leads to nothing inside the schema")]
    BrokenReference,
    #[error("its root is not an object; wrap it in one")]
    NotAnObject,
    #[error("it is too deeply nested, or repeats too much of itself")]
    TooComplex,
}

/// Whether a tool's schema has something that providers refuse. Some also demand `properties` and `items`.
pub(crate) fn is_refused_for_tool(schema: Json<'_>, demands_contents: bool) -> bool {
    let is_plain = schema.get("type").is("object")
        && (schema.get("properties").is_object() || !demands_contents)
        && !schema.fields().any(|(key, _)| NOT_AT_ROOT.contains(&key.tag()));
    let is_refused = |node: Json<'_>| {
        node.get("items").is_array()
            || (demands_contents && has_unicode_class(node.get("pattern").tag()))
            || (demands_contents && node.get("type").is("array") && !node.get("items").is_object())
            || ["exclusiveMinimum", "exclusiveMaximum", "nullable"].iter().any(|flag| node.get(flag).bool().is_some())
    };
    schema.is_object() && (!is_plain || any_node(schema, &is_refused))
}

/// Rewrites a tool's schema as a plain object with properties, in the current draft. `None` if it already is one.
pub(crate) fn for_tool(schema: Json<'_>) -> Option<Value> {
    if !is_refused_for_tool(schema, true) {
        return None;
    }
    let original = serde_json::from_str(schema.raw()).ok()?;
    let mut root = Source::new(&original, schema.raw().len()).as_object().ok()?;
    modernize(&mut root);
    Some(root.into())
}

/// Rewrites a schema, given as JSON text, to stay within `subset`. `None` if it needs no change.
pub(crate) fn for_output(schema: &str, subset: SchemaSubset) -> Result<Option<Value>> {
    match fit_output(schema, subset) {
        // Many OpenAI-compatible servers accept any schema, so send it unchanged.
        Err(_) if subset == (SchemaSubset::StrictOrAny { object_root: false }) => Ok(None),
        fitted => fitted,
    }
}

fn fit_output(schema: &str, subset: SchemaSubset) -> Result<Option<Value>> {
    let original: Value = serde_json::from_str(schema).map_err(|_| SchemaError::TooComplex)?;
    let mut source = Source::new(&original, schema.len());
    let fitted = match subset {
        SchemaSubset::StrictOrAny { .. } => {
            let mut root = source.as_object()?;
            modernize(&mut root);
            root
        }
        _ => subset::rewrite(source, subset == SchemaSubset::Closed)?,
    };
    Ok(Some(Value::Object(fitted)).filter(|fitted| *fitted != original))
}

/// Whether a schema asks for no more than JSON mode does. `schema` is JSON text.
pub(crate) fn is_any_object(schema: &str) -> bool {
    let is_unconstraining = |(key, value): (Json<'_>, Json<'_>)| match key.tag() {
        "type" => value.is("object"),
        "additionalProperties" => value.is_empty() || value.bool() == Some(true),
        key => matches!(key, "title" | "$schema"),
    };
    Index::default().read(schema).is_ok_and(|root| root.fields().all(is_unconstraining))
}

/// Whether a schema has something that the [closed](SchemaSubset::Closed) subset is documented to refuse.
pub(crate) fn exceeds_closed(schema: Json<'_>) -> bool {
    #[rustfmt::skip]
    const REFUSED: [&str; 12] = [
        "oneOf", "not", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength",
        "maxLength", "maxItems", "uniqueItems", "nullable",
    ];
    any_node(schema, &|node| {
        node.fields().any(|(key, _)| REFUSED.contains(&key.tag()))
            || node.get("minItems").u64() > Some(1)
            || (has_type(node, "object") && node.get("additionalProperties").bool() != Some(false))
    })
}

/// Whether a schema can be sent with `strict` in the OpenAI dialects. `schema` is JSON text.
pub(crate) fn is_strict(schema: &str) -> bool {
    let is_loose = |node: Json<'_>| {
        let (reference, format) = (node.get("$ref").tag(), node.get("format").tag());
        let is_open = || {
            node.get("additionalProperties").bool() != Some(false)
                || node.get("required").items().count() != node.get("properties").fields().count()
        };
        let is_definition = ["#/$defs/", "#/definitions/"].iter().any(|prefix| reference.starts_with(prefix));
        node.fields().any(|(key, _)| NEVER_STRICT.contains(&key.tag()))
            || !["type", "anyOf", "$ref", "enum", "const"].iter().any(|key| node.get(key).exists())
            || (!reference.is_empty() && (node.fields().count() > 1 || !(is_definition || reference == "#")))
            || (!format.is_empty() && !FORMATS.contains(&format))
            || (has_type(node, "object") && is_open())
    };
    Index::default().read(schema).is_ok_and(|root| root.get("type").is("object") && !any_node(root, &is_loose))
}

fn has_type(node: Json<'_>, kind: &str) -> bool {
    node.get("type").one_or_many().any(|stated| stated.is(kind))
}

/// Whether `test` holds for a schema or any subschema. A property named like a keyword is not mistaken for one.
fn any_node(node: Json<'_>, test: &dyn Fn(Json<'_>) -> bool) -> bool {
    let inside = |(key, value): (Json<'_>, Json<'_>)| match key.tag() {
        key if SCHEMA_MAPS.contains(&key) => value.fields().any(|(_, inner)| any_node(inner, test)),
        key => SCHEMA_LISTS.contains(&key) && value.one_or_many().any(|inner| any_node(inner, test)),
    };
    node.is_object() && (test(node) || node.fields().any(inside))
}

/// Converts older drafts' keywords to the current draft, and adds the `items` that some providers require.
fn modernize(node: &mut Object) {
    if let Some(tuple @ Value::Array(_)) = node.get_mut("items") {
        let tuple = tuple.take();
        let rest = node.shift_remove("additionalItems").filter(Value::is_object);
        node.extend([("items".into(), rest.unwrap_or(json!({}))), ("prefixItems".into(), tuple)]);
    }
    if node.get("type").is_some_and(|kind| kind == "array") && !node.get("items").is_some_and(Value::is_object) {
        node.insert("items".into(), json!({}));
    }
    convert_nullable(node);
    if let Some(pattern) = node.get("pattern").and_then(Value::as_str).filter(|pattern| has_unicode_class(pattern)) {
        describe(node, &format!("It must match this pattern: {pattern}"));
        node.shift_remove("pattern");
    }
    for (flag, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if let Some(is_exclusive) = node.get(flag).and_then(Value::as_bool) {
            node.shift_remove(flag);
            let bound = if is_exclusive { node.shift_remove(bound) } else { None };
            node.extend(bound.map(|bound| (flag.to_owned(), bound)));
        }
    }
    for (key, value) in node {
        let inner: Vec<_> = match value {
            Value::Object(named) if SCHEMA_MAPS.contains(&key.as_str()) => named.values_mut().collect(),
            _ if !SCHEMA_LISTS.contains(&key.as_str()) => continue,
            Value::Array(list) => list.iter_mut().collect(),
            one => vec![one],
        };
        inner.into_iter().filter_map(Value::as_object_mut).for_each(modernize);
    }
}

/// Some providers compile patterns with a regex engine that has no Unicode classes.
fn has_unicode_class(pattern: &str) -> bool {
    pattern.contains("\\p{") || pattern.contains("\\P{")
}

/// Converts OpenAPI's `nullable` to JSON Schema's `null` type.
fn convert_nullable(node: &mut Object) {
    if node.shift_remove("nullable") == Some(true.into()) {
        if let Some(kind @ Value::String(_)) = node.get_mut("type") {
            *kind = json!([kind.take(), "null"]);
        }
        if let Some(Value::Array(values)) = node.get_mut("enum") {
            values.push(Value::Null);
        }
    }
}

/// Adds a sentence to a schema's description.
fn describe(node: &mut Object, more: &str) {
    let description = match node.get("description").and_then(Value::as_str) {
        Some(own) if !own.is_empty() => format!("{own}\n\n{more}"),
        _ => more.to_owned(),
    };
    node.insert("description".into(), description.into());
}
