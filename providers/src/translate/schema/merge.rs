//! Merges references, intersections and unions of objects into one object.

use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use super::{Object, Result, SchemaError, describe};

const MAX_DEPTH: usize = 32;

/// The schema as the client wrote it, and how much of it may still be copied.
pub(super) struct Source<'a> {
    pub root: &'a Value,
    /// Bytes left to copy. The limit exists because references can expand a schema exponentially.
    budget: usize,
}

impl<'a> Source<'a> {
    pub(super) fn new(root: &'a Value, bytes: usize) -> Self {
        Self { root, budget: bytes * 8 + 4096 }
    }

    /// A copy of what a `$ref` points to.
    pub(super) fn follow(&mut self, reference: &str) -> Result<Value> {
        let target = reference.strip_prefix('#').and_then(|pointer| self.root.pointer(pointer));
        let target = target.ok_or(SchemaError::BrokenReference)?;
        self.budget = self.budget.checked_sub(target.to_string().len()).ok_or(SchemaError::TooComplex)?;
        Ok(target.clone())
    }

    /// Rewrites the schema as one object with properties, which accepts every value that the original accepts.
    pub(super) fn as_object(&mut self) -> Result<Object> {
        let mut root = self.flatten(self.root.as_object().cloned().ok_or(SchemaError::NotAnObject)?, 0)?;
        if !may_be_object(&root) {
            return Err(SchemaError::NotAnObject);
        }
        for key in ["not", "enum", "const"] {
            if let Some(value) = root.shift_remove(key) {
                describe(&mut root, &json!({key: value}).to_string());
            }
        }
        root.insert("type".into(), "object".into());
        if !root.get("properties").is_some_and(Value::is_object) {
            root.insert("properties".into(), json!({}));
        }
        // References into branches that were merged away would dangle, so their targets are copied to `$defs`.
        let mut root = Value::Object(root);
        let mut moved = IndexSet::new();
        repoint(&mut root, &mut moved);
        let mut next = 0;
        while let Some(reference) = moved.get_index(next) {
            let mut target = self.follow(reference)?;
            repoint(&mut target, &mut moved);
            let definitions = root.as_object_mut().and_then(definitions).ok_or(SchemaError::BrokenReference)?;
            definitions.insert(moved_name(next), target);
            next += 1;
        }
        Ok(object(root))
    }

    /// Merges `$ref` and `allOf` into the node.
    pub(super) fn intersect(&mut self, mut node: Object, depth: usize) -> Result<Object> {
        if depth > MAX_DEPTH {
            return Err(SchemaError::TooComplex);
        }
        let mut parts = list(node.shift_remove("allOf"));
        if let Some(Value::String(reference)) = node.shift_remove("$ref") {
            parts.push(self.follow(&reference)?);
        }
        for part in parts {
            for (key, value) in self.intersect(object(part), depth + 1)? {
                match (node.get_mut(&key), value) {
                    (Some(Value::Object(own)), Value::Object(more)) if key == "properties" => own.extend(more),
                    (Some(Value::Array(own)), Value::Array(more)) if key == "required" => own.extend(more),
                    (Some(_), _) => {}
                    (None, value) => _ = node.insert(key, value),
                }
            }
        }
        if let Some(required @ Value::Array(_)) = node.get_mut("required") {
            *required = names(Some(required)).into_iter().collect();
        }
        Ok(node)
    }

    /// Merges a union as well: the node gets every branch's properties, and requires those that all branches require.
    pub(super) fn flatten(&mut self, node: Object, depth: usize) -> Result<Object> {
        let mut node = self.intersect(node, depth)?;
        let branches = [list(node.shift_remove("anyOf")), list(node.shift_remove("oneOf"))].concat();
        if branches.is_empty() {
            return Ok(node);
        }
        let mut choices: IndexMap<String, IndexMap<String, Value>> = IndexMap::new();
        let (mut forms, mut always, mut is_closed) = (Vec::new(), None::<IndexSet<String>>, true);
        for branch in branches {
            let mut branch = self.flatten(object(branch), depth + 1)?;
            match branch.get("type") {
                Some(kind) if kind == "null" => continue,
                _ if !may_be_object(&branch) => return Err(SchemaError::NotAnObject),
                _ => {}
            }
            let required = names(branch.get("required"));
            let properties = object(branch.shift_remove("properties").unwrap_or_default());
            forms.push(form(&properties, &required));
            is_closed &= branch.get("additionalProperties").is_some_and(|more| more == false);
            always.get_or_insert_with(|| required.clone()).retain(|name| required.contains(name));
            for (name, schema) in properties {
                choices.entry(name).or_default().insert(schema.to_string(), schema);
            }
        }
        let mut properties = object(node.shift_remove("properties").unwrap_or_default());
        for (name, schemas) in choices {
            let mut schemas: Vec<_> = schemas.into_values().collect();
            let schema = if schemas.len() == 1 { schemas.remove(0) } else { json!({"anyOf": schemas}) };
            properties.entry(name).or_insert(schema);
        }
        let required: IndexSet<_> =
            names(node.get("required")).into_iter().chain(always.into_iter().flatten()).collect();
        node.extend([("type".into(), "object".into()), ("properties".into(), properties.into())]);
        if !required.is_empty() {
            node.insert("required".into(), required.into_iter().collect());
        }
        if is_closed {
            node.entry("additionalProperties").or_insert(false.into());
        }
        node.shift_remove("discriminator");
        if forms.len() > 1 {
            describe(&mut node, &format!("Use one of these sets of properties: {}.", forms.join(" or ")));
        }
        Ok(node)
    }
}

/// Summarizes one branch for the description, such as `(kind="cat", lives, name?)`.
fn form(properties: &Object, required: &IndexSet<String>) -> String {
    let stated = properties.iter().map(|(name, schema)| match schema.get("const") {
        Some(value) => format!("{name}={value}"),
        None if required.contains(name) => name.clone(),
        None => format!("{name}?"),
    });
    let only_required = required.iter().filter(|name| !properties.contains_key(*name)).cloned();
    format!("({})", stated.chain(only_required).collect::<Vec<_>>().join(", "))
}

/// Redirects references into the root's branches to `$defs`, and lists the original references in `moved`.
fn repoint(value: &mut Value, moved: &mut IndexSet<String>) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| repoint(item, moved)),
        Value::Object(fields) => {
            if let Some(Value::String(reference)) = fields.get_mut("$ref")
                && ["#/anyOf/", "#/oneOf/", "#/allOf/"].iter().any(|branch| reference.starts_with(branch))
            {
                *reference = format!("#/$defs/{}", moved_name(moved.insert_full(reference.clone()).0));
            }
            fields.values_mut().for_each(|inner| repoint(inner, moved));
        }
        _ => {}
    }
}

fn moved_name(number: usize) -> String {
    format!("shared_{number}")
}

fn definitions(root: &mut Object) -> Option<&mut Object> {
    root.entry("$defs").or_insert(json!({})).as_object_mut()
}

fn may_be_object(node: &Object) -> bool {
    match node.get("type") {
        Some(Value::Array(kinds)) => kinds.iter().any(|kind| kind == "object"),
        kind => kind.is_none_or(|kind| kind == "object"),
    }
}

pub(super) fn names(list: Option<&Value>) -> IndexSet<String> {
    list.and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str).map(str::to_owned).collect()
}

pub(super) fn list(value: Option<Value>) -> Vec<Value> {
    if let Some(Value::Array(items)) = value { items } else { Vec::new() }
}

pub(super) fn object(value: Value) -> Object {
    if let Value::Object(fields) = value { fields } else { Object::new() }
}
