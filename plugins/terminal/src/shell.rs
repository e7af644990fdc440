//! Writes text into shell scripts and file names, so that it stays text.

use sha2::{Digest, Sha256};

pub(crate) fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// A line that changes to `folder` or ends the script. A leading `~` is the backend's home.
pub(crate) fn change_folder(folder: &str) -> String {
    let word = match folder.strip_prefix('~') {
        Some(rest) if rest.is_empty() || rest.starts_with('/') => format!("\"$HOME\"{}", quote(rest)),
        _ if folder.starts_with('/') => quote(folder),
        _ => quote(&format!("./{folder}")),
    };
    format!("cd {word} || exit 126\n")
}

/// A name for a file or a branch. People can recognize `label` in it, and only the same `identity` gets the same one.
pub(crate) fn safe_name(label: &str, identity: &[&str]) -> String {
    let label: String = label.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).take(40).collect();
    let hash: String = Sha256::digest(identity.join("\0")).iter().take(8).map(|byte| format!("{byte:02x}")).collect();
    format!("{label}-{hash}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_is_never_an_option_or_a_command() {
        assert_eq!(change_folder("-"), "cd './-' || exit 126\n");
        assert_eq!(change_folder("~/it's $(x)"), "cd \"$HOME\"'/it'\\''s $(x)' || exit 126\n");
    }

    #[test]
    fn names_that_look_alike_stay_apart() {
        assert!(safe_name("../a:b", &["x"]).starts_with("___a_b-"));
        assert_ne!(safe_name("a", &["a", "b"]), safe_name("a", &["ab", ""]));
    }
}
