use sha2::{Digest, Sha256};

/// A secret's SHA-256. It is used wherever a secret must be compared or stored.
pub(crate) type Fingerprint = [u8; 32];

pub(crate) fn fingerprint(secret: &[u8]) -> Fingerprint {
    Sha256::digest(secret).into()
}
