//! `waypost auth status` and `reset`. They work through the database, where servers publish credential health.

use serde_json::{Value, json};
use waypost_registry::{CommandError, store::unix_millis};
use waypost_routing::Notice;

use crate::{
    args::Format,
    context::{Context, unresolved},
    output,
};

pub(super) async fn status(context: &Context, only: Option<&str>, format: Format) -> Result<(), CommandError> {
    let runtime = context.runtime().await?;
    let only = only.map(|name| runtime.snapshot.provider(name)).transpose().map_err(unresolved)?;
    let notices = runtime.stores.notices().await?;
    let mut rows = Vec::new();
    for provider in runtime.snapshot.providers().filter(|it| only.map_or(it.is_set_up(), |only| only.id == it.id)) {
        for credential in provider.client.iter().flat_map(|client| &client.credentials) {
            let is_about_it = |notice: &&Notice| {
                notice
                    .subject()
                    .is_some_and(|it| it.is_at(Some(&provider.id)) && it.credential_id() == Some(credential.id()))
            };
            let problems: Vec<_> = notices.iter().filter(is_about_it).filter_map(problem).collect();
            let status = if problems.is_empty() { "ready".to_owned() } else { problems.join("; ") };
            rows.push([provider.id.to_string(), credential.label.to_string(), status]);
        }
    }
    if format.json {
        let row =
            |[provider, label, status]: [String; 3]| json!({"provider": provider, "label": label, "status": status});
        return Ok(output::json(&rows.into_iter().map(row).collect::<Value>())?);
    }
    Ok(output::table(["PROVIDER", "LABEL", "STATUS"], rows)?)
}

fn problem(notice: &Notice) -> Option<String> {
    match notice {
        Notice::Cooling { subject, until_unix_millis } => {
            let seconds = (until_unix_millis - unix_millis()) / 1000;
            Some(format!("cooling for {seconds} s on {}", subject.model.as_deref()?))
        }
        Notice::Revoked { .. } => Some("revoked: replace it, or run `waypost auth reset`".to_owned()),
        Notice::Recovered { .. } | Notice::Learned { .. } | Notice::Reset { .. } => None,
    }
}

pub(super) async fn reset(context: &Context, only: Option<&str>) -> Result<(), CommandError> {
    let runtime = context.runtime().await?;
    let provider = only.map(|name| runtime.snapshot.provider(name)).transpose().map_err(unresolved)?;
    runtime.stores.post(Notice::Reset { provider: provider.map(|provider| provider.id.clone()) }).await?;
    Ok(output::line("Reset. A running server follows within a second.")?)
}
