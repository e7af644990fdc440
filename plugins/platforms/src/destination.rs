//! Sends to one destination. Only a rate-limited message is retried, so none arrives twice.

use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};
use waypost_registry::{PlatformAdapter, Undelivered, store::unix_millis};
use waypost_support::PluginIo;

use crate::platform::{Address, Message, Platform, Verdict};
use crate::text;

const MAX_ATTEMPTS: usize = 4;
const LONGEST_WAIT: Duration = Duration::from_secs(60);
const CALL_TIMEOUT: Duration = Duration::from_secs(20);
const SEND_TIMEOUT: Duration = Duration::from_secs(180);

pub(crate) struct Destination {
    platform: &'static Platform,
    address: Address,
    plugin_io: PluginIo,
    /// Serializes sends, so that the parts of two messages don't interleave and a rate-limit wait delays both.
    sending: Mutex<()>,
}

impl PlatformAdapter for Destination {
    fn send<'a>(&'a self, text: &'a str) -> BoxFuture<'a, Result<(), Undelivered>> {
        Box::pin(async {
            let sent = timeout(SEND_TIMEOUT, self.send_parts(text)).await;
            let sent = sent.unwrap_or_else(|_| Err("it was not all sent in three minutes; send less".to_owned()));
            sent.map_err(|why| Undelivered(self.address.scrub(&why)))
        })
    }
}

impl Destination {
    pub(crate) fn new(platform: &'static Platform, address: Address, plugin_io: PluginIo) -> Self {
        Self { platform, address, plugin_io, sending: Mutex::new(()) }
    }

    async fn send_parts(&self, text: &str) -> Result<(), String> {
        let _guard = self.sending.lock().await;
        let parts = text::parts(text, self.platform.limit, self.platform.escapes);
        for (sent, part) in parts.iter().enumerate() {
            let id = format!("{:032x}", fastrand::u128(..));
            retry_rate_limited(|| self.attempt(&id, part)).await.map_err(|why| match sent {
                0 => why,
                _ => format!("after {sent} of {} parts, {why}", parts.len()),
            })?;
        }
        Ok(())
    }

    async fn attempt(&self, id: &str, text: &str) -> Verdict {
        let call = (self.platform.call)(&self.address, &Message { id, text, unix_millis: unix_millis() });
        match timeout(CALL_TIMEOUT, self.plugin_io.fetch(call)).await {
            Ok(Ok(reply)) => self.platform.classify(reply.status(), reply.headers(), reply.body()),
            Ok(Err(failure)) => Verdict::Refused(failure.message),
            Err(_) => Verdict::Refused(format!("{} did not answer in {CALL_TIMEOUT:?}", self.platform.name)),
        }
    }
}

pub(crate) async fn retry_rate_limited<F: Future<Output = Verdict>>(attempt: impl Fn() -> F) -> Result<(), String> {
    let mut attempts = 0;
    loop {
        attempts += 1;
        match attempt().await {
            Verdict::Accepted => return Ok(()),
            Verdict::Refused(why) => return Err(why),
            Verdict::RateLimited(wait) if wait <= LONGEST_WAIT && attempts < MAX_ATTEMPTS => sleep(wait).await,
            Verdict::RateLimited(wait) => return Err(format!("it is rate-limited for {wait:?}; send less often")),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::ready;

    use tokio::time::Instant;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn waiting_is_bounded_in_count_and_in_length() {
        for (asked, waited) in [(30, 90), (600, 0)] {
            let start = Instant::now();
            assert!(retry_rate_limited(|| ready(Verdict::RateLimited(Duration::from_secs(asked)))).await.is_err());
            assert_eq!(start.elapsed().as_secs(), waited);
        }
    }
}
