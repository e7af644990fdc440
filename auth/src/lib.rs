//! Both kinds of secret: the credentials that Waypost shows providers, and the keys that callers show Waypost.

mod credentials;
mod keys;
mod quota;

pub use credentials::{
    credential::{Credential, UnusableKey},
    rotation::Rotation,
};
pub use keys::{
    callers::{CallerKeys, MetricsAccess, Refusal},
    issued::{IssuedKey, IssuedKeys, KeyError, KeyStore},
    owners::OwnedByName,
};
pub use quota::{
    Quotas,
    limits::{QuotaError, RateLimits, limits_of},
    reservation::{QuotaRequest, Reservation},
};
use sha2::{Digest, Sha256};

/// Stands for a secret wherever one must be compared or remembered.
pub type Fingerprint = [u8; 32];

fn fingerprint(secret: &[u8]) -> Fingerprint {
    Sha256::digest(secret).into()
}
