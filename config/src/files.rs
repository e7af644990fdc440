//! Reading and replacing the small files of a home.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;

use tempfile::NamedTempFile;

use crate::{Place, Problem};

pub(crate) const MAX_FILE_BYTES: usize = 1 << 20;

/// Reads at most one byte past the limit, so that the caller can detect a file that is too large.
pub(crate) fn read_bytes(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// `None` if there is no such file.
pub(crate) fn read_text(path: &Path) -> Result<Option<String>, Problem> {
    let problem = |message: &str| Problem::new(Place::file(path), message);
    let bytes = match read_bytes(path) {
        Ok(bytes) => bytes,
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        Err(error) => return Err(problem(&format!("cannot be read: {error}"))),
    };
    if bytes.len() > MAX_FILE_BYTES {
        return Err(problem("is larger than the limit of 1 MiB"));
    }
    match String::from_utf8(bytes) {
        Ok(text) if !text.contains('\0') => Ok(Some(text)),
        _ => Err(problem("is not UTF-8 text (UTF-16 or Latin-1, perhaps); save it as UTF-8")),
    }
}

/// Replaces a file atomically, following symlinks. A new file gets mode 0600, and an existing one keeps its mode.
pub fn write_private(path: &Path, contents: &[u8]) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let folder = path.parent().ok_or(ErrorKind::IsADirectory)?;
    let permissions = match fs::metadata(&path) {
        Ok(metadata) => Some(metadata.permissions()),
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        // A symlink loop fails here, which bounds the recursion below.
        Err(error) => return Err(error),
    };
    if let Ok(target) = fs::read_link(&path) {
        return write_private(&folder.join(target), contents);
    }
    fs::create_dir_all(folder)?;
    let mut file = NamedTempFile::new_in(folder)?;
    file.write_all(contents)?;
    if let Some(permissions) = permissions {
        file.as_file().set_permissions(permissions)?;
    }
    file.as_file().sync_all()?;
    file.persist(&path)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_why_a_file_is_unreadable() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("config.yaml");
        assert_eq!(read_text(&path), Ok(None));
        for (bytes, cause) in [
            (b"\xff\xfea\0:\0".to_vec(), "UTF-16"),
            (b"a\0:\0".to_vec(), "UTF-16"),
            (vec![b'#'; MAX_FILE_BYTES + 1], "1 MiB"),
        ] {
            fs::write(&path, bytes).unwrap();
            assert!(read_text(&path).unwrap_err().message.contains(cause));
        }
    }

    #[cfg(unix)]
    #[test]
    fn writes_privately_through_links_and_keeps_a_chosen_mode() {
        use std::os::unix::fs::{PermissionsExt, symlink};
        let dir = tempfile::tempdir().unwrap();
        let (link, real) = (dir.path().join("link"), dir.path().join("new/real"));
        let mode = || fs::metadata(&real).unwrap().permissions().mode() & 0o777;
        symlink("new/real", &link).unwrap();

        write_private(&link, b"one").unwrap();
        assert_eq!(mode(), 0o600);

        fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
        write_private(&link, b"two").unwrap();
        assert_eq!((mode(), fs::read(&real).unwrap()), (0o640, b"two".to_vec()));
        assert!(link.is_symlink());

        let cycle = dir.path().join("cycle");
        symlink("cycle", &cycle).unwrap();
        assert!(write_private(&cycle, b"").is_err());
    }
}
