use std::io;
use std::path::{Path, PathBuf};

use waypost_config::{ConfigError, Problem};
use waypost_registry::CommandError;

use crate::bundle::{MAX_BYTES, MAX_FILES};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error("{}: {}", .0.display(), .1)]
    Io(PathBuf, io::Error),
    #[error("the profile `{0}` exists already; choose another name, or delete it first")]
    Exists(String),
    #[error("{} exists already; remove it, or choose another place", .0.display())]
    PathExists(PathBuf),
    #[error("`default` is the home itself, and cannot be deleted")]
    DeleteDefault,
    #[error("this would delete {}, with its credentials and its ledger; add --yes to do so", .0.display())]
    Unconfirmed(PathBuf),
    #[error("no port from 4101 to 5100 is free; delete a profile, or stop what listens there")]
    NoPort,
    #[error("there is no home directory; name a folder with --dir")]
    NoBinFolder,
    #[error("the source is not a folder, a file or a git URL; check its spelling")]
    NoSource,
    #[error("the source has no config.yaml at its top, so it is not a profile")]
    NotAProfile,
    #[error("config.yaml is not UTF-8 text of at most 1 MiB; save it as that")]
    ConfigNotText,
    #[error("the source is not a whole .tar.gz or .tar archive; fetch or export it again")]
    BadArchive,
    #[error("{0:?} leads outside the profile; ask its author for one with plain relative paths")]
    Escapes(PathBuf),
    #[error("{0:?} is a link or a device; a shared profile holds only files and folders, so put a copy in its place")]
    NotAFile(PathBuf),
    #[error("a shared profile holds at most {MAX_FILES} files and {} MiB; leave something out", MAX_BYTES >> 20)]
    TooLarge,
    #[error("git failed: {0}")]
    Git(String),
    #[error("nothing is held back in `{0}`")]
    NothingHeld(String),
}

impl Error {
    pub(crate) fn at(path: &Path) -> impl Fn(io::Error) -> Self {
        move |error| match error.kind() {
            io::ErrorKind::AlreadyExists => Self::PathExists(path.into()),
            _ => Self::Io(path.into(), error),
        }
    }

    /// Unwraps a `ConfigError`, so that a bad name or config exits with status 2.
    pub(crate) fn for_exit(self) -> CommandError {
        match self {
            Self::Config(error) => error.into(),
            other => other.into(),
        }
    }
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        Self::Config(problem.into())
    }
}
