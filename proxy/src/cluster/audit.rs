//! Writes the audit trail.

use serde_json::Value;
use waypost_registry::store::{AuditEvent, unix_millis};

use super::Stores;

impl Stores {
    /// Records a change that was made. It can't be undone now, so if the database fails, the log gets the event.
    pub(crate) async fn audit(&self, actor: &str, action: &str, target: &str, details: Value) {
        let [actor, action, target] = [actor, action, target].map(str::to_owned);
        let event = AuditEvent { unix_millis: unix_millis(), actor, action, target, details: details.to_string() };
        if let Err(error) = async { self.database()?.add_audit_event(&event).await }.await {
            tracing::error!(?event, "a change is missing from the audit trail: {error}");
        }
    }
}
