//! Records where a plugin was installed from. The record is outside its folder, so its own files cannot supply one.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use waypost_config::Config;

#[derive(Deserialize, PartialEq, Serialize)]
pub(crate) struct Installed {
    /// A git URL, or the absolute path of a folder.
    pub(crate) from: String,
    pub(crate) commit: Option<String>,
}

impl Installed {
    /// Reads the record, and watches it so that a running server reloads after `waypost plugins update`.
    pub(crate) fn read(config: &Config, folder: &Path) -> Option<Self> {
        serde_json::from_str(&config.read_and_follow(&Self::file(folder)).ok()??).ok()
    }

    pub(crate) fn file(folder: &Path) -> PathBuf {
        folder.with_file_name(".installed").join(folder.file_name().unwrap_or_default()).with_added_extension("json")
    }
}
