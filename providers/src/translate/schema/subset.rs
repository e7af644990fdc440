//! Rewrites a schema with only the keywords that a provider's constrained decoding knows.

use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use super::merge::{Source, list, names, object};
use super::{FORMATS, Object, Result, SchemaError, convert_nullable, describe};

const MAX_DEPTH: usize = 64;
/// Keywords that put no constraint on a value.
const IGNORED: [&str; 7] = ["$schema", "$id", "$anchor", "$comment", "$defs", "definitions", "discriminator"];

struct Rewriter<'a> {
    source: Source<'a>,
    is_closed: bool,
    /// The name under `$defs` of each reference so far.
    references: IndexMap<String, String>,
    /// The references in the current schema that count as unsupported recursion if they lead back to it.
    uses: IndexSet<usize>,
}

pub(super) fn rewrite(source: Source<'_>, is_closed: bool) -> Result<Object> {
    let mut rewriter = Rewriter { source, is_closed, references: IndexMap::new(), uses: IndexSet::new() };
    let root = rewriter.source.intersect(object(rewriter.source.root.clone()), 0)?;
    let mut root = rewriter.node(root.into(), true, 0)?;
    let (mut definitions, mut uses) = (Object::new(), Vec::new());
    while let Some((reference, name)) = rewriter.references.get_index(uses.len()) {
        let (name, target) = (name.clone(), rewriter.source.follow(reference)?);
        rewriter.uses.clear();
        definitions.insert(name, rewriter.node(target, true, 0)?.into());
        uses.push(std::mem::take(&mut rewriter.uses));
    }
    if has_cycle(&uses) {
        return Err(SchemaError::Recursive);
    }
    if !definitions.is_empty() {
        root.insert("$defs".into(), definitions.into());
    }
    Ok(root)
}

impl Rewriter<'_> {
    /// `is_required` is whether every property on the path to this node is required.
    fn node(&mut self, schema: Value, is_required: bool, depth: usize) -> Result<Object> {
        if depth > MAX_DEPTH {
            return Err(SchemaError::TooComplex);
        }
        let mut old = object(schema);
        convert_nullable(&mut old);
        if old.contains_key("allOf") {
            old = self.source.intersect(old, 0)?;
        }
        if let Some(Value::String(reference)) = old.shift_remove("$ref") {
            return Ok(self.reference(reference, old.shift_remove("description"), is_required));
        }
        if old.contains_key("properties") && (old.contains_key("anyOf") || old.contains_key("oneOf")) {
            old = self.source.flatten(old, 0)?;
        }
        let mut new = Object::new();
        let branches = [list(old.shift_remove("anyOf")), list(old.shift_remove("oneOf"))].concat();
        if branches.is_empty() {
            self.typed(&mut old, &mut new, is_required, depth)?;
        } else {
            let kind = old.shift_remove("type");
            let typed = branches.into_iter().map(|branch| {
                let mut branch = object(branch);
                if let Some(kind) = kind.as_ref().filter(|kind| kind.as_str().is_some_and(|kind| kind.len() < 8)) {
                    branch.entry("type").or_insert(kind.clone());
                }
                Value::Object(branch)
            });
            new.insert("anyOf".into(), self.nodes(typed.collect(), is_required, depth)?.into());
        }
        move_keys(&mut old, &mut new, &["title", "description"]);
        old.retain(|key, value| !(IGNORED.contains(&key.as_str()) || (key == "default" && value.is_null())));
        if !old.is_empty() {
            describe(&mut new, &Value::Object(old).to_string());
        }
        Ok(new)
    }

    fn nodes(&mut self, schemas: Vec<Value>, is_required: bool, depth: usize) -> Result<Vec<Value>> {
        schemas.into_iter().map(|schema| self.node(schema, is_required, depth + 1).map(Value::Object)).collect()
    }

    fn reference(&mut self, reference: String, description: Option<Value>, is_required: bool) -> Object {
        let own_name = reference.strip_prefix("#/$defs/").filter(|name| !name.contains(['/', '~']));
        let name = own_name.map_or_else(|| format!("ref_{}", self.references.len()), str::to_owned);
        let entry = self.references.entry(reference);
        if is_required || self.is_closed {
            self.uses.insert(entry.index());
        }
        let bare = json!({"$ref": format!("#/$defs/{}", entry.or_insert(name))});
        // A `$ref` may have no sibling keywords, so a described one is wrapped in `anyOf`.
        object(match description {
            Some(description) => json!({"anyOf": [bare], "description": description}),
            None => bare,
        })
    }

    /// Moves the supported keywords of a non-union node from `old` to `new`.
    fn typed(&mut self, old: &mut Object, new: &mut Object, is_required: bool, depth: usize) -> Result<()> {
        if !self.is_closed
            && let Some(value) = old.shift_remove("const")
        {
            old.insert("enum".into(), json!([value]));
        }
        let is_literal = |value: &Value| {
            value.is_string() || value.is_number() || (self.is_closed && (value.is_boolean() || value.is_null()))
        };
        if old.get("enum").and_then(Value::as_array).is_some_and(|values| values.iter().all(is_literal)) {
            move_keys(old, new, &["enum"]);
        }
        if old.get("const").is_some_and(is_literal) {
            move_keys(old, new, &["const"]);
        }
        if old.contains_key("properties") {
            old.entry("type").or_insert("object".into());
        }
        move_keys(old, new, &["type"]);
        if new.is_empty() && self.is_closed {
            return Err(SchemaError::Untyped);
        }
        let kinds = new.get("type").cloned().unwrap_or_default();
        let has_type = |kind: &str| kinds == kind || names(Some(&kinds)).contains(kind);
        if has_type("object") {
            self.properties(old, new, is_required, depth)?;
        }
        if has_type("array") {
            self.items(old, new, is_required, depth)?;
        }
        let is_known = |format: &str| format == "uri" || FORMATS.contains(&format);
        if !self.is_closed {
            move_keys(old, new, &["format", "minimum", "maximum", "minItems", "maxItems", "propertyOrdering"]);
        } else if old.get("format").and_then(Value::as_str).is_some_and(is_known) {
            move_keys(old, new, &["format"]);
        } else if old.get("minItems").and_then(Value::as_u64).is_some_and(|least| least <= 1) {
            move_keys(old, new, &["minItems"]);
        }
        Ok(())
    }

    fn properties(&mut self, old: &mut Object, new: &mut Object, is_required: bool, depth: usize) -> Result<()> {
        let required = names(old.get("required"));
        let mut has_properties = false;
        if let Some(properties) = old.shift_remove("properties") {
            let mut properties = object(properties);
            for (name, schema) in &mut properties {
                *schema = self.node(schema.take(), is_required && required.contains(name), depth + 1)?.into();
                has_properties = true;
            }
            new.insert("properties".into(), properties.into());
        }
        move_keys(old, new, &["required"]);
        let others = old.shift_remove("additionalProperties");
        // Closing this object would allow only `{}`. That is intended only for a root with empty `properties`.
        let is_free_form = !has_properties && (depth > 0 || others.is_some() || !new.contains_key("properties"));
        let others = match others {
            Some(Value::Bool(false)) if !old.contains_key("patternProperties") => others,
            _ if self.is_closed && is_free_form => return Err(SchemaError::FreeFormObject),
            _ if self.is_closed => Some(false.into()),
            Some(schema @ Value::Object(_)) => Some(self.node(schema, false, depth + 1)?.into()),
            _ => others.filter(|others| others == true),
        };
        new.extend(others.map(|others| ("additionalProperties".to_owned(), others)));
        Ok(())
    }

    fn items(&mut self, old: &mut Object, new: &mut Object, is_required: bool, depth: usize) -> Result<()> {
        let (tuple, rest) = match old.shift_remove("items") {
            Some(Value::Array(tuple)) => (tuple, old.shift_remove("additionalItems")),
            rest => (list(old.shift_remove("prefixItems")), rest),
        };
        let mut tuple = self.nodes(tuple, is_required, depth)?;
        let rest = rest.filter(Value::is_object).map(|rest| self.node(rest, is_required, depth + 1)).transpose()?;
        if self.is_closed && !tuple.is_empty() {
            describe(old, &format!("The first {} items follow the schemas under `anyOf`, in order.", tuple.len()));
            tuple.extend(rest.map(Value::Object));
            new.insert("items".into(), json!({"anyOf": tuple}));
        } else if self.is_closed && rest.is_none() {
            return Err(SchemaError::Untyped);
        } else {
            if !tuple.is_empty() {
                new.insert("prefixItems".to_owned(), tuple.into());
            }
            new.extend(rest.map(|rest| ("items".to_owned(), rest.into())));
        }
        Ok(())
    }
}

fn move_keys(old: &mut Object, new: &mut Object, keys: &[&str]) {
    new.extend(keys.iter().filter_map(|key| old.shift_remove_entry(*key)));
}

/// Kahn's algorithm: repeatedly removes definitions that nothing uses. Any that remain are in a cycle.
fn has_cycle(uses: &[IndexSet<usize>]) -> bool {
    let mut users = vec![0_usize; uses.len()];
    uses.iter().flatten().for_each(|&used| users[used] += 1);
    let mut unused: Vec<_> = (0..uses.len()).filter(|&at| users[at] == 0).collect();
    while let Some(at) = unused.pop() {
        for &used in &uses[at] {
            users[used] -= 1;
            if users[used] == 0 {
                unused.push(used);
            }
        }
    }
    users.iter().any(|&count| count > 0)
}
