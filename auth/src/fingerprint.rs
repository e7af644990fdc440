use sha2::{Digest, Sha256};

pub(crate) const RANDOM_BYTES: usize = 24;

/// A secret's SHA-256. It is used wherever a secret must be compared or stored.
pub(crate) type Fingerprint = [u8; 32];

pub(crate) fn fingerprint(secret: &[u8]) -> Fingerprint {
    Sha256::digest(secret).into()
}

/// 192 random bits in hex.
pub(crate) fn random_secret() -> Result<String, getrandom::Error> {
    let mut random = [0; RANDOM_BYTES];
    getrandom::fill(&mut random)?;
    Ok(hex::encode(random))
}
