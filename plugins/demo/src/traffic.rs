//! Simulated callers that give the console data to show. They avoid the main chain, which is left for the user to try.

use std::{sync::Arc, time::Duration};

use serde_json::json;
use waypost_providers::Usage;
use waypost_registry::store::{Batch, Day, Entry, Money, unix_millis};
use waypost_registry::{Caller, Completion, Host, Key, Origin};

const PAUSE: Duration = Duration::from_millis(900);
const PAST_DAYS: i64 = 30;
/// Each caller's key, surface and requested model, then the provider and model that usually serve it.
const CALLERS: [[&str; 5]; 3] = [
    ["simulated-agent", "agent", "smart", "simulated-cloud", "large"],
    ["simulated-ci", "cron", "cheap", "simulated-steady", "small"],
    ["simulated-editor", "acp", "aux:title_generation", "simulated-cloud", "medium"],
];

pub(crate) async fn run(host: Arc<dyn Host>) {
    if let Some(database) = host.database() {
        database.append(&Batch { writer: 0, sequence: 1, on_behalf_of: None, entries: past() }).await.ok();
    }
    for [name, surface, model, ..] in CALLERS.into_iter().cycle() {
        let caller = Caller::Key(Arc::new(Key::new(name, Default::default())));
        let origin = Origin { surface: Some(surface.into()), ..Origin::new(caller) };
        let body = json!({"model": model, "messages": [{"role": "user", "content": "word ".repeat(fastrand::usize(500..9000))}]});
        host.complete(Completion::new(body, origin)).await.ok();
        tokio::time::sleep(PAUSE).await;
    }
}

fn past() -> Vec<Entry> {
    let mut entries = Vec::new();
    for days_ago in (1..PAST_DAYS).rev() {
        let unix_millis = unix_millis() - days_ago * Day::MILLIS;
        let is_weekend = (Day::of(unix_millis).0 + 3) % 7 >= 5;
        for _ in 0..fastrand::i64(50..80) * (60 - days_ago) / if is_weekend { 90 } else { 30 } {
            let at = fastrand::usize(..5) % CALLERS.len();
            let [key, surface, _, provider, model] = CALLERS[at].map(Arc::from);
            let usage =
                Usage { output: fastrand::u64(50..900), ..Usage::of_prompt(fastrand::u64(2000..20_000), 1800, 0) };
            entries.push(Entry {
                request_id: format!("req_simulated_{}", entries.len()),
                unix_millis,
                key,
                surface,
                api: "chat".into(),
                provider,
                model,
                outcome: "ok".into(),
                status: Some(200),
                attempts: 1,
                usage,
                cost: Some(Money(usage.total() as i64 * [3000, 300, 1000][at])),
                duration_ms: fastrand::u32(300..4000),
                ..Entry::default()
            });
        }
    }
    entries
}
