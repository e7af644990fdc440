//! Provider credentials; callers' keys, teams and sign-on; and their quotas of rates, concurrency and budget.

mod credentials;
mod fingerprint;
mod keys;
mod oidc;
mod quota;

pub use credentials::caller_token::CallerToken;
pub use credentials::credential::{Credential, UnusableKey};
pub use credentials::rotation::Rotation;
pub use keys::callers::{CallerKeys, Denial, MetricsAccess, presents_key};
pub use keys::issued::{IssuedKey, KeyError, KeyStore};
pub use keys::loaded::IssuedKeys;
pub use keys::owners::OwnedByName;
pub use keys::secret::KeySecret;
pub use keys::teams::TeamStore;
pub use oidc::issuer::{Issuer, IssuerError};
pub use oidc::sessions::{SESSION_COOKIE, SessionStore, cookie};
pub use oidc::sign_on::PendingSignOn;
pub use oidc::token::{Claims, TokenError};
pub use quota::Quotas;
pub use quota::accounts::{Account, Holder, UserId};
pub use quota::limits::{QuotaError, RateLimits, limits_of};
pub use quota::reservation::{QuotaRequest, Reservation};
