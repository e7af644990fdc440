use std::{
    collections::HashSet,
    sync::{Arc, LazyLock},
};

use arc_swap::ArcSwap;

static OTHER: LazyLock<Arc<str>> = LazyLock::new(|| "other".into());

/// The values that a label may take: the first `MAX` that earn a place. All others are `other`.
#[derive(Default)]
pub(crate) struct LabelSet<const MAX: usize>(ArcSwap<HashSet<Arc<str>>>);

impl<const MAX: usize> LabelSet<MAX> {
    pub(crate) fn get(&self, value: &str) -> Option<Arc<str>> {
        self.0.load().get(value).cloned()
    }

    pub(crate) fn label(&self, value: &str, earns_a_place: bool) -> Arc<str> {
        let known = self.0.load();
        if let Some(label) = known.get(value) {
            return label.clone();
        }
        if !earns_a_place || known.len() >= MAX {
            return OTHER.clone();
        }
        self.keep(value)
    }

    /// Gives a place whatever the cap. For a value that callers can't choose.
    pub(crate) fn keep(&self, value: &str) -> Arc<str> {
        let label = Arc::<str>::from(value);
        self.0.rcu(|known| known.iter().chain([&label]).cloned().collect::<HashSet<_>>());
        label
    }
}
