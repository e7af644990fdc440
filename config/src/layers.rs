//! Merges `WAYPOST__*` variables and command-line flags over the file. Defaults apply later, to whatever is unset.

use config::{Map, Source, Value, ValueKind};

use crate::tree::{Kind, Node};
use crate::{Env, Place, Problem, yaml::MAX_DEPTH};

const PREFIX: &str = "WAYPOST__";
/// A blank variable counts as unset, except for these: unset could open the server, so the schema rejects them.
const GUARD_SUFFIXES: &[&str] = &["__KEY", "__ADMIN_KEY", "__METRICS_TOKEN"];
/// The `config` crate splits a top-level key at dots, so every layer is nested under this one key.
const ROOT: &str = "root";

pub(crate) fn merge(mut file: Node, env: &Env, flags: &[(String, String)]) -> Result<Node, Problem> {
    if let Kind::Map(root) = &mut file.kind
        && let Some(model) = root.get_mut("model").filter(|model| model.as_text().is_some())
    {
        model.kind = Kind::Map([("default".to_owned(), model.clone())].into());
    }

    let mut layers = config::Config::builder().add_source(Layer(to_value(&file)));
    for (name, value) in env.iter() {
        let guards = name.starts_with("WAYPOST__KEYS__") || GUARD_SUFFIXES.iter().any(|end| name.ends_with(end));
        if let Some(path) = name.strip_prefix(PREFIX).filter(|_| guards || !value.is_empty()) {
            layers = layers.add_source(Layer::set(&file, path.split("__"), value, name.to_owned())?);
        }
    }
    for (path, value) in flags {
        let flag = format!("--{}", path.rsplit('.').next().unwrap_or(path).replace('_', "-"));
        layers = layers.add_source(Layer::set(&file, path.split('.'), value, flag)?);
    }

    let merged = layers.build().and_then(|merged| merged.collect());
    let mut merged = merged.map_err(|_| Problem::new(Place::default(), "the layers of settings cannot be merged"))?;
    Ok(to_node(merged.swap_remove(ROOT).unwrap_or_default(), Some(&file)))
}

#[derive(Clone, Debug)]
struct Layer(Value);

impl Layer {
    /// A layer that sets one value. Variable names lose hyphens and case, so each key takes the file's spelling.
    fn set<'a>(file: &Node, path: impl Iterator<Item = &'a str>, text: &str, by: String) -> Result<Self, Problem> {
        let fold = |key: &str| key.to_lowercase().replace(['-', '.', ' '], "_");
        let mut keys = Vec::new();
        let mut written = Some(file);
        for key in path {
            if keys.len() == MAX_DEPTH {
                return Err(Problem::new(Place(by), format!("nested more than {MAX_DEPTH} levels deep")));
            }
            if written.is_some_and(|node| matches!(&node.kind, Kind::List(items) if !items.is_empty())) {
                return Err(Problem::new(Place(by), "cannot reach into a list; set all of it, separated by commas"));
            }
            let entry = written.and_then(Node::as_map).and_then(|map| map.iter().find(|(k, _)| fold(k) == fold(key)));
            keys.push(entry.map_or_else(|| key.to_lowercase(), |(key, _)| key.clone()));
            written = entry.map(|(_, node)| node);
        }
        if keys == ["model"] {
            keys.push("default".into());
        }
        let value = Value::new(Some(&by), text);
        Ok(Self(keys.into_iter().rfold(value, |value, key| Map::from([(key, value)]).into())))
    }
}

impl Source for Layer {
    fn clone_into_box(&self) -> Box<dyn Source + Send + Sync> {
        Box::new(self.clone())
    }

    fn collect(&self) -> Result<Map<String, Value>, config::ConfigError> {
        Ok([(ROOT.to_owned(), self.0.clone())].into())
    }
}

fn to_value(node: &Node) -> Value {
    match &node.kind {
        Kind::Null => Value::default(),
        Kind::Scalar { text, .. } => text.as_str().into(),
        Kind::List(items) => items.iter().map(to_value).collect::<Vec<_>>().into(),
        Kind::Map(map) => map.iter().map(|(key, node)| (key.clone(), to_value(node))).collect::<Map<_, _>>().into(),
    }
}

/// The `config` crate drops line numbers, so they are restored from `written`, the file's node at the same path.
fn to_node(value: Value, written: Option<&Node>) -> Node {
    let set_by = value.origin().map(str::to_owned);
    match value.kind {
        ValueKind::Table(table) => {
            let child = |(key, value): (String, Value)| {
                let node = to_node(value, written.and_then(|node| node.get(&key)));
                (key, node)
            };
            let map: Map<_, _> = table.into_iter().map(child).collect();
            let (mark, set_by) = match written {
                Some(written) => (written.mark.clone(), None),
                None => (Default::default(), map.values().find_map(|node| node.set_by.clone())),
            };
            Node { kind: Kind::Map(map), mark, set_by }
        }
        ValueKind::String(text) if set_by.is_some() => {
            Node { kind: Kind::Scalar { text, quoted: false }, set_by, ..Node::default() }
        }
        _ => written.cloned().unwrap_or_default(),
    }
}
