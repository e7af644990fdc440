//! Sends an embeddings request that is too large for one call as several batches. They count as one attempt.

use std::{mem, time::Duration};

use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream};
use tokio::time::sleep;
use waypost_auth::Credential;
use waypost_providers::{Failure, FailureKind, Prepared, Progress, Usage, join_embeddings};

use super::attempt::{Outgoing, TargetCall};
use super::{Answer, Body, log::Attempt};
use crate::upstream::{buffer::ReplyBuffer, client::Endpoint};

const MAX_CONCURRENT: usize = 4;
/// A rate-limited batch is retried this often, since failing over would waste the batches that are already paid for.
const THROTTLE_RETRIES: u32 = 3;
const THROTTLE_WAIT: Duration = Duration::from_millis(500);
const MAX_THROTTLE_WAIT: Duration = Duration::from_secs(10);

impl<'a> TargetCall<'a> {
    pub(super) async fn exchange_batches(self, entry: &mut Attempt, call: Outgoing<'a>) -> Result<Answer, Failure> {
        let Outgoing { endpoint, credential, request: mut first, .. } = call;
        let (changes, others) = (mem::take(&mut first.changes), mem::take(&mut first.batches));
        let send = |batch, retries| self.send_batch(endpoint, credential, batch, retries).boxed();
        // The first batch goes alone, so that a target that is down costs one call and fails over at once.
        let others: Vec<BoxFuture<'_, _>> = others.into_iter().map(|batch| send(batch, THROTTLE_RETRIES)).collect();
        let mut replies = stream::once(send(first, 0)).chain(stream::iter(others).buffered(MAX_CONCURRENT));

        let mut buffer = ReplyBuffer::new(self.run.input.memory_share.clone(), true);
        let (mut answers, mut bytes, mut total) = (Vec::new(), 0, Some(Usage::default()));
        while let Some(reply) = replies.next().await {
            let (answer, usage) = reply?;
            total = total.zip(usage).map(|(mut total, usage)| {
                total.add(&usage);
                total
            });
            // The batches so far must be billed even if a later one fails.
            entry.progress.usage = total;
            bytes += answer.len();
            buffer.reserve(bytes).await?;
            answers.push(answer);
        }
        let body = join_embeddings(self.run.input.inbound.api(), &answers, total)?;
        entry.progress = Progress { committed: true, events: 1, done: true, ..entry.progress };
        Ok(Answer { changes, body: Body::Whole(buffer.into_body(body)) })
    }

    /// Returns one batch's answer in the client's dialect.
    async fn send_batch(
        self,
        endpoint: &Endpoint,
        credential: &Credential,
        batch: Prepared,
        retries: u32,
    ) -> Result<(Vec<u8>, Option<Usage>), Failure> {
        let Prepared { method, path, mut headers, body, reader, .. } = batch;
        headers.extend(self.run.input.headers.clone());
        let (origin, mut retried) = (self.run.input.origin.as_ref(), 0);
        let (mut reply, secrets) = loop {
            let line = (method.clone(), path.as_str());
            let (mut reply, secrets) =
                self.client.send(endpoint, credential, line, headers.clone(), body.clone(), origin).await?;
            if reply.status.is_success() {
                break (reply, secrets);
            }
            let failure = secrets.read_failure(&mut reply, &reader).await;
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
