//! Detects config changes by polling file contents. This catches what file events miss: a swapped symlink, an editor's
//! rename, or a folder that did not exist at first.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;

use crate::{AuthFile, Config, Sources, files::read_bytes};

#[derive(Debug)]
pub struct Watch {
    sources: Sources,
    main: Debounce,
    watched: WatchedFiles,
}

impl Watch {
    /// Call this before the first load, so that an edit between the two is not missed.
    pub fn new(sources: &Sources) -> Self {
        Self { sources: sources.clone(), main: Debounce::new(fingerprint(sources)), watched: WatchedFiles::default() }
    }

    /// Also watches the files that `config` refers to, in place of the previous config's.
    pub fn follow(&mut self, config: &Config) {
        self.watched = config.watched.clone();
    }

    /// Returns true once per change, after two consecutive polls agree, so that a half-written file is not loaded.
    pub fn changed(&mut self) -> bool {
        let mut changed = self.main.changed(fingerprint(&self.sources));
        for (file, debounce) in self.watched.0.lock().iter_mut() {
            changed |= debounce.changed(digest(file));
        }
        changed
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct WatchedFiles(Arc<Mutex<HashMap<PathBuf, Debounce>>>);

impl WatchedFiles {
    pub(crate) fn add(&self, file: &Path) {
        self.0.lock().entry(file.to_owned()).or_insert_with(|| Debounce::new(digest(file)));
    }
}

#[derive(Debug)]
struct Debounce {
    reported: u64,
    last_read: u64,
}

impl Debounce {
    fn new(contents: u64) -> Self {
        Self { reported: contents, last_read: contents }
    }

    fn changed(&mut self, contents: u64) -> bool {
        let changed = contents == self.last_read && contents != self.reported;
        self.last_read = contents;
        if changed {
            self.reported = contents;
        }
        changed
    }
}

fn fingerprint(sources: &Sources) -> u64 {
    let (home, mut hasher) = (&sources.home, DefaultHasher::new());
    // `models.json` is too large to read at every poll, and is only replaced whole, so its mtime is enough.
    home.models_file().metadata().and_then(|metadata| metadata.modified()).ok().hash(&mut hasher);
    [digest(&sources.config_file()), digest(&home.env_file())].hash(&mut hasher);
    AuthFile::read(home).map(|auth| auth.hash_without_tokens(&mut hasher)).is_ok().hash(&mut hasher);
    hasher.finish()
}

fn digest(file: &Path) -> u64 {
    let mut hasher = DefaultHasher::new();
    // Skip a pipe, as in `--config <(...)`: reading it here would consume what the load needs.
    file.is_file().then(|| read_bytes(file).ok()).hash(&mut hasher);
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::load::tests::sources;

    fn polls(watch: &mut Watch) -> [bool; 3] {
        [watch.changed(), watch.changed(), watch.changed()]
    }

    #[test]
    fn reports_a_new_file_once_it_has_settled() {
        let dir = tempfile::tempdir().unwrap();
        let mut watch = Watch::new(&sources(dir.path()));
        assert_eq!(polls(&mut watch), [false; 3]);
        fs::write(dir.path().join(".env"), "KEY=ha").unwrap();
        assert!(!watch.changed());
        fs::write(dir.path().join(".env"), "KEY=half").unwrap();
        assert_eq!(polls(&mut watch), [false, true, false]);
    }

    #[test]
    fn a_new_login_is_a_change_and_a_refreshed_token_is_not() {
        let dir = tempfile::tempdir().unwrap();
        let mut watch = Watch::new(&sources(dir.path()));
        for (id, token, is_change) in [("a", "one", true), ("a", "two", false), ("b", "two", true)] {
            let saved = serde_json::json!({"label": "l", "login": {"id": id, "access_token": token}});
            let file = serde_json::json!({"version": 1, "credentials": {"p": [saved]}});
            fs::write(dir.path().join("auth.json"), file.to_string()).unwrap();
            assert_eq!(polls(&mut watch), [false, is_change, false]);
        }
    }

    #[cfg(unix)]
    #[test]
    fn sees_every_swap_of_a_mounted_folder() {
        use std::os::unix::fs::symlink;
        let dir = tempfile::tempdir().unwrap();
        let at = |name: &str| dir.path().join(name);
        symlink("..data/config.yaml", at("config.yaml")).unwrap();
        let sources = sources(dir.path());
        let mut watch = Watch::new(&sources);
        for version in ["one", "two", "six"] {
            fs::create_dir(at(version)).unwrap();
            fs::write(at(version).join("config.yaml"), format!("model: {version}")).unwrap();
            symlink(version, at("..next")).unwrap();
            fs::rename(at("..next"), at("..data")).unwrap();
            assert_eq!(polls(&mut watch), [false, true, false]);
            assert_eq!(sources.load().unwrap().settings.model.model.as_deref(), Some(version));
        }
    }
}
