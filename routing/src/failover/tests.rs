//! Tests of failover's timeouts, retries and breakers, on a paused clock.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use futures_util::future::{self, BoxFuture};
use futures_util::{FutureExt, StreamExt, stream};
use http::{HeaderValue, StatusCode};
use tokio::time::sleep;
use waypost_config::{Config, Env};
use waypost_providers::{Api, ChatCompletions, Messages, Responses};
use waypost_registry::{Call, Identity, Registries, Reply, Transport, TransportBuilder, TransportOptions};

use super::*;

use crate::resolve::{RouteQuery, snapshot::Snapshot};

const ROLE: &str = "data: {\"choices\":[{\"index\":0,\"delta\":{\"role\":\"assistant\"}}]}\n\n";
const WORD: &str = "data: {\"choices\":[{\"index\":0,\"delta\":{\"content\":\"w\"}}]}\n\n";
const STOP: &str = "data: {\"choices\":[{\"index\":0,\"delta\":{},\"finish_reason\":\"stop\"}]}\n\ndata: [DONE]\n\n";
const PING: &str = ": ping\n\n";

/// A scripted reply: its status after `delay` seconds, then each piece after its own delay.
#[derive(Clone, Default)]
struct Script {
    delay: u64,
    status: u16,
    retry_after_ms: Option<u64>,
    pieces: Vec<(u64, &'static str)>,
}

fn streaming(pieces: impl IntoIterator<Item = (u64, &'static str)>) -> Script {
    Script { status: 200, pieces: pieces.into_iter().collect(), ..Script::default() }
}

fn good() -> Script {
    streaming([(0, WORD), (0, STOP)])
}

fn failing(status: u16) -> Script {
    Script { status, ..Script::default() }
}

fn limited(milliseconds: u64) -> Script {
    Script { retry_after_ms: Some(milliseconds), ..failing(429) }
}

/// Scripted replies by host. A host's last script repeats, and a host with none answers successfully.
#[derive(Clone, Default)]
struct Scripted(Arc<Mutex<HashMap<String, Vec<Script>>>>);

struct SharedTransport(Arc<dyn Transport>);

impl TransportBuilder for SharedTransport {
    fn build(&self, _: &TransportOptions) -> Result<Arc<dyn Transport>, Failure> {
        Ok(self.0.clone())
    }
}

/// Compiles a config whose `test://` providers are served by `transport`.
pub(super) fn compile(config: &str, transport: Arc<dyn Transport>, mut registries: Registries) -> Snapshot {
    registries.dialects.add("chat_completions", Arc::new(ChatCompletions));
    registries.dialects.add("anthropic_messages", Arc::new(Messages));
    registries.dialects.add(Api::Responses.api_mode(), Arc::new(Responses));
    registries.transport_builders.add("test", Arc::new(SharedTransport(transport)));
    Snapshot::compile(&Config::from_yaml(config, Env::default()).unwrap(), &registries).unwrap()
}

pub(super) async fn input(snapshot: &Snapshot, api: Api, body: String, caller: u64) -> FailoverInput {
    let inbound = Inbound::parse(api, body.into(), &HeaderMap::new()).unwrap();
    let plan = snapshot.plan(&RouteQuery::of(&inbound)).await.unwrap();
    FailoverInput { caller_hash: caller, ..FailoverInput::new(&snapshot.policy, plan, inbound) }
}

impl Transport for Scripted {
    fn send(&self, call: Call) -> BoxFuture<'_, Result<Reply, Failure>> {
        let mut hosts = self.0.lock().unwrap();
        let scripts = hosts.entry(call.url.host_str().unwrap().to_owned()).or_insert_with(|| vec![good()]);
        let script = if scripts.len() > 1 { scripts.remove(0) } else { scripts[0].clone() };
        let mut headers = HeaderMap::new();
        headers.insert("content-type", HeaderValue::from_static("text/event-stream"));
        if let Some(wait) = script.retry_after_ms {
            headers.insert("retry-after-ms", wait.into());
        }
        let after = |seconds| sleep(Duration::from_secs(seconds));
        let body =
            stream::iter(script.pieces).then(move |(seconds, piece)| after(seconds).map(move |()| Ok(piece.into())));
        let reply = Reply { status: StatusCode::from_u16(script.status).unwrap(), headers, body: body.boxed() };
        after(script.delay).map(|()| Ok(reply)).boxed()
    }
}

#[derive(Default)]
struct Expiring(AtomicU32);

impl Identity for Expiring {
    fn authorize<'a>(&'a self, _: &'a mut Call) -> BoxFuture<'a, Result<(), Failure>> {
        future::ok(()).boxed()
    }

    fn refresh(&self) -> bool {
        self.0.fetch_add(1, Ordering::Relaxed);
        true
    }
}

struct Rig {
    snapshot: Snapshot,
    failover: Failover,
    providers: Scripted,
    identity: Arc<Expiring>,
    caller: u64,
}

struct RunResult {
    /// The providers called, as in `aab`.
    calls: String,
    seconds: u64,
    outcome: Result<String, Exhausted>,
}

impl Rig {
    /// `a` holds the main provider's settings. The model `alone` has no fallback, and any other falls back to `b`.
    fn new(a: &str, routing: &str) -> Self {
        let config = format!(
            "model: {{provider: a, default: m}}\n\
             providers: {{a: {{base_url: 'test://a', {a}}}, b: {{base_url: 'test://b'}}}}\n\
             fallback_providers: [{{provider: b, model: m}}]\n\
             routes: {{alone: [{{provider: a, model: m}}]}}\n\
             routing: {{{routing}}}"
        );
        let (providers, identity, mut registries) =
            (Scripted::default(), Arc::<Expiring>::default(), Registries::default());
        registries.auth_providers.add("expiring", identity.clone());
        let snapshot = compile(&config, Arc::new(providers.clone()), registries);
        Self { snapshot, failover: Failover::default(), providers, identity, caller: 0 }
    }

    fn script(&self, host: &str, scripts: impl IntoIterator<Item = Script>) {
        self.providers.0.lock().unwrap().insert(host.to_owned(), scripts.into_iter().collect());
    }

    async fn ask(&self, model: &str) -> RunResult {
        self.ask_reading_every(model, 0).await
    }

    async fn ask_reading_every(&self, model: &str, seconds: u64) -> RunResult {
        let body = format!(r#"{{"model": "{model}", "stream": true, "messages": []}}"#);
        let input = input(&self.snapshot, Api::Chat, body, self.caller).await;
        let (started, mut log, mut text) = (Instant::now(), AttemptLog::default(), String::new());
        let mut outcome = self.failover.run(&input, &mut log).await;
        if let Ok(Answer { body: Body::Stream(stream), .. }) = &mut outcome {
            while let Some(events) = stream.next(&mut log).await {
                text += str::from_utf8(&events).unwrap();
                sleep(Duration::from_secs(seconds)).await;
            }
        }
        let called = log.attempts().iter().filter(|attempt| attempt.was_called());
        let calls = called.map(|attempt| &*attempt.target.provider.id).collect();
        RunResult { calls, seconds: started.elapsed().as_secs(), outcome: outcome.map(|_| text) }
    }
}

#[tokio::test(start_paused = true)]
async fn one_callers_failed_probes_do_not_keep_a_recovered_target_shut() {
    let mut rig = Rig::new("", "retries: 0, breaker_failures: 1, breaker_cooldown: 10s");
    rig.script("a", [failing(503), failing(500), good()]);
    assert_eq!(rig.ask("m").await.calls, "ab");
    pass(11).await;
    assert_eq!([rig.ask("m").await.calls, rig.ask("m").await.calls], ["ab", "b"]);
    rig.caller = 1;
    assert_eq!(rig.ask("m").await.calls, "a");
}

#[tokio::test(start_paused = true)]
async fn a_caller_gets_a_retry_though_another_has_spent_the_budget() {
    let mut rig = Rig::new("", "retries: 1, retry_percent: 0, breaker_failures: 1000");
    rig.script("a", [failing(500)]);
    future::join_all((0..200).map(|_| rig.ask("m"))).await;
    while rig.failover.retries.withdraw(0) {}
    assert_eq!(rig.ask("m").await.calls, "ab");
    rig.caller = 1;
    assert_eq!(rig.ask("m").await.calls, "aab");
}

async fn pass(seconds: u64) {
    sleep(Duration::from_secs(seconds)).await;
}

#[tokio::test(start_paused = true)]
async fn pings_and_roles_do_not_stop_the_first_token_deadline() {
    let rig = Rig::new("", "");
    rig.script("a", [streaming([(1, ROLE), (1, PING)].repeat(500))]);
    let result = rig.ask("m").await;
    assert_eq!((result.calls.as_str(), result.seconds), ("ab", 120));
    assert!(!result.outcome.unwrap().contains("role"));
}

#[tokio::test(start_paused = true)]
async fn a_long_healthy_stream_is_left_alone_even_for_a_slow_reader() {
    let rig = Rig::new("", "");
    rig.script("a", [streaming([(100, WORD); 10].into_iter().chain([(0, STOP)]))]);
    let result = rig.ask("m").await;
    assert!(result.seconds == 1000 && result.outcome.unwrap().ends_with("[DONE]\n\n"));

    rig.script("a", [streaming([(1, WORD), (1, ROLE), (1, WORD), (1, STOP)])]);
    assert!(rig.ask_reading_every("m", 200).await.outcome.unwrap().ends_with("[DONE]\n\n"));
}

#[tokio::test(start_paused = true)]
async fn a_stall_and_the_deadline_each_end_a_stream_with_an_error() {
    let rig = Rig::new("", "");
    let pinging = [(0, WORD)].into_iter().chain([(1, PING); 500]);
    for (script, seconds, cause) in
        [(streaming(pinging), 120, "stalled"), (streaming([(70, WORD); 99]), 1800, "deadline")]
    {
        rig.script("a", [script]);
        let result = rig.ask("m").await;
        assert_eq!((result.calls.as_str(), result.seconds), ("a", seconds));
        assert!(result.outcome.unwrap().contains(cause));
    }
}

#[tokio::test(start_paused = true)]
async fn the_deadline_covers_the_whole_chain() {
    let rig = Rig::new("", "deadline: 150s");
    ["a", "b"].into_iter().for_each(|host| rig.script(host, [streaming([(9999, WORD)])]));
    let result = rig.ask("m").await;
    assert_eq!((result.seconds, result.outcome.unwrap_err().error.status), (150, StatusCode::GATEWAY_TIMEOUT));
}

#[tokio::test(start_paused = true)]
async fn a_large_pool_neither_spins_nor_starves_the_next_target() {
    let keys: Vec<String> = (0..20).map(|number| format!("key-{number}")).collect();
    let pool = format!("api_keys: [{}]", keys.join(", "));
    let rig = Rig::new(&pool, "");
    rig.script("a", [Script { delay: 1, ..limited(700) }]);
    let result = rig.ask("alone").await;
    let error = result.outcome.unwrap_err().error;
    assert_eq!((result.calls.len(), error.status.as_u16(), error.retry_after), (12, 429, Some(Duration::from_secs(1))));
    assert_eq!(rig.ask("m").await.calls, "aaaaaaaaaaab");
}

#[tokio::test(start_paused = true)]
async fn a_short_retry_after_is_waited_for() {
    let rig = Rig::new("", "");
    rig.script("a", [limited(2000), good()]);
    let (first, meanwhile) = tokio::join!(rig.ask("alone"), pass(1).then(|()| rig.ask("alone")));
    assert_eq!((first.calls.as_str(), first.seconds, first.outcome.is_ok()), ("aa", 2, true));
    assert_eq!((meanwhile.calls.as_str(), meanwhile.seconds, meanwhile.outcome.is_ok()), ("a", 1, true));
}

#[tokio::test(start_paused = true)]
async fn of_two_cooldowns_the_later_end_wins_and_an_older_success_clears_neither() {
    for waits in [[3_000, 60_000], [60_000, 3_000]] {
        let rig = Rig::new("", "");
        let delayed = |delay, script| Script { delay, ..script };
        rig.script("a", [delayed(1, limited(waits[0])), delayed(2, limited(waits[1])), delayed(3, good()), good()]);
        tokio::join!(rig.ask("m"), rig.ask("m"), rig.ask("m"));
        pass(50).await;
        assert_eq!(rig.ask("m").await.calls, "b");
        pass(10).await;
        assert_eq!(rig.ask("m").await.calls, "a");
    }
}

#[tokio::test(start_paused = true)]
async fn a_long_cooldown_gets_a_rare_single_probe() {
    let rig = Rig::new("", "");
    rig.script("a", [limited(6 * 24 * 3600 * 1000), Script { delay: 1, ..good() }]);
    assert_eq!(rig.ask("m").await.calls, "ab");
    pass(290).await;
    assert_eq!(rig.ask("alone").await.calls, "");
    pass(10).await;
    let (probe, other) = tokio::join!(rig.ask("m"), rig.ask("m"));
    assert_eq!([probe.calls, other.calls, rig.ask("m").await.calls], ["a", "b", "a"]);
}

#[tokio::test(start_paused = true)]
async fn an_open_breaker_lets_one_probe_through_at_growing_gaps() {
    let rig = Rig::new("", "retries: 0");
    rig.script("a", [Script { delay: 1, ..failing(500) }]);
    for _ in 0..3 {
        assert_eq!(rig.ask("m").await.calls, "ab");
    }
    for gap in [5, 10, 20] {
        pass(gap - 1).await;
        assert_eq!(rig.ask("m").await.calls, "b");
        pass(1).await;
        let (probe, other) = tokio::join!(rig.ask("m"), rig.ask("m"));
        assert_eq!([probe.calls, other.calls], ["ab", "b"]);
    }
    pass(40).await;
    // A probe whose client leaves must release its permit.
    assert!(rig.ask("m").now_or_never().is_none());
    rig.script("a", [good()]);
    assert_eq!(rig.ask("m").await.calls, "a");
    assert!(rig.failover.health.statuses().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_refused_identity_is_refreshed_once() {
    let rig = Rig::new("auth_mode: expiring", "");
    rig.script("a", [failing(401), good(), failing(401)]);
    assert_eq!([rig.ask("m").await.calls, rig.ask("m").await.calls], ["aa", "aab"]);
    assert_eq!(rig.identity.0.load(Ordering::Relaxed), 2);
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_stalls_is_resumed() {
    let rig = Rig::new("", "resume: true, idle_timeout: 30");
    rig.script("a", [streaming([(0, WORD), (1000, STOP)])]);
    let result = rig.ask("m").await;
    assert_eq!((result.calls.as_str(), result.seconds), ("ab", 30));
    assert!(result.outcome.unwrap().ends_with("[DONE]\n\n"));
}

#[tokio::test(start_paused = true)]
async fn an_outage_adds_a_fifth_to_the_traffic_and_stops_no_fallback() {
    for (broken, resumes) in [(failing(500), false), (streaming([(1, WORD)]), true)] {
        let rig = Rig::new("", "resume: true, retries: 3, breaker_failures: 100000");
        rig.script("a", [broken]);
        let results = future::join_all((0..2000).map(|_| rig.ask("m"))).await;
        let calls = |provider| results.iter().map(|result| result.calls.matches(provider).count()).sum::<usize>();
        let extra = if resumes { calls('b') } else { calls('a') - 2000 };
        assert!((480..=520).contains(&extra), "{extra}");
        assert!(resumes || calls('b') == 2000);
        assert!(rig.failover.retries_refused() > 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_target_that_refuses_to_resume_is_passed_over() {
    let rig = Rig::new("", "resume: true");
    rig.script("a", [streaming([(0, WORD)]), good()]);
    rig.script("b", [failing(400)]);
    let result = rig.ask("m").await;
    assert_eq!(result.calls, "aba");
    assert!(result.outcome.unwrap().ends_with("[DONE]\n\n"));
}

#[tokio::test(start_paused = true)]
async fn every_target_that_only_waits_for_a_probe_is_a_last_resort() {
    let rig = Rig::new("", "retries: 0, breaker_failures: 1");
    rig.script("a", [failing(500), Script { delay: 60, ..failing(500) }, failing(500)]);
    rig.script("b", [failing(500), Script { delay: 60, ..good() }, good()]);
    assert_eq!(rig.ask("m").await.calls, "ab");
    pass(10).await;
    let (of_a, of_b, third) = tokio::join!(rig.ask("alone"), rig.ask("m"), rig.ask("m"));
    assert_eq!([of_a.calls, of_b.calls, third.calls], ["a", "b", "ab"]);
    assert!(third.outcome.is_ok());
}

const MESSAGE_START: &str = "data: {\"type\":\"message_start\",\"message\":{}}\n\n";
const THINKING: &str =
    "data: {\"type\":\"content_block_start\",\"index\":0,\"content_block\":{\"type\":\"thinking\"}}\n\n";
const TEXT: &str =
    "data: {\"type\":\"content_block_start\",\"index\":1,\"content_block\":{\"type\":\"text\",\"text\":\"w\"}}\n\n";
const BLOCK_STOP: &str = "data: {\"type\":\"content_block_stop\",\"index\":0}\n\n";
const PING_EVENT: &str = "data: {\"type\":\"ping\"}\n\n";
const MESSAGE_STOP: &str = "data: {\"type\":\"message_stop\"}\n\n";

#[tokio::test(start_paused = true)]
async fn pings_are_progress_only_inside_an_open_block_and_until_the_deadline() {
    let pings = |count| vec![(10, PING_EVENT); count];
    let now = |pieces: &[&'static str]| pieces.iter().map(|piece| (0, *piece)).collect::<Vec<_>>();
    let (open, end) = (now(&[MESSAGE_START, THINKING]), now(&[BLOCK_STOP, MESSAGE_STOP]));
    for (pieces, calls, seconds, is_answered) in [
        (vec![open.clone(), pings(50), now(&[BLOCK_STOP, TEXT]), pings(50), end], "a", 1000, true),
        (vec![now(&[MESSAGE_START]), pings(50)], "ab", 120, true),
        (vec![open.clone(), now(&[BLOCK_STOP]), pings(50)], "ab", 120, true),
        (vec![open.clone(), pings(3), vec![(9999, PING_EVENT)]], "ab", 150, true),
        (vec![open, pings(500)], "a", 1800, false),
    ] {
        let rig = Rig::new("api_mode: anthropic_messages", "");
        rig.script("a", [streaming(pieces.concat())]);
        let result = rig.ask("m").await;
        assert_eq!((result.calls.as_str(), result.seconds), (calls, seconds));
        assert_eq!(result.outcome.is_ok_and(|text| text.ends_with("[DONE]\n\n")), is_answered);
    }
}

#[tokio::test(start_paused = true)]
async fn keep_alive_events_inside_an_open_item_are_progress() {
    let open = "data: {\"type\":\"response.output_item.added\",\"item\":{\"type\":\"reasoning\"}}\n\n";
    let rig = Rig::new(&format!("api_mode: {}", Api::Responses.api_mode()), "");
    for (first, seconds) in [(open, 620), (PING, 120)] {
        let pings = [(10, "data: {\"type\":\"keepalive\"}\n\n"); 50];
        rig.script("a", [streaming([(0, first)].into_iter().chain(pings).chain([(9999, PING)]))]);
        assert_eq!(rig.ask("m").await.seconds, seconds);
    }
}

#[tokio::test(start_paused = true)]
async fn a_model_that_reasons_in_silence_gets_time_unless_the_operator_set_a_limit() {
    for (routing, silence, calls, seconds) in
        [("", 500, "a", 1000), ("", 9999, "ab", 600), ("first_token_timeout: 30", 500, "ab", 30)]
    {
        let rig = Rig::new("supports_reasoning: true", routing);
        rig.script("a", [streaming([(silence, WORD), (silence, STOP)])]);
        let result = rig.ask("m").await;
        assert_eq!((result.calls.as_str(), result.seconds), (calls, seconds));
        assert!(result.outcome.unwrap().ends_with("[DONE]\n\n"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_errors_wait_is_honoured_and_passed_on() {
    let busy = |milliseconds| Script { retry_after_ms: Some(milliseconds), ..failing(503) };
    let rig = Rig::new("", "");
    rig.script("a", [busy(2000), good(), busy(30_000), good()]);
    let result = rig.ask("m").await;
    assert_eq!((result.calls.as_str(), result.seconds), ("aa", 2));

    let result = rig.ask("alone").await;
    assert_eq!(result.calls, "a");
    assert_eq!(result.outcome.unwrap_err().error.retry_after, Some(Duration::from_secs(30)));
    pass(29).await;
    assert_eq!(rig.ask("m").await.calls, "b");
    pass(1).await;
    assert_eq!(rig.ask("m").await.calls, "a");
}

#[tokio::test(start_paused = true)]
async fn two_attempts_run_at_once_and_the_cancelled_one_still_reaches_the_log() {
    let rig = Rig::new("", "");
    rig.script("a", [Script { delay: 10, ..good() }]);
    rig.script("b", [Script { delay: 3, ..good() }]);
    let input = input(&rig.snapshot, Api::Chat, r#"{"stream": true, "messages": []}"#.into(), 0).await;
    let mut log = AttemptLog::default();
    let (run, started, mut sending) = (Run::new(&rig.failover, &input), Instant::now(), Vec::new());
    for target in &input.plan.targets {
        let call = TargetCall { run, target, client: target.client().unwrap(), rewritten: Ok(None) };
        let ready =
            call.start(&call.client.credentials[0], &Adjustments::default(), Default::default(), &mut log).await;
        let (mut entry, outgoing) = ready.unwrap();
        sending.push(async move { (call.send(&mut entry.0, outgoing).await, entry) }.boxed());
    }
    let ((_answer, winner), _, losers) = future::select_all(sending).await;
    drop(losers);
    log.add(winner);
    log.close();
    assert_eq!((log.to_string().as_str(), started.elapsed().as_secs()), ("a:m cancelled; b:m ok", 3));
}
