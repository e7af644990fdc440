//! Stores, renews and deletes responses.

use std::{sync::atomic::Ordering::Relaxed, time::Duration};

use futures_util::future::try_join_all;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use sha2::{Digest, Sha256};
use waypost_providers::{Item, ids};
use waypost_registry::store::{Document, unix_millis};

use super::read::MAX_TURNS;
use super::{Alias, Base, FORMAT, ResponseFields, Responses, ResponsesError, Turn};
use super::{deleted_document, followers_collection, hex, id_document, id_of, turn_document};

/// Renewing touches every turn of a conversation, so it is done at most this often.
const RENEW_EVERY: Duration = Duration::from_secs(10 * 60);
/// How many of the model's latest turns are tried as the point where a stored request ended.
const MAX_PREFIXES: usize = 4;
/// Each output item's id costs a document.
const MAX_ITEM_IDS: usize = 512;
/// A background turn whose process has not reported for this long has failed.
const RUNNING_FOR: Duration = Duration::from_secs(20);

/// The whole input of a request.
pub(crate) struct Input {
    pub(crate) items: Vec<Item>,
    /// The turn that `previous_response_id` named, and how many of the items are its history.
    pub(crate) previous: Option<(String, usize)>,
    pub(crate) is_partial: bool,
}

/// What the replicas tell each other about a background turn.
#[derive(Clone, Copy)]
pub(crate) enum Signal {
    Running,
    Cancel,
}

impl Responses {
    pub(crate) async fn save(&self, input: Input, response: &str, holder: Option<u64>) -> Result<Turn, ResponsesError> {
        let Input { mut items, previous, is_partial } = input;
        let (mut aliases, with_output) = (Vec::new(), previous.is_some());
        let base = match previous {
            Some((name, shared)) => self.turn(&name).await?.map(|turn| (turn, shared)),
            None if is_partial => None,
            None => {
                let (prefixes, whole) = input_documents(&items);
                aliases.push(whole);
                self.longest_stored(prefixes).await?
            }
        };
        let (base, expires) = match base {
            Some((turn, shared)) if let Some(expires) = self.renew(&turn).await? => {
                items.drain(..shared.min(items.len()));
                (Some(Base { turn: turn.name, with_output }), expires)
            }
            _ => (None, self.new_expiry()),
        };
        let mut turn = Turn {
            format: FORMAT,
            name: format!("{:032x}", fastrand::u128(..)),
            expires,
            base,
            input: items,
            response: RawValue::NULL.to_owned(),
            events: None,
            holder,
            is_partial,
            is_deleted: false,
            aliases,
        };
        if let Some(base) = &turn.base {
            self.put(&followers_collection(&base.turn), turn.name.clone(), &FORMAT, expires).await?;
        }
        self.set_response(&mut turn, response).await?;
        Ok(turn)
    }

    /// Ends a background turn, unless it was deleted meanwhile.
    pub(crate) async fn finish(
        &self,
        name: &str,
        response: &str,
        events: Option<String>,
    ) -> Result<(), ResponsesError> {
        let Some(turn) = self.turn(name).await?.filter(|turn| !turn.is_deleted) else { return Ok(()) };
        self.set_response(&mut Turn { events, ..turn }, response).await
    }

    /// Later turns keep the items that they build on, until they are deleted too.
    pub(crate) async fn delete(&self, mut turn: Turn) -> Result<(), ResponsesError> {
        #[derive(Serialize)]
        struct OnlyOutput {
            output: Option<Vec<Item>>,
        }
        if !ids::is_generated(&turn.fields().id) {
            self.put(&self.collection, deleted_document(&turn.fields().id), &FORMAT, self.new_expiry()).await?;
        }
        for alias in std::mem::take(&mut turn.aliases) {
            self.database.delete(&self.collection, &alias).await?;
        }
        turn.response =
            to_raw_value(&OnlyOutput { output: turn.fields().output }).map_err(|_| ResponsesError::Format)?;
        (turn.is_deleted, turn.events) = (true, None);
        self.put(&self.collection, turn_document(&turn.name), &turn, turn.expires).await?;

        while turn.is_deleted && self.database.documents(&followers_collection(&turn.name)).await?.is_empty() {
            self.database.delete(&self.collection, &turn_document(&turn.name)).await?;
            let Some(base) = turn.base else { break };
            self.database.delete(&followers_collection(&base.turn), &turn.name).await?;
            let Some(earlier) = self.turn(&base.turn).await? else { break };
            turn = earlier;
        }
        Ok(())
    }

    pub(crate) async fn signal(&self, turn: &str, signal: Signal) -> Result<(), ResponsesError> {
        let expires = match signal {
            Signal::Running => unix_millis() + RUNNING_FOR.as_millis() as i64,
            Signal::Cancel => self.new_expiry(),
        };
        self.put(&signal.collection(&self.collection), signal.document(turn), &FORMAT, expires).await.map(drop)
    }

    pub(crate) async fn has_signal(&self, turn: &str, signal: Signal) -> Result<bool, ResponsesError> {
        Ok(self.database.document(&signal.collection(&self.collection), &signal.document(turn)).await?.is_some())
    }

    async fn set_response(&self, turn: &mut Turn, response: &str) -> Result<(), ResponsesError> {
        let ResponseFields { id, output, .. } = ResponseFields::of(response);
        let ids = [id].into_iter().chain(output.iter().flatten().filter_map(|item| id_of(item)).take(MAX_ITEM_IDS));
        turn.aliases.extend(ids.map(|id| id_document(&id)));
        turn.aliases.dedup();
        turn.response = RawValue::from_string(response.to_owned()).map_err(|_| ResponsesError::Format)?;
        // The turn is written first, so that nothing leads to a turn that is not there.
        let bytes = self.put(&self.collection, turn_document(&turn.name), turn, turn.expires).await?;
        let alias = Alias { format: FORMAT, turn: turn.name.clone() };
        try_join_all(turn.aliases.iter().map(|name| self.put(&self.collection, name.clone(), &alias, turn.expires)))
            .await?;
        self.count_added(bytes + 320 * turn.aliases.len());
        Ok(())
    }

    async fn longest_stored(&self, prefixes: Vec<(usize, String)>) -> Result<Option<(Turn, usize)>, ResponsesError> {
        for (length, document) in prefixes.into_iter().rev() {
            if let Some(turn) = self.turn_by_alias(&document).await? {
                return Ok(Some((turn, length)));
            }
        }
        Ok(None)
    }

    /// Returns when a turn that follows `last` should expire, or `None` if part of the conversation is gone.
    async fn renew(&self, last: &Turn) -> Result<Option<i64>, ResponsesError> {
        let (expires, slack) = (self.new_expiry(), RENEW_EVERY.min(self.settings.keep / 32));
        let age = expires - last.expires;
        // A trim removes first what expires first, so a conversation in use is also renewed after each trim.
        if age < slack.as_millis() as i64 && unix_millis() - age >= self.last_trim.unix_millis.load(Relaxed) {
            return Ok(Some(last.expires.min(expires)));
        }
        let (mut documents, mut next) = (Vec::new(), Some(last.name.clone()));
        while let Some(name) = next.take() {
            let Some(turn) = self.turn(&name).await?.filter(|_| documents.len() < MAX_TURNS) else { return Ok(None) };
            let own = turn.aliases.into_iter().chain([turn_document(&name)]).map(|it| (self.collection.clone(), it));
            next = turn.base.map(|base| base.turn);
            documents
                .push(own.chain(next.as_deref().map(|base| (followers_collection(base), name))).collect::<Vec<_>>());
        }
        // Oldest first, so that no turn outlives one that it builds on, even if this is cut short.
        for of_turn in documents.iter().rev() {
            try_join_all(of_turn.iter().map(|(collection, name)| self.database.renew(collection, name, expires)))
                .await?;
        }
        Ok(Some(expires))
    }

    fn new_expiry(&self) -> i64 {
        unix_millis().saturating_add(self.settings.keep.as_millis().try_into().unwrap_or(i64::MAX))
    }

    /// Returns the document's size.
    async fn put(
        &self,
        collection: &str,
        name: String,
        value: &impl Serialize,
        expires: i64,
    ) -> Result<usize, ResponsesError> {
        let body = serde_json::to_string(value).map_err(|_| ResponsesError::Format)?;
        let (bytes, max_bytes) = (body.len(), self.settings.max_bytes);
        if bytes > max_bytes {
            return Err(ResponsesError::TooLarge(format!("{max_bytes} bytes that stored_responses.max_bytes sets")));
        }
        self.database.put(collection, &Document { name, body, expires_unix_millis: Some(expires) }).await?;
        Ok(bytes)
    }
}

impl Signal {
    /// Apart from the turns, because a trim removes first what expires first.
    fn collection(self, of_turns: &str) -> String {
        format!("{of_turns} signals")
    }

    fn document(self, turn: &str) -> String {
        format!("{} {turn}", if matches!(self, Self::Running) { "running" } else { "cancel" })
    }
}

/// The `input` document of each prefix that an earlier request may have ended with, by its length, and of the whole.
fn input_documents(items: &[Item]) -> (Vec<(usize, String)>, String) {
    #[derive(Default, Deserialize)]
    struct Kind {
        role: Option<String>,
        r#type: Option<String>,
    }
    let is_from_model = |at: usize| match serde_json::from_str(items[at].get()).unwrap_or_default() {
        Kind { role: Some(role), .. } => role == "assistant",
        Kind { r#type: kind, .. } => kind.is_some_and(|kind| !kind.ends_with("_output")),
    };
    let ends: Vec<_> =
        (1..items.len()).rev().filter(|&at| is_from_model(at) && !is_from_model(at - 1)).take(MAX_PREFIXES).collect();
    let (mut hash, mut prefixes) = (Sha256::new(), Vec::new());
    for (at, item) in items.iter().enumerate() {
        if ends.contains(&at) {
            prefixes.push((at, format!("input {}", hex(hash.clone()))));
        }
        hash.update(item.get());
    }
    (prefixes, format!("input {}", hex(hash)))
}
