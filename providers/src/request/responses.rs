//! The parts of a Responses request that refer to earlier ones: `previous_response_id`, item references and
//! compactions. Replacing them with the history itself makes a request that any provider can serve.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use serde_json::value::RawValue;

use super::Inbound;
use crate::client_api::history::segments::introduced;
use crate::client_api::responses::{head::Head, write};
use crate::dialect::Target;
use crate::error::ApiError;
use crate::model::Usage;
use crate::wire::ids;
use crate::wire::json::{Edits, Index, Json, Out, object};

/// Starts the `encrypted_content` of a compaction that Waypost made. The rest is the summary, in base64.
const SUMMARY_MARK: &str = "wpsum1:";
const TRIGGER: &str = "compaction_trigger";

/// The JSON of one input or output item.
pub type Item = Box<RawValue>;

/// The request as the client sent it, before its `previous_response_id` was replaced with the history.
pub(crate) struct Continued {
    request: Inbound,
    /// The issuer that also stores the previous response, if any.
    holder: Option<u64>,
}

impl Continued {
    /// The client's request, if it names a provider's response and not one of Waypost's.
    pub(crate) fn providers_request(&self) -> Option<&Inbound> {
        self.request.previous_response_id().filter(|id| !ids::is_generated(id)).map(|_| &self.request)
    }

    /// The client's request, if this target has the conversation and can be spared the `whole` history.
    pub(crate) fn request_for(&self, whole: &Inbound, target: &Target<'_>) -> Option<&Inbound> {
        let is_holder = self.holder.is_some_and(|holder| holder == target.issuer().id) && !target.quirks.stateless;
        let is_forwarded = || whole.client_api().can_forward(whole.root(), target);
        (is_holder && !target.plain_history && is_forwarded()).then_some(&self.request)
    }
}

impl Inbound {
    pub fn previous_response_id(&self) -> Option<Cow<'_, str>> {
        self.root().get("previous_response_id").str().filter(|id| !id.is_empty())
    }

    /// The API stores a response unless the request says otherwise.
    pub fn asks_to_store(&self) -> bool {
        self.root().get("store").bool() != Some(false)
    }

    pub fn is_background(&self) -> bool {
        self.root().get("background").bool() == Some(true)
    }

    pub fn without_background(&self) -> Result<Self, ApiError> {
        let mut edits = Edits::default();
        edits.remove(self.root(), "background");
        self.with_body(edits.apply(self.root()).into())
    }

    /// The items of `input`. A plain string is one message from the user.
    pub fn input_items(&self) -> Vec<Item> {
        input(self.root()).filter_map(to_item).collect()
    }

    /// The ids of the items that the request names in place of sending them.
    pub fn item_references(&self) -> Vec<Cow<'_, str>> {
        self.root().get("input").items().filter_map(referenced_id).collect()
    }

    /// The request with these items in place of the references to them, and with a message in place of each
    /// compaction that Waypost made. `None` if that changes nothing.
    pub fn with_items(&self, found: &HashMap<String, Item>, max_bytes: usize) -> Result<Option<Self>, ApiError> {
        let stored = |item| referenced_id(item).and_then(|id| found.get(&*id));
        let added = self.root().get("input").items().filter_map(stored).map(|item| item.get().len());
        check_size(self.bytes().len() + added.sum::<usize>(), max_bytes)?;
        let mut edits = Edits::default();
        for item in self.root().get("input").items() {
            if let Some(stored) = stored(item) {
                edits.replace(item, opened(stored));
            } else if let Some(message) = summary_message(item) {
                edits.replace(item, message);
            }
        }
        (!edits.is_empty()).then(|| self.with_body(edits.apply(self.root()).into())).transpose()
    }

    /// The request with `earlier` in place of its `previous_response_id`. `holder` is the issuer that stores them too.
    pub fn after(&self, earlier: &[Item], holder: Option<u64>, max_bytes: usize) -> Result<Self, ApiError> {
        check_size(earlier.iter().map(|item| item.get().len()).sum::<usize>() + self.bytes().len(), max_bytes)?;
        let (root, mut edits) = (self.root(), Edits::default());
        edits.remove(root, "previous_response_id");
        edits.set(root, "input", earlier.iter().map(|item| opened(item)).chain(input(root)).collect::<Vec<_>>());
        let whole = self.with_body(edits.apply(root).into())?;
        whole.check_results(earlier.len())?;
        Ok(Self { continued: Some(Arc::new(Continued { request: self.clone(), holder })), ..whole })
    }

    /// Refuses a tool's result, from the item at `from` on, that answers no call. It was meant for another response.
    fn check_results(&self, from: usize) -> Result<(), ApiError> {
        let items = || self.root().get("input").items();
        let is_result =
            |item: &Json<'_>| item.get("type").tag().ends_with("call_output") && item.get("call_id").exists();
        let calls: HashSet<_> =
            items().filter(|item| !is_result(item)).filter_map(|it| it.get("call_id").str()).collect();
        let mut answered = items().skip(from).filter(is_result).filter_map(|item| item.get("call_id").str());
        answered.find(|id| !calls.contains(id)).map_or(Ok(()), |id| {
            let message = format!("No tool call found for function call output with call_id {id:.100}.");
            Err(ApiError::invalid("invalid_request", Some("input"), message))
        })
    }

    pub fn has_compaction_trigger(&self) -> bool {
        self.root().get("input").items().any(|item| item.get("type").is(TRIGGER))
    }

    /// The messages of the user and the developer, which a compaction keeps beside its summary.
    pub fn kept_by_compaction(&self) -> Vec<Item> {
        let is_kept = |item: &Json<'_>| {
            let is_summary = item.get("content").tag().starts_with(introduced("").trim_end());
            matches!(item.get("role").tag(), "user" | "developer" | "system") && !is_summary
        };
        match self.root().get("input") {
            input if input.is_array() => {
                input.items().filter(is_kept).filter_map(|item| to_item(as_listed(item, None))).collect()
            }
            _ => self.input_items().iter().filter_map(|item| Self::listed_item(item, &ids::fresh("msg"))).collect(),
        }
    }

    /// The conversation as plain text, or `None` if part of it can be read only by the provider that issued it.
    pub fn transcript(&self) -> Option<String> {
        let is_opaque = |item: Json<'_>| item.get("type").is("compaction") || referenced_id(item).is_some();
        if self.provider_state_field().is_some() || self.root().get("input").items().any(is_opaque) {
            return None;
        }
        let plain = self.root().get("input").str().map(|text| format!("User: {text}\n"));
        Some(plain.unwrap_or_else(|| self.client_api().passages(self.root()).into_iter().map(|it| it.text).collect()))
    }

    /// The answer to a request to compact: the body for `/compact`, or the response object for a trigger.
    pub fn compacted(&self, summary: &str, usage: Usage) -> Bytes {
        let content = format!("{SUMMARY_MARK}{}", BASE64_STANDARD.encode(summary));
        let item = object! { "type": "compaction", "id": ids::fresh("cmp"), "encrypted_content": content };
        let (head, usage) = (self.head(), write::usage(usage));
        if self.api().is_conversation() {
            return head.response("completed", vec![item].into()).with("usage", usage).to_vec().into();
        }
        let kept = self.kept_by_compaction();
        let output: Vec<_> = kept.iter().map(|item| Out::Raw(item.get().into())).chain([item]).collect();
        let (id, object, created) = (head.id, "response.compaction", head.created);
        object! { "id": id, "object": object, "created_at": created, "output": output, "usage": usage }.to_vec().into()
    }

    /// A new response object with no output, for a request that no model has answered.
    pub fn empty_response(&self, status: &'static str) -> Bytes {
        self.head().response(status, Out::EMPTY_ARRAY).to_vec().into()
    }

    /// An input item as `input_items` lists it: with a type, an id, a status, and its content in parts.
    pub fn listed_item(item: &RawValue, id: &str) -> Option<Item> {
        to_item(as_listed(Index::default().read(item.get()).ok()?, Some(id)))
    }

    fn head(&self) -> Head<'_> {
        Head { model: self.root().get("model").text(), settings: self.client_api().echo(self.root()), ..Head::fresh() }
    }
}

fn input(root: Json<'_>) -> impl Iterator<Item = Out<'_>> {
    let message = |item: Json<'_>| item.is_string().then(|| object! { "role": "user", "content": Out::copy_of(item) });
    root.get("input").one_or_many().map(move |item| message(item).unwrap_or_else(|| item.into()))
}

fn to_item(item: Out<'_>) -> Option<Item> {
    RawValue::from_string(String::from_utf8(item.to_vec()).ok()?).ok()
}

/// A reference may leave out its type.
fn referenced_id(item: Json<'_>) -> Option<Cow<'_, str>> {
    let is_bare = item.get("type").is_null() && item.get("role").is_null();
    item.get("id").str().filter(|_| is_bare || item.get("type").is("item_reference"))
}

fn opened(stored: &RawValue) -> Out<'_> {
    let message = || summary_message(Index::default().read(stored.get()).ok()?);
    stored.get().contains(SUMMARY_MARK).then(message).flatten().unwrap_or(Out::Raw(stored.get().into()))
}

fn summary_message(item: Json<'_>) -> Option<Out<'static>> {
    let content = item.get("encrypted_content").str().filter(|_| item.get("type").tag().starts_with("compaction"))?;
    let summary = BASE64_STANDARD.decode(content.strip_prefix(SUMMARY_MARK)?).ok()?;
    Some(object! { "role": "user", "content": introduced(&String::from_utf8_lossy(&summary)) })
}

fn as_listed<'a>(item: Json<'a>, id: Option<&'a str>) -> Out<'a> {
    let or = |field, default: Out<'a>| item.get(field).some().map_or(default, Out::from);
    let listed = Out::fields_of(item).with("id", or("id", id.map_or_else(|| ids::fresh("msg").into(), Out::from)));
    let listed = listed.with("status", or("status", "completed".into()));
    if !item.get("role").exists() {
        return listed;
    }
    let part = match (item.get("content"), item.get("role").is("assistant")) {
        (content, _) if !content.is_string() => return listed.with("type", "message"),
        (text, true) => object! { "type": "output_text", "text": text, "annotations": Out::EMPTY_ARRAY },
        (text, false) => object! { "type": "input_text", "text": text },
    };
    listed.with("type", "message").with("content", vec![part])
}

fn check_size(bytes: usize, max_bytes: usize) -> Result<(), ApiError> {
    if bytes <= max_bytes {
        return Ok(());
    }
    let message = format!(
        "With its stored items, the conversation is over the limit of {max_bytes} bytes. Compact it, or raise \
         server.max_body_bytes."
    );
    Err(ApiError::new(http::StatusCode::PAYLOAD_TOO_LARGE, "request_too_large", message))
}
