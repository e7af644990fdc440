//! Provider credentials, caller keys, and each key's quota of rates, concurrency and budget.

mod credentials;
mod fingerprint;
mod keys;
mod quota;

pub use credentials::caller_token::CallerToken;
pub use credentials::credential::{Credential, UnusableKey};
pub use credentials::rotation::Rotation;
pub use keys::callers::{CallerKeys, Denial, MetricsAccess};
pub use keys::issued::{IssuedKey, IssuedKeys, KeyError, KeyStore};
pub use keys::owners::OwnedByName;
pub use quota::Quotas;
pub use quota::limits::{QuotaError, RateLimits, limits_of};
pub use quota::reservation::{QuotaRequest, Reservation};
