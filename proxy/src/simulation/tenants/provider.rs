//! Two healthy providers that record what they bill. Unless set to stop, they bill an abandoned answer in full.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream};
use http::{HeaderMap, StatusCode};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use waypost_providers::Failure;
use waypost_registry::{Call, Origin, Reply, Transport};

use super::scenario::{Act, Scenario, USD_A_TOKEN, secret_of};

use crate::simulation::provider::{Say, reply};
use crate::simulation::scenario::{millis, one_of};

const TOKENS_A_SECOND: u64 = 150;
/// How many tokens a provider that stops on a disconnect may still generate.
const TOKENS_AFTER_HANG_UP: u64 = 4096;
/// Errors that one request can provoke from a healthy provider. Status 0 means a dropped connection.
const REFUSALS: [(u16, &str); 10] = [
    (0, ""),
    (400, "Authentication failed for your MCP server"),
    (400, "could not process `rate limit, try again in 500h`"),
    (401, "This beta is not open to this credential"),
    (402, "Not enough for this one"),
    (403, "<html>You have been blocked</html>"),
    (404, "No such file"),
    (429, "Request too large for this model: Limit 30000, Requested 90000"),
    (500, "failed to decode image"),
    (502, "The provider behind us refused"),
];

#[derive(Clone)]
pub(super) struct Providers {
    scenario: Arc<Scenario>,
    calls: Arc<Mutex<Vec<ProviderCall>>>,
}

#[derive(Clone, Debug)]
pub(super) struct ProviderCall {
    pub request: usize,
    pub is_fallback: bool,
    pub has_first_credential: bool,
    pub body: String,
    pub billed_usd: f64,
}

impl Providers {
    pub(super) fn new(scenario: Arc<Scenario>) -> Self {
        Self { scenario, calls: Arc::default() }
    }

    pub(super) fn calls(&self) -> Vec<ProviderCall> {
        self.calls.lock().unwrap().clone()
    }

    async fn answer(&self, call: Call, origin: &Origin) -> Result<Reply, Failure> {
        let spec = &self.scenario.specs[origin.session.as_deref().unwrap().parse::<usize>().unwrap()];
        let (text, is_fallback) = (String::from_utf8(call.body.into()).unwrap(), call.url.host_str() == Some("spare"));
        let body: Value = serde_json::from_str(&text).unwrap();
        let has_first_credential = call.headers.values().any(|value| value.as_bytes().ends_with(b"first"));
        let at = {
            let mut calls = self.calls.lock().unwrap();
            calls.push(ProviderCall {
                request: spec.id,
                is_fallback,
                has_first_credential,
                body: text,
                billed_usd: 0.0,
            });
            calls.len() - 1
        };
        if let (Act::Provokes(how), false) = (spec.act, is_fallback) {
            return refusal(REFUSALS[how % REFUSALS.len()]).await;
        }

        let limit = body["max_tokens"].as_u64().or(body["max_output_tokens"].as_u64());
        let (each, choices) = (spec.tokens.min(limit.unwrap_or(u64::MAX)), body["n"].as_u64().unwrap_or(1));
        let (calls, began) = (self.calls.clone(), Instant::now());
        let runs_on = body["stream"] != true || self.scenario.stops_on_disconnect != Some(true);
        let bill = scopeguard::guard((), move |()| {
            let written = if runs_on { each } else { (began.elapsed().as_secs() + 1) * TOKENS_A_SECOND };
            let tokens = each.min(written.max(TOKENS_AFTER_HANG_UP)) * choices;
            calls.lock().unwrap()[at].billed_usd = tokens as f64 * USD_A_TOKEN;
        });
        sleep(Duration::from_secs_f64(each as f64 / TOKENS_A_SECOND as f64)).await;

        let thought = format!("  {0}{0}{0}", secret_of(spec.key));
        let said = [Say::Thought(&thought, &thought), Say::Call("call_1", "look", "{}")];
        let reply = reply(self.scenario.api, body["stream"] == true, &said, false)
            .replace("_tokens\":7", &format!("_tokens\":{}", each * choices))
            .replace("resp_1", &format!("resp_{}", spec.id));
        // The usage may come long after the content.
        let usage_at = reply[..reply.rfind("\"usage\"").unwrap()].rfind("\n\n").map_or(0, |at| at + 2);
        let (mut content, gap) = (Bytes::from(reply), millis(0..one_of([100, 8000])));
        let usage = content.split_off(usage_at);
        let pieces = stream::iter([Ok(content)]).chain(stream::once(sleep(gap).map(|()| Ok(usage))));
        let body = pieces.inspect(move |_| _ = &bill).boxed();
        Ok(Reply { status: StatusCode::OK, headers: HeaderMap::new(), body })
    }
}

async fn refusal((status, message): (u16, &str)) -> Result<Reply, Failure> {
    sleep(millis(0..200)).await;
    let status = StatusCode::from_u16(status).map_err(|_| Failure::transient("the connection dropped"))?;
    let body =
        if message.starts_with('<') { message.to_owned() } else { json!({"error": {"message": message}}).to_string() };
    Ok(Reply { status, headers: HeaderMap::new(), body: stream::iter([Ok(body.into())]).boxed() })
}

impl Transport for Providers {
    fn send(&self, _: Call) -> BoxFuture<'_, Result<Reply, Failure>> {
        panic!("every call is made for a caller")
    }

    fn send_for<'a>(&'a self, call: Call, origin: &'a Origin) -> BoxFuture<'a, Result<Reply, Failure>> {
        self.answer(call, origin).boxed()
    }
}
