use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use arc_swap::ArcSwap;

static OTHER: LazyLock<Arc<str>> = LazyLock::new(|| "other".into());

/// A bounded set of label values. The first `MAX` are kept, and any later one is reported as `other`.
#[derive(Default)]
pub(crate) struct LabelSet<const MAX: usize>(ArcSwap<HashSet<Arc<str>>>);

impl<const MAX: usize> LabelSet<MAX> {
    pub(crate) fn get(&self, value: &str) -> Option<Arc<str>> {
        self.0.load().get(value).cloned()
    }

    pub(crate) fn label(&self, value: &str, may_add: bool) -> Arc<str> {
        let known = self.0.load();
        if let Some(label) = known.get(value) {
            return label.clone();
        }
        if !may_add || known.len() >= MAX {
            return OTHER.clone();
        }
        self.insert(value)
    }

    /// Adds a value even if the set is full. Use it only for values that callers can't choose.
    pub(crate) fn insert(&self, value: &str) -> Arc<str> {
        let label = Arc::<str>::from(value);
        self.0.rcu(|known| known.iter().chain([&label]).cloned().collect::<HashSet<_>>());
        label
    }
}
