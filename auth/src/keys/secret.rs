//! The secret of a new key: one that Waypost makes, or one that is imported from another gateway.

use hex::FromHex;

use crate::fingerprint::{Fingerprint, RANDOM_BYTES, fingerprint, random_secret};
use crate::keys::{issued::KeyError, owners::derived_owner};

const PREFIX: &str = "wp-";

/// It has no `Debug`, so that it can't be logged.
pub struct KeySecret {
    /// The secret, or its hash in hex if only that is known.
    text: String,
    pub(crate) sha256: Fingerprint,
    is_generated: bool,
}

impl KeySecret {
    pub fn generate() -> Result<Self, KeyError> {
        let text = format!("{PREFIX}{}", random_secret().map_err(KeyError::Random)?);
        Ok(Self { sha256: fingerprint(text.as_bytes()), text, is_generated: true })
    }

    pub fn import(secret: &str) -> Result<Self, KeyError> {
        let secret = secret.trim();
        if !(8..=512).contains(&secret.len()) || !secret.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(KeyError::BadSecret);
        }
        Ok(Self { sha256: fingerprint(secret.as_bytes()), text: secret.to_owned(), is_generated: false })
    }

    pub fn import_hash(sha256: &str) -> Result<Self, KeyError> {
        // The hash of nothing, as of an unset variable, would let in a request with an empty header.
        let sha256 = Fingerprint::from_hex(sha256.trim()).ok().filter(|hash| *hash != fingerprint(b""));
        let sha256 = sha256.ok_or(KeyError::BadHash)?;
        Ok(Self { text: hex::encode(sha256), sha256, is_generated: false })
    }

    /// The secret to show once, if Waypost made it.
    pub fn generated(&self) -> Option<&str> {
        self.is_generated.then_some(&self.text)
    }

    /// An imported secret may be short, so none of it is shown.
    pub(crate) fn hint(&self) -> String {
        self.generated().map_or("(imported)".to_owned(), |secret| format!("{secret:.7}..."))
    }

    pub(crate) fn owner(&self, name: &str) -> String {
        derived_owner(name, &self.text)
    }
}

pub(crate) fn looks_issued(key: &str) -> bool {
    key.strip_prefix(PREFIX).is_some_and(|rest| rest.len() == 2 * RANDOM_BYTES)
}
