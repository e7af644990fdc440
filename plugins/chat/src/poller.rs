//! Receives one platform's messages, while this process holds the platform's lease.
//!
//! A message is claimed in the database before anything is done for it, so it is answered at most once, whichever
//! replica gets it and however often.

use std::time::Duration;

use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout};
use waypost_registry::ChatMessage;
use waypost_support::{Lease, documents::expiring};

use crate::bot::{Bot, Stage};
use crate::{error::Error, pairing, queue};

const LEASES: &str = "chat_leases";
const CLAIMS: &str = "chat_claims";
const CLAIM_TTL: Duration = Duration::from_secs(3 * 24 * 60 * 60);
const MAX_CLAIMS_BYTES: u64 = 32 << 20;
const MAX_ID_BYTES: usize = 256;
/// After a long silence, a platform may number its messages afresh, and an old cursor would skip them.
const CURSOR_TTL: Duration = Duration::from_secs(24 * 60 * 60);
const MIN_POLL_INTERVAL: Duration = Duration::from_millis(200);
const MIN_BACKOFF: Duration = Duration::from_secs(1);
const MAX_BACKOFF: Duration = Duration::from_secs(30);
const NOTICE_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) async fn run(bot: watch::Receiver<Bot>, stage: watch::Receiver<Stage>) {
    let Bot { name, store, .. } = bot.borrow().clone();
    // Without the lease, this task ends, and the service's next tick starts another.
    let Ok(Some(lease)) = Lease::take(&store, LEASES, &name).await else { return };
    tracing::info!(platform = &*name, "receiving chat messages");
    let (inbox, messages) = mpsc::channel(1);
    let mut turns = JoinSet::new();
    let work = async {
        timeout(NOTICE_TIMEOUT, queue::report_interrupted(&current(&bot))).await.ok();
        tokio::join!(receive(&bot, stage.clone(), inbox), queue::answer_all(&bot, &stage, messages, &mut turns));
    };
    let mut stopped = stage.clone();
    // The lease is held while draining, so that no other replica runs a turn of the same conversation.
    tokio::select! {
        () = work => {}
        () = lease.keep() => tracing::warn!(platform = &*name, "chat has stopped here, since its lease was lost"),
        _ = stopped.wait_for(|stage| *stage == Stage::Stopped) => {}
    }
    // A call writes its ledger entry when it is dropped, so wait for that before the ledger closes.
    turns.shutdown().await;
    lease.release().await;
}

fn current(bot: &watch::Receiver<Bot>) -> Bot {
    bot.borrow().clone()
}

async fn receive(bot: &watch::Receiver<Bot>, mut stage: watch::Receiver<Stage>, inbox: mpsc::Sender<ChatMessage>) {
    let (mut cursor, mut backoff) = (None::<(String, Instant)>, None);
    let mut next_poll = Instant::now();
    loop {
        let poll = async {
            sleep_until(next_poll).await;
            let cursor = cursor.as_ref().filter(|(_, at)| at.elapsed() < CURSOR_TTL);
            current(bot).platform.receive(cursor.map(|(cursor, _)| cursor.as_str())).await
        };
        let received = tokio::select! {
            biased;
            _ = stage.wait_for(|stage| *stage != Stage::Running) => return,
            received = poll => received,
        };
        let (bot, started) = (current(bot), next_poll);
        let handled = async {
            let received = received?;
            for message in received.messages {
                if admit(&bot, &message).await? {
                    inbox.send(message).await.ok();
                }
            }
            Ok::<_, Error>(received.cursor)
        };
        match handled.await {
            Ok(new) => {
                (next_poll, backoff) = (Instant::now().max(started + MIN_POLL_INTERVAL), None);
                cursor = new.map(|new| (new, Instant::now())).or(cursor);
            }
            // The cursor stays, so the messages come again.
            Err(error) => {
                if backoff.is_none() {
                    tracing::warn!(platform = &*bot.name, "chat messages cannot be received: {error}");
                }
                let wait = backoff.map_or(MIN_BACKOFF, |last: Duration| MAX_BACKOFF.min(last * 2));
                (next_poll, backoff) = (Instant::now() + wait, Some(wait));
            }
        }
    }
}

/// Returns whether the message is to be answered. A stranger's never is, and may get a pairing code.
async fn admit(bot: &Bot, message: &ChatMessage) -> Result<bool, Error> {
    let is_id = |id: &String| (1..=MAX_ID_BYTES).contains(&id.len()) && !id.contains(char::is_control);
    let has_ids = [&message.id, &message.chat, &message.user].into_iter().chain(&message.thread).all(is_id);
    if !has_ids || !(message.is_private || message.is_addressed) {
        return Ok(false);
    }
    let is_allowed = bot.allows(&message.user).await?;
    // Now and then, since a flood of strangers must not fill the database.
    if fastrand::u8(..) == 0 {
        bot.store.trim(CLAIMS, MAX_CLAIMS_BYTES).await?;
    }
    let claim = expiring(&format!("{}:{}:{}", bot.name, message.chat, message.id), (), CLAIM_TTL);
    if !bot.store.create(CLAIMS, &claim).await? {
        return Ok(false);
    }
    if !is_allowed
        && message.is_private
        && bot.settings.offers_pairing
        && let Some(code) = pairing::request(&bot.store, &bot.name, message).await?
    {
        let text = format!(
            "I don't know you yet. Your pairing code is {code}\n\nAsk my operator to run this within an hour:\n\n\
             `waypost pairing approve {} {code}`",
            bot.name
        );
        timeout(NOTICE_TIMEOUT, bot.say(message, &text)).await.ok();
    }
    Ok(is_allowed)
}
