//! Asks the model until the hooks allow its calls. Each round is a model call of its own, and is charged as one.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, future::ready};
use waypost_providers::{ApiError, HeldStream, Inbound, WholeAnswer};
use waypost_routing::MemoryPermit;

use super::Model;
use super::calls::{Blocked, Judgement, judge};
use crate::pipeline::output::{Output, OutputBody, merge_headers};
use crate::pipeline::{call::ModelCall, context::RequestContext, error::CallError};

/// How often the model is asked again after a blocked call.
const MAX_RETRIES: usize = 3;

struct Rounds {
    context: Arc<RequestContext>,
    model: Model,
    /// The client's request, with the blocked rounds so far.
    request: Inbound,
    retries: usize,
    permit: Arc<MemoryPermit>,
}

pub(super) async fn run(call: Box<ModelCall>, request: Inbound, model: Model) -> Result<Output, CallError> {
    let context = call.context.clone();
    let output = model(call, request.clone()).await?;
    let rounds = Rounds { permit: context.memory().permit(), context, model, request, retries: 0 };
    if !rounds.request.streams() {
        return rounds.whole(output).await;
    }
    let held = HeldStream::new(&rounds.request, rounds.context.gateway.failover.memory());
    let streamed = Streamed { rounds, held, events: Some(output.body.into_stream()) };
    let events = stream::unfold(streamed, |mut streamed| async { Some((streamed.next().await?, streamed)) });
    Ok(Output { body: OutputBody::Events(events.filter(|events| ready(!events.is_empty())).boxed()), ..output })
}

impl Rounds {
    async fn whole(mut self, mut output: Output) -> Result<Output, CallError> {
        loop {
            let Output { headers, body } = output;
            let bytes = body.into_stream().next().await.unwrap_or_default();
            let answer = WholeAnswer::read(&self.request, &bytes)?;
            let bytes = match judge(&self.context, &answer).await? {
                Judgement::Allowed => bytes,
                Judgement::Changed(answer) => answer.write(&self.request)?,
                Judgement::Blocked(blocked) => {
                    let next = self.ask_again(&answer, blocked).await?;
                    output = Output { headers: merge_headers(&headers, next.headers), ..next };
                    continue;
                }
            };
            return Ok(Output { headers, body: OutputBody::Json(bytes) });
        }
    }

    async fn ask_again(&mut self, answer: &WholeAnswer, blocked: Blocked) -> Result<Output, CallError> {
        let Blocked { errors, first, refusal } = blocked;
        if self.retries == MAX_RETRIES {
            let message = format!("The model kept making tool calls that a hook blocks: {}", refusal.message);
            return Err(ApiError { message, ..refusal }.into());
        }
        self.retries += 1;
        self.request = answer.follow_up(&self.request, &errors, first)?;
        self.permit.grow(self.request.bytes().len() + self.request.index_bytes()).map_err(ApiError::from)?;
        (self.model)(ModelCall::new(self.request.api(), self.context.clone()), self.request.clone()).await
    }
}

struct Streamed {
    rounds: Rounds,
    held: HeldStream,
    /// The current round's events. `None` once the client's stream has ended.
    events: Option<BoxStream<'static, Bytes>>,
}

impl Streamed {
    async fn next(&mut self) -> Option<Bytes> {
        let (mut out, events) = (Vec::new(), self.events.as_mut()?.next().await);
        let outcome = match events {
            Some(events) => self.push(&events, &mut out),
            None => self.end_round(&mut out).await,
        };
        if let Err(error) = outcome {
            self.events = None;
            self.held.fail(&error, &mut out);
        }
        Some(out.into())
    }

    fn push(&mut self, events: &[u8], out: &mut Vec<u8>) -> Result<(), ApiError> {
        self.rounds.permit.grow(events.len())?;
        self.held.push(events, out)
    }

    async fn end_round(&mut self, out: &mut Vec<u8>) -> Result<(), ApiError> {
        self.events = None;
        let Some(answer) = self.held.answer()? else { return self.held.finish(out) };
        match judge(&self.rounds.context, &answer).await? {
            Judgement::Allowed => self.held.finish(out),
            Judgement::Changed(answer) => self.held.finish_with(&answer, out),
            Judgement::Blocked(blocked) => {
                let next = self.rounds.ask_again(&answer, blocked).await.map_err(|failure| failure.error)?;
                self.held.next_round();
                self.events = Some(next.body.into_stream());
                Ok(())
            }
        }
    }
}
