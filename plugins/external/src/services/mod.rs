//! Serves the requests that a plugin sends to Waypost.

mod llm;

use serde::Deserialize;
use serde_json::Value;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};
use waypost_registry::{Caller, Host, Origin};

use crate::{calls::Calls, error::ServiceError, host_slot::HostSlot, launch::Launch};

type Answer = Result<Value, ServiceError>;

/// Serves one request. It runs as the caller of the call that it names as its `parent`, and shares that call's
/// deadline.
pub(crate) async fn serve(method: &str, params: Value, calls: &Calls, launch: &Launch, host: &HostSlot) -> Answer {
    let id = Option::<u64>::deserialize(&params["parent"])?;
    let parent = id.map(|id| calls.get(id).ok_or(ServiceError::Ended)).transpose()?;
    let (origin, chunks, deadline) = match parent {
        Some((options, deadline)) => (options.origin, options.chunks, deadline),
        None => (None, None, Instant::now() + launch.entry.timeout),
    };
    let as_plugin = |origin| Origin { plugin: Some(launch.name.as_str().into()), ..origin };
    let origin = origin.map(as_plugin);
    let host = host.get().ok_or(ServiceError::NoHost);

    let work = async {
        match method {
            "llm.complete" => {
                let host = host?;
                let origin = origin.map_or_else(|| as_operator(launch, &*host).map(as_plugin), Ok)?;
                llm::complete(serde_json::from_value(params)?, launch, &*host, origin).await
            }
            "tool.dispatch" => {
                let origin = origin.ok_or(ServiceError::NoParent)?;
                let Dispatch { name, arguments } = serde_json::from_value(params)?;
                Ok(host?.call_tool(&name, arguments.into(), &origin).await?.to_json())
            }
            "message.inject" => {
                let Injection { content, role } = serde_json::from_value(params)?;
                let (host, role) = (host?, role.as_deref().unwrap_or("user"));
                Ok(origin.is_some_and(|origin| host.inject(&origin, role, &content)).into())
            }
            "emit" => {
                let (id, chunks) =
                    id.zip(chunks).ok_or(ServiceError::Invalid("this call takes no pieces".to_owned()))?;
                let (acknowledge, acknowledged) = oneshot::channel();
                chunks.send((params, acknowledge)).await.map_err(|_| ServiceError::Ended)?;
                calls.reset_deadline(id);
                acknowledged.await.map_err(|_| ServiceError::Ended)
            }
            _ => Err(ServiceError::UnknownMethod(method.to_owned())),
        }
    };
    timeout_at(deadline, work).await.unwrap_or(Err(ServiceError::Ended))
}

/// Runs a model call that has no caller as the operator. With keys this needs a grant, since it bypasses their budgets.
fn as_operator(launch: &Launch, host: &dyn Host) -> Result<Origin, ServiceError> {
    if host.needs_key() && !launch.entry.llm.as_ref().is_some_and(|grants| grants.allow_as_operator) {
        let grant = format!("plugins.entries.{}.llm.allow_as_operator: true", launch.name);
        let advice = format!("start the thread under contextvars.copy_context(), or set {grant}");
        return Err(ServiceError::NotGranted(format!("this call to a model has no caller to pay for it; {advice}")));
    }
    Ok(Origin::new(Caller::Operator))
}

#[derive(Deserialize)]
struct Dispatch {
    name: String,
    #[serde(default)]
    arguments: serde_json::Map<String, Value>,
}

#[derive(Deserialize)]
struct Injection {
    content: String,
    role: Option<String>,
}
