//! Searches the audit trail, and records the changes that plugins' admin routes make.

use bytes::Bytes;
use http::Request;
use serde_json::{Value, json};
use waypost_registry::store::{AuditEvent, AuditQuery};

use super::{Admin, AdminError, paging};
use crate::{cluster::Stores, pipeline::context::RequestContext};

pub fn query(parameters: impl Iterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> Result<AuditQuery, AdminError> {
    let mut query = AuditQuery::default();
    let AuditQuery { actor, action, target, page } = &mut query;
    *page = paging::read(parameters, &mut [("actor", actor), ("action", action), ("target", target)])?;
    Ok(query)
}

/// One page, newest first.
pub async fn search(stores: &Stores, query: AuditQuery) -> Result<Value, AdminError> {
    let page = query.page;
    let rows = stores.database()?.audit_events(&AuditQuery { page: paging::with_one_more(page), ..query }).await?;
    Ok(paging::to_json(
        "events",
        &rows,
        page,
        |(position, AuditEvent { unix_millis, actor, action, target, details })| {
            let details: Value = serde_json::from_str(details).unwrap_or_default();
            json!({
                "id": position.id, "unix_millis": unix_millis, "actor": actor, "action": action, "target": target,
                "details": details,
            })
        },
    ))
}

/// A request that changes something at a plugin's admin route. Its body may hold secrets, so only a `name` is kept.
pub(in crate::endpoints) struct PluginChange {
    action: String,
    target: String,
}

impl PluginChange {
    pub(in crate::endpoints) fn of(request: &Request<Bytes>) -> Option<Self> {
        let (method, path) = (request.method(), request.uri().path());
        (path.starts_with("/admin") && !method.is_safe()).then(|| {
            let body: Value = serde_json::from_slice(request.body()).unwrap_or_default();
            Self { action: format!("{method} {path}"), target: body["name"].as_str().unwrap_or_default().to_owned() }
        })
    }

    pub(in crate::endpoints) async fn record(self, context: &RequestContext) {
        Admin::of(context).record(&self.action, &self.target, json!({})).await;
    }
}
