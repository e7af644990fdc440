//! Replaces a request's `previous_response_id` and item references with the items that they stand for.
//!
//! An id that Waypost does not know is left in the request, since a provider that speaks Responses may have it.

use std::{borrow::Cow, collections::HashMap, sync::Arc};

use http::StatusCode;
use waypost_providers::{ApiError, Inbound, Item, ResponseEdits, ids};
use waypost_routing::MemoryPermit;

use super::{background, store_of};
use crate::cluster::responses::{Input, ResponseFields, Responses, Turn};
use crate::pipeline::{context::RequestContext, error::CallError, quota};

/// A request with its history filled in.
pub(crate) struct Request {
    pub(crate) inbound: Inbound,
    pub(crate) previous_id: Option<String>,
    /// The stored turn with that id, and how many items its history has.
    previous_turn: Option<(String, usize)>,
    _permit: Option<Arc<MemoryPermit>>,
}

/// A response that is not stored, and that a WebSocket connection remembers so that its next request can continue it.
pub(crate) struct Unstored {
    pub(crate) id: String,
    history: Vec<Item>,
    _permit: Arc<MemoryPermit>,
}

pub(super) async fn resolve(
    context: &RequestContext,
    mut inbound: Inbound,
    unstored: &[Arc<Unstored>],
) -> Result<Request, CallError> {
    let (max_bytes, sent_bytes) = (context.runtime.settings.server.max_body_bytes, inbound.bytes().len());
    let previous_id = inbound.previous_response_id().map(Cow::into_owned);
    let references: Vec<_> = inbound.item_references().into_iter().map(Cow::into_owned).collect();
    let store = if previous_id.is_some() || !references.is_empty() { store_of(context) } else { None };
    if store.is_some() {
        // A key that is over its limits must not cause reads.
        quota::peek(context).await?;
    }

    let found = match &store {
        Some(store) => store.items(&references, max_bytes).await.map_err(ApiError::from)?,
        None => HashMap::new(),
    };
    if let Some(id) = references.iter().find(|id| !found.contains_key(*id) && ids::is_generated(id)) {
        let message = format!("Item with id '{id:.100}' not found. {WHY_MISSING}");
        return Err(
            ApiError { param: Some("input"), ..ApiError::new(StatusCode::NOT_FOUND, "not_found", message) }.into()
        );
    }
    inbound = inbound.with_items(&found, max_bytes)?.unwrap_or(inbound);

    let mut previous_turn = None;
    if let Some(remembered) = unstored.iter().find(|it| Some(&it.id) == previous_id.as_ref()) {
        inbound = inbound.after(&remembered.history, None, max_bytes)?;
    } else if let Some((id, store)) = previous_id.as_ref().zip(store)
        && let Some(turn) = previous(&store, id).await?
        && let Some(history) = store.history(&turn, max_bytes).await.map_err(ApiError::from)?
    {
        inbound = inbound.after(&history, turn.holder, max_bytes)?;
        previous_turn = Some((turn.name, history.len()));
    }
    if let Some(id) = inbound.previous_response_id().filter(|id| ids::is_generated(id)) {
        return Err(not_found(&id).into());
    }

    let mut permit = None;
    if inbound.bytes().len() != sent_bytes {
        let grown = permit.insert(context.memory().permit()).grow(inbound.bytes().len() + inbound.index_bytes());
        grown.map_err(ApiError::from)?;
    }
    Ok(Request { inbound, previous_id, previous_turn, _permit: permit })
}

/// The stored response to continue from. `None` if Waypost has never had it.
async fn previous(store: &Responses, id: &str) -> Result<Option<Turn>, ApiError> {
    let Some(turn) = store.find(id).await? else {
        return if store.was_deleted(id).await? { Err(not_found(id)) } else { Ok(None) };
    };
    let turn = background::current(store, turn).await?;
    let advice = match turn.fields() {
        fields if fields.is_answer() => return Ok(Some(turn)),
        fields if fields.is_running() => "Wait until it is completed.",
        _ => "It failed or was cancelled, so continue from the response before it.",
    };
    let message = format!("The response '{id:.100}' has no answer to continue from. {advice}");
    Err(ApiError::invalid("invalid_request", Some("previous_response_id"), message))
}

const WHY_MISSING: &str =
    "It has expired, was deleted, was not stored, or belongs to another key. Send the whole history in `input`.";

pub(super) fn not_found(id: &str) -> ApiError {
    let message = format!("Previous response with id '{id:.100}' not found. {WHY_MISSING}");
    ApiError::invalid("previous_response_not_found", Some("previous_response_id"), message)
}

impl Request {
    pub(super) fn edits(&self) -> ResponseEdits {
        ResponseEdits { previous_response_id: self.previous_id.clone(), ..ResponseEdits::default() }
    }

    pub(super) fn input(&self) -> Input {
        let previous = self.previous_turn.clone().filter(|_| !self.inbound.has_compaction_trigger());
        Input {
            items: items_to_keep(&self.inbound),
            previous,
            is_partial: self.inbound.provider_state_field().is_some(),
        }
    }
}

impl Unstored {
    /// `None` if the response failed, Waypost lacks part of its history, or it does not fit in the memory budget.
    pub(crate) fn new(context: &RequestContext, inbound: &Inbound, response: &str) -> Option<Self> {
        let fields = Some(ResponseFields::of(response))
            .filter(|it| it.is_answer() && inbound.provider_state_field().is_none())?;
        let history: Vec<_> = items_to_keep(inbound).into_iter().chain(fields.output.into_iter().flatten()).collect();
        let permit = context.memory().permit();
        permit.grow(history.iter().map(|item| item.get().len() + size_of::<Item>()).sum()).ok()?;
        Some(Self { id: fields.id, history, _permit: permit })
    }
}

/// The answer to a compaction trigger stands for the rest of its input.
fn items_to_keep(inbound: &Inbound) -> Vec<Item> {
    if inbound.has_compaction_trigger() { inbound.kept_by_compaction() } else { inbound.input_items() }
}
