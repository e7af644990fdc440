use std::sync::Arc;

use indexmap::IndexMap;

/// Named entries of one kind in registration order, each with the plugin that added it.
pub struct Registry<T> {
    entries: IndexMap<String, (Arc<str>, T)>,
    pub(crate) registering: Arc<str>,
}

impl<T> Default for Registry<T> {
    fn default() -> Self {
        Self { entries: IndexMap::new(), registering: Arc::default() }
    }
}

impl<T> Registry<T> {
    pub fn add(&mut self, name: impl Into<String>, entry: T) {
        self.entries.insert(name.into(), (self.registering.clone(), entry));
    }

    pub fn remove(&mut self, name: &str) {
        self.entries.shift_remove(name);
    }

    pub fn get_mut(&mut self, name: &str) -> Option<&mut T> {
        self.entries.get_mut(name).map(|(_, entry)| entry)
    }

    pub fn get(&self, name: &str) -> Option<&T> {
        self.entries.get(name).map(|(_, entry)| entry)
    }

    pub fn plugin_of(&self, name: &str) -> Option<&Arc<str>> {
        self.entries.get(name).map(|(plugin, _)| plugin)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &T)> {
        self.entries.iter().map(|(name, (_, entry))| (name.as_str(), entry))
    }

    pub(crate) fn sources(&self) -> impl Iterator<Item = (&str, &str)> {
        self.entries.iter().map(|(name, (plugin, _))| (name.as_str(), &**plugin))
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.entries.keys().map(String::as_str)
    }
}
