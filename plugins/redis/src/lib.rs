//! The Redis coordinator. Its rules are in Lua scripts, so that each decision is atomic and takes one round trip.

mod address;
mod connection;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures_util::{FutureExt, StreamExt, stream::BoxStream};
use redis::{Script, ScriptInvocation};
use serde_json::{Value, json};
use waypost_config::{Config, ConfigError};
use waypost_registry::store::{
    Claim, Coordinator, Decision, Hold, LimitExceeded, Limits, Money, RateLimitStatus, Report, StoreError, StoreFuture,
    WriterId,
};
use waypost_registry::{Plugin, Registries};

use crate::connection::{Connection, Session};

/// The number is the version of the data's layout.
const PREFIX: &str = "waypost:1";

static RESERVE: LazyLock<Script> = LazyLock::new(|| script(include_str!("reserve.lua")));
static REPORT: LazyLock<Script> = LazyLock::new(|| script(include_str!("report.lua")));
static REMEMBER: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("remember.lua")));
static PUT_ANSWER: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("put_answer.lua")));
static CORRECTIONS: AtomicU64 = AtomicU64::new(0);

fn script(body: &str) -> Script {
    Script::new(&[include_str!("account.lua"), body].concat())
}

pub struct Redis;

impl Plugin for Redis {
    fn name(&self) -> &'static str {
        "redis"
    }

    fn register(&self, _: &Config, registries: &mut Registries) -> Result<(), ConfigError> {
        for scheme in ["redis", "rediss", "redis+unix", "redis+sentinel", "rediss+sentinel"] {
            registries.coordinators.add(scheme, |url| Ok(Arc::new(Shared(Connection::new(url)?))));
        }
        Ok(())
    }
}

struct Shared(Arc<Connection>);

impl Coordinator for Shared {
    fn reserve<'a>(&'a self, claim: &'a Claim) -> StoreFuture<'a, Decision> {
        let hold = hold(claim.writer, &claim.hold);
        let given = json!({"hold": hold, "margin": claim.margin, "tokens": claim.tokens, "purpose": claim.purpose});
        Box::pin(async move {
            let (word, requests, tokens, left): (String, u64, u64, i64) =
                self.run(&RESERVE, &claim.key, claim.limits, given, None).await?;
            let exceeded = match word.as_str() {
                "granted" => None,
                "requests" => Some(LimitExceeded::Requests),
                "tokens" => Some(LimitExceeded::Tokens),
                "concurrency" => Some(LimitExceeded::Concurrency),
                "budget" => Some(LimitExceeded::Budget),
                "unseeded" => Some(LimitExceeded::Unseeded),
                _ => Some(LimitExceeded::Unsettled),
            };
            let [requests_full_in, tokens_full_in] = [requests, tokens].map(Duration::from_micros);
            Ok(Decision {
                exceeded,
                rate_status: RateLimitStatus { requests_full_in, tokens_full_in },
                left: Money(left),
            })
        })
    }

    fn report<'a>(&'a self, report: &'a Report) -> StoreFuture<'a, ()> {
        let totals = report.stored.iter().flatten().copied().chain([(report.writer, report.spent)]);
        let holds = |holds: &[Hold]| holds.iter().map(|it| hold(report.writer, it)).collect::<Value>();
        let given = json!({
            "writer": report.writer.to_string(),
            "kind": report.kind,
            "seeds": report.stored.is_some(),
            "totals": totals.map(|(writer, spent)| json!([writer.to_string(), spent.0])).collect::<Value>(),
            "live": holds(&report.live),
            "released": holds(&report.released),
            "token_correction": report.token_correction,
            "requests_full_in": report.rate_status.requests_full_in.as_micros() as u64,
            "tokens_full_in": report.rate_status.tokens_full_in.as_micros() as u64,
        });
        // A script is run again after a lost reply, so each correction has a key that marks it as applied.
        let marker = (report.token_correction != 0 && report.limits.tpm.is_some())
            .then(|| format!("{PREFIX}:corrected:{}:{}", report.writer, CORRECTIONS.fetch_add(1, Ordering::Relaxed)));
        self.run(&REPORT, &report.key, report.limits, given, marker).boxed()
    }

    fn remember(&self, name: u64, value: u64, ttl: Duration) -> StoreFuture<'_, ()> {
        let call = move |mut session: Session| async move {
            let mut invocation = REMEMBER.key(remembered(&name));
            // Each TTL has its own index, so that a flood of short-lived values can't evict long-lived ones.
            invocation.key(format!("{PREFIX}:pins:{}", ttl.as_secs())).arg(value).arg(ttl.as_secs());
            invocation.invoke_async(&mut session.commands).await
        };
        self.0.with(call).boxed()
    }

    fn recall<'a>(&'a self, names: &'a [u64]) -> StoreFuture<'a, Vec<Option<u64>>> {
        self.0.query(redis::cmd("MGET").arg(names.iter().map(remembered).collect::<Vec<_>>()).clone()).boxed()
    }

    fn put_answer<'a>(
        &'a self,
        key: &'a [u8],
        answer: &'a [u8],
        ttl: Duration,
        max_bytes: usize,
    ) -> StoreFuture<'a, ()> {
        let call = move |mut session: Session| async move {
            let mut invocation = PUT_ANSWER.key(answer_key(key));
            invocation.key(format!("{PREFIX}:answers")).key(format!("{PREFIX}:answer-sizes"));
            invocation.arg(answer).arg(ttl.as_millis() as u64).arg(max_bytes);
            invocation.invoke_async(&mut session.commands).await
        };
        self.0.with(call).boxed()
    }

    fn answer<'a>(&'a self, key: &'a [u8]) -> StoreFuture<'a, Option<Vec<u8>>> {
        self.0.query(redis::cmd("GET").arg(answer_key(key)).clone()).boxed()
    }

    fn publish<'a>(&'a self, news: &'a str) -> StoreFuture<'a, ()> {
        self.0.query(redis::cmd("PUBLISH").arg(self.channel()).arg(news).clone()).boxed()
    }

    fn subscribe(&self) -> BoxStream<'static, String> {
        self.0.listen(self.channel()).boxed()
    }
}

impl Shared {
    async fn run<T: redis::FromRedisValue + Send>(
        &self,
        script: &Script,
        key: &str,
        limits: Limits,
        given: Value,
        extra_key: Option<String>,
    ) -> Result<T, StoreError> {
        let given = given.to_string();
        let call = |mut session: Session| {
            let mut invocation = invocation(script, key, limits, &session.run_id, &given);
            invocation.key(&extra_key);
            async move { invocation.invoke_async(&mut session.commands).await }
        };
        self.0.with(call).await
    }

    /// Includes the database number, because pub/sub channels are shared by all of a server's databases.
    fn channel(&self) -> String {
        format!("{PREFIX}:news:{}", self.0.address.database())
    }
}

/// The keys and arguments that `account.lua` reads. A limit that is not set is blank.
fn invocation<'s>(script: &'s Script, key: &str, limits: Limits, run_id: &str, given: &str) -> ScriptInvocation<'s> {
    let period = limits.budget.map(|(_, period)| (period.first.0, period.end.map_or(0, |end| end.0)));
    let (first, end) = period.unwrap_or_default();
    let mut invocation = script.prepare_invoke();
    for name in ["account", "holds", &format!("spent:{first}-{end}")] {
        invocation.key(format!("{PREFIX}:key:{key}:{name}"));
    }
    invocation.key(format!("{PREFIX}:born:{run_id}")).arg(run_id).arg(given);
    let budget = limits.budget.map(|(budget, _)| budget.0.unsigned_abs());
    for limit in [limits.rpm.map(u64::from), limits.tpm, limits.concurrency.map(u64::from), budget] {
        invocation.arg(limit.map(|limit| limit.to_string()).unwrap_or_default());
    }
    invocation.arg(end);
    invocation
}

fn hold(writer: WriterId, hold: &Hold) -> String {
    let extra = if hold.takes_slot { "" } else { "+" };
    format!("{writer}/{:x}{extra}:{}:{}", hold.id, hold.cost.0, hold.crash_cost.0)
}

fn remembered(name: &u64) -> String {
    format!("{PREFIX}:pin:{name:x}")
}

fn answer_key(key: &[u8]) -> String {
    key.iter().fold(format!("{PREFIX}:answer:"), |name, byte| format!("{name}{byte:02x}"))
}
