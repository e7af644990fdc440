//! Provider credentials, caller keys, and each key's quota of rates, concurrency and budget.

mod credentials;
mod fingerprint;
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
