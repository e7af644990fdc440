//! An embeddings request that is too large for one call, sent as several. They count as one attempt.

use std::time::Duration;

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream};
use http::HeaderMap;
use tokio::time::sleep;
use waypost_auth::Credential;
use waypost_providers::{Failure, FailureKind, Prepared, Progress, Usage, join_embeddings};
use waypost_registry::Origin;

use crate::{
    failover::{Answer, Body, Run},
    upstream::{
        buffer::ReplyBuffer,
        client::{Endpoint, UpstreamClient, read_up_to},
    },
};

const AT_ONCE: usize = 4;
/// A throttled batch is sent again this often, since failing would waste the batches that are paid for.
const THROTTLE_RETRIES: u32 = 3;
const THROTTLE_WAIT: Duration = Duration::from_millis(500);
const MAX_THROTTLE_WAIT: Duration = Duration::from_secs(10);
const MAX_ERROR_BYTES: usize = 256 << 10;

/// Where the batches go.
#[derive(Clone, Copy)]
struct BatchSender<'a> {
    client: &'a UpstreamClient,
    endpoint: &'a Endpoint,
    credential: &'a Credential,
    headers: &'a HeaderMap,
    origin: Option<&'a Origin>,
}

impl Run<'_> {
    pub(super) async fn exchange_batches(
        &mut self,
        client: &UpstreamClient,
        endpoint: &Endpoint,
        credential: &Credential,
        mut first: Prepared,
    ) -> Result<Answer, Failure> {
        let (changes, others) = (std::mem::take(&mut first.changes), std::mem::take(&mut first.batches));
        let origin = self.log.origin.clone();
        let sender = BatchSender { client, endpoint, credential, headers: self.headers, origin: origin.as_ref() };
        // The first goes alone, so that a target that is down or refuses costs one call and fails over at once.
        let others: Vec<BoxFuture<'_, _>> =
            others.into_iter().map(|it| sender.send(it, THROTTLE_RETRIES).boxed()).collect();
        let mut replies = stream::once(sender.send(first, 0).boxed()).chain(stream::iter(others).buffered(AT_ONCE));

        let mut buffer = ReplyBuffer::new(self.log.memory.clone(), true);
        let (mut answers, mut bytes, mut spent, mut is_counted) = (Vec::new(), 0, Usage::default(), true);
        while let Some(reply) = replies.next().await {
            let (answer, usage) = reply?;
            spent.add(&usage.unwrap_or_default());
            is_counted &= usage.is_some();
            // What has come must be paid for whatever follows.
            self.log.progressed(Progress { usage: is_counted.then_some(spent), ..Progress::default() });
            bytes += answer.len();
            buffer.reserve(bytes).await?;
            answers.push(answer);
        }
        let usage = is_counted.then_some(spent);
        let body = join_embeddings(&answers, usage)?;
        self.log.progressed(Progress { committed: true, events: 1, done: true, usage, ..Progress::default() });
        Ok(Answer { changes, body: Body::Whole(buffer.into_body(body)) })
    }
}

impl BatchSender<'_> {
    /// One batch's answer in the client's dialect.
    async fn send(self, batch: Prepared, retries: u32) -> Result<(Vec<u8>, Option<Usage>), Failure> {
        let Prepared { method, path, mut headers, body, reader, .. } = batch;
        headers.extend(self.headers.clone());
        let mut retried = 0;
        let (mut reply, secrets) = loop {
            let call = (method.clone(), path.as_str());
            let sent =
                self.client.send(self.endpoint, self.credential, call, headers.clone(), body.clone(), self.origin);
            let (mut reply, secrets) = sent.await?;
            if reply.status.is_success() {
                break (reply, secrets);
            }
            let mut error = Vec::new();
            read_up_to(&mut reply, MAX_ERROR_BYTES, &mut error).await;
            let error = Bytes::from(secrets.mask_text(&String::from_utf8_lossy(&error)));
            let failure = secrets.mask(reader.failure(reply.status, &reply.headers, error));
            let wait = failure.retry_after.unwrap_or(THROTTLE_WAIT * (1 << retried));
            if failure.kind != FailureKind::RateLimited || retried == retries || wait > MAX_THROTTLE_WAIT {
                return Err(failure);
            }
            sleep(wait).await;
            retried += 1;
        };
        let (mut relay, mut answer) = (reader.relay(&reply.headers), Vec::new());
        while let Some(chunk) = reply.body.next().await {
            relay.push(&chunk?, &mut answer).map_err(|failure| secrets.mask(failure))?;
        }
        relay.finish(&mut answer).map_err(|failure| secrets.mask(failure))?;
        Ok((answer, relay.progress().usage))
    }
}
