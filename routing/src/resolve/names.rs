//! The names by which providers are known.

use std::{collections::HashMap, sync::Arc};

use waypost_config::nearest;

/// Maps lower-case ids and aliases to provider ids.
#[derive(Default)]
pub(crate) struct Names(HashMap<String, Arc<str>>);

impl Names {
    pub(crate) fn add(&mut self, name: &str, id: &str) {
        self.0.insert(name.to_ascii_lowercase(), id.into());
    }

    /// `custom:lab` is another way to write `lab`.
    pub(crate) fn id(&self, name: &str) -> Option<&Arc<str>> {
        let name = name.to_ascii_lowercase();
        self.0.get(name.strip_prefix("custom:").unwrap_or(&name))
    }

    pub(crate) fn unknown(&self, name: &str) -> String {
        let hint = match nearest(name, self.0.keys().map(String::as_str)) {
            Some(known) => format!("did you mean `{known}`?"),
            None => "`waypost providers` lists them, and `providers.NAME.base_url` declares your own".to_owned(),
        };
        format!("no provider is called `{name}`; {hint}")
    }
}
