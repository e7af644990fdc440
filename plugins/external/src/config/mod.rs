//! The config's `plugins` section.

pub(crate) mod entry;
pub(crate) mod grants;
pub(crate) mod secrets;
pub(crate) mod settings;
pub(crate) mod unused_keys;
