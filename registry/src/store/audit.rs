//! The audit trail: who changed what, and when.

use super::Page;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AuditEvent {
    pub unix_millis: i64,
    pub actor: String,
    pub action: String,
    /// The name of what was changed, or empty.
    pub target: String,
    /// A JSON object. It never holds a secret, or a secret's hash.
    pub details: String,
}

/// An event must match every filter that is set.
#[derive(Clone, Debug, Default)]
pub struct AuditQuery {
    pub actor: Option<String>,
    pub action: Option<String>,
    pub target: Option<String>,
    pub page: Page,
}
