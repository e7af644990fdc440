//! Finds the settings that have no effect.
//!
//! The schema marks the nodes that it skips, such as sections left to plugins. A skipped node that nothing reads later
//! has no effect. The list is thus derived from the code that reads the config, and can't go out of date.

use std::collections::{HashMap, HashSet};

use parking_lot::Mutex;

use crate::problem::{display_key, nearest};
use crate::tree::{Kind, Node};
use crate::{Problem, reader::Setting};

/// A node's address, which is stable because a loaded config's tree is shared and immutable.
type NodeId = usize;

#[derive(Default)]
pub(crate) struct Usage(Mutex<Marks>);

#[derive(Default)]
struct Marks {
    skipped: HashSet<NodeId>,
    /// The nodes that were read. A map also has the field names that its readers expect, for typo suggestions.
    read: HashMap<NodeId, Vec<&'static str>>,
}

/// The settings that nothing has read.
#[derive(Default)]
pub struct Unused {
    /// Those whose name is close to that of a key that is read.
    pub typos: Vec<Problem>,
    pub others: Vec<Problem>,
}

fn id(node: &Node) -> NodeId {
    std::ptr::from_ref(node).addr()
}

impl Setting<'_> {
    /// Marks this setting and everything in it as having no effect, unless a plugin reads it later.
    pub(crate) fn mark_skipped(&self) {
        self.reader.usage.0.lock().skipped.extend(self.node.map(id));
    }

    pub(crate) fn mark_read(&self, fields: &[&'static str]) {
        if let Some(node) = self.node {
            let mut marks = self.reader.usage.0.lock();
            let known = marks.read.entry(id(node)).or_default();
            let new: Vec<_> = fields.iter().filter(|field| !known.contains(field)).collect();
            known.extend(new);
        }
    }

    pub(crate) fn unused(&self) -> Unused {
        let mut unused = Unused::default();
        self.find_unused(&self.reader.usage.0.lock(), false, &mut unused);
        unused
    }

    fn find_unused(&self, marks: &Marks, is_skipped: bool, unused: &mut Unused) {
        if let Kind::List(_) = self.kind() {
            return self.items().iter().for_each(|item| item.find_unused(marks, is_skipped, unused));
        }
        let known = self.node.and_then(|node| marks.read.get(&id(node))).map_or(&[][..], Vec::as_slice);
        for (key, node) in self.node.and_then(Node::as_map).into_iter().flatten() {
            let (child, is_skipped) = (self.child(key), is_skipped || marks.skipped.contains(&id(node)));
            if key.starts_with("x-") {
                continue;
            }
            if !is_skipped || marks.read.contains_key(&id(node)) {
                child.find_unused(marks, is_skipped, unused);
            } else if let Some(meant) = nearest(key, known.iter().copied()).filter(|_| !known.contains(&key.as_str())) {
                let message = format!("unknown key `{}`; did you mean `{meant}`?", display_key(key));
                unused.typos.push(Problem { place: child.place(), ..self.problem(message) });
            } else {
                let message = format!("no effect in Waypost: {}", child.leaves().join(", "));
                unused.others.push(Problem::new(child.place(), message));
            }
        }
    }

    /// The paths of the innermost keys.
    fn leaves(&self) -> Vec<String> {
        let inner = match self.kind() {
            Kind::Map(map) => map.keys().map(|key| self.child(key)).collect(),
            Kind::List(_) => self.items().into_iter().filter(Self::is_map).collect(),
            _ => Vec::new(),
        };
        if inner.is_empty() { vec![self.path.clone()] } else { inner.iter().flat_map(Self::leaves).collect() }
    }
}
