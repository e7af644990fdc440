//! A profile's shareable files, held in memory within size limits. Export and install use the same filter.

use std::path::{Path, PathBuf};
use std::{collections::BTreeMap, fs, io::Read, os::unix::fs::PermissionsExt};

use crate::error::Error;

pub(crate) const MAX_BYTES: u64 = 64 << 20;
pub(crate) const MAX_FILES: usize = 10_000;

pub(crate) const CONFIG: &str = "config.yaml";
pub(crate) const VARIABLES: &str = ".env.example";
pub(crate) const JOBS: &str = "cron";

/// Only these are exported or installed. An untrusted `.env`, for one, could set any setting, including a command.
const SHARED: &[&str] = &[CONFIG, JOBS, "LICENSE", "README.md", "SOUL.md", "plugins", "scripts", "skills"];
/// Never shared, because in a plugin's folder they hold its state or credentials.
const PRIVATE_NAMES: &[&str] = &["__pycache__", "auth.json", "credentials.json", "token.json", "tokens.json", "venv"];
const PRIVATE_ENDINGS: &[&str] = &["db", "db-shm", "db-wal", "env", "key", "log", "p12", "pem", "sqlite", "sqlite3"];

pub(crate) struct File {
    pub(crate) bytes: Vec<u8>,
    pub(crate) executable: bool,
}

impl From<String> for File {
    fn from(text: String) -> Self {
        Self { bytes: text.into_bytes(), executable: false }
    }
}

#[derive(Default)]
pub(crate) struct Bundle {
    /// By relative path, with no `..` in it.
    pub(crate) files: BTreeMap<PathBuf, File>,
    /// Links and devices, which were not read.
    pub(crate) irregular: Vec<PathBuf>,
    bytes: u64,
}

impl Bundle {
    pub(crate) fn from_folder(root: &Path) -> Result<Self, Error> {
        let (mut bundle, mut folders, mut seen) = (Self::default(), vec![PathBuf::new()], 0);
        while let Some(folder) = folders.pop() {
            let place = root.join(&folder);
            for entry in fs::read_dir(&place).map_err(Error::at(&place))? {
                let entry = entry.map_err(Error::at(&place))?;
                let (path, place) = (folder.join(entry.file_name()), entry.path());
                if !is_shared(&path) {
                    continue;
                }
                seen += 1;
                let metadata = entry.metadata().map_err(Error::at(&place))?;
                if seen > MAX_FILES {
                    return Err(Error::TooLarge);
                } else if metadata.is_dir() {
                    folders.push(path);
                } else if metadata.is_file() {
                    let file = fs::File::open(&place).map_err(Error::at(&place))?;
                    bundle.add(path, metadata.len(), metadata.permissions().mode(), file)?;
                } else {
                    bundle.irregular.push(path);
                }
            }
        }
        Ok(bundle)
    }

    pub(crate) fn add(&mut self, path: PathBuf, size: u64, mode: u32, contents: impl Read) -> Result<(), Error> {
        self.bytes = self.bytes.saturating_add(size);
        if self.bytes > MAX_BYTES {
            return Err(Error::TooLarge);
        }
        let mut bytes = Vec::new();
        contents.take(size).read_to_end(&mut bytes).map_err(Error::at(&path))?;
        self.files.insert(path, File { bytes, executable: mode & 0o100 != 0 });
        Ok(())
    }
}

pub(crate) fn is_shared(path: &Path) -> bool {
    let is_private = |name: &str| {
        name.starts_with('.')
            || PRIVATE_NAMES.contains(&name)
            || name.rsplit_once('.').is_some_and(|(_, ending)| PRIVATE_ENDINGS.contains(&ending))
    };
    path == Path::new(VARIABLES)
        || SHARED.iter().any(|top| path.starts_with(top))
            && !path.iter().any(|name| is_private(&name.to_string_lossy()))
}
