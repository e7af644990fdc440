//! State that is kept between turns, so that a conversation can move between providers.
//!
//! Providers refuse signatures and ids that another provider issued, and some need their own reasoning back even if the
//! client dropped it. So this cache records who issued what, and the reasoning before each tool call.

pub(crate) mod envelope;

use std::sync::Arc;

use moka::sync::Cache;

use crate::model::Reasoning;
use crate::wire::{ids::stable_hash, json::Json};

const MAX_BYTES: u64 = 64 << 20;
/// The approximate overhead of one cache entry.
const ENTRY_BYTES: usize = 256;
/// Shorter call ids may be mere counters, which every conversation repeats.
const UNIQUE_ID_BYTES: usize = 24;

/// One caller's view of a process-wide cache that is bounded in bytes.
///
/// Losing an entry is not fatal: it costs a second attempt, or one turn without thinking.
#[derive(Clone)]
pub struct ConversationMemory {
    /// The caller is a separate part of the key, so crafted ids can't reach another caller's entries.
    entries: Arc<Cache<(u64, u64), Entry>>,
    caller_hash: u64,
    on_stored: Option<OnStored>,
}

/// A callback that gets the id of each object that a reply shows to be stored at the provider.
pub type OnStored = Arc<dyn Fn(&str, StoredKind) + Send + Sync>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StoredKind {
    Response,
    /// An item of a response, which a request can refer to by id.
    Item,
    /// An item that has an id and no content. The provider may look it up, or may ignore the id.
    EmptyItem,
    /// Something that can also be made outside Waypost, such as a file, a container or a conversation.
    Resource,
}

#[derive(Clone)]
enum Entry {
    IssuedBy(u64),
    BeforeCall(Arc<[SavedReasoning]>),
}

/// Reasoning that led to a call, for clients that send back only the call.
pub(crate) struct SavedReasoning {
    pub reasoning: Reasoning<'static>,
    /// The reasoning came before all other content in its turn.
    pub starts_turn: bool,
}

/// Identifies a tool call by its conversation and position, for call ids that are not unique.
#[derive(Clone, Copy, Default)]
pub(crate) struct CallPosition {
    pub conversation: u64,
    pub calls_before: u64,
}

impl Default for ConversationMemory {
    fn default() -> Self {
        let weigh = |_: &_, entry: &Entry| u32::try_from(entry.bytes()).unwrap_or(u32::MAX);
        let entries = Arc::new(Cache::builder().max_capacity(MAX_BYTES).weigher(weigh).build());
        Self { entries, caller_hash: 0, on_stored: None }
    }
}

impl ConversationMemory {
    pub fn of_caller(&self, caller_hash: u64, on_stored: Option<OnStored>) -> Self {
        Self { entries: self.entries.clone(), caller_hash, on_stored }
    }

    /// Identifies the provider and credential that recently issued this response id.
    pub fn issuer_of(&self, response_id: &str) -> Option<u64> {
        match self.entries.get(&(self.caller_hash, stable_hash(&[response_id])))? {
            Entry::IssuedBy(issuer) => Some(issuer),
            Entry::BeforeCall(_) => None,
        }
    }
}

impl Entry {
    fn bytes(&self) -> usize {
        let Self::BeforeCall(saved) = self else { return ENTRY_BYTES };
        let texts =
            saved.iter().flat_map(|SavedReasoning { reasoning, .. }| [&reasoning.text, &reasoning.signature.value]);
        texts.map(|text| text.as_escaped().len() + ENTRY_BYTES).sum()
    }
}

/// A provider and dialect, as the source of signatures, encrypted items and response ids. The default records nothing,
/// which suits a reply that is read a second time.
#[derive(Clone, Default)]
pub(crate) struct Issuer {
    memory: Option<ConversationMemory>,
    pub id: u64,
}

impl Issuer {
    pub(crate) fn new(memory: &ConversationMemory, names: &[&str]) -> Self {
        Self { memory: Some(memory.clone()), id: stable_hash(names) }
    }

    pub(crate) fn record(&self, token: &str) {
        if !token.is_empty() {
            self.insert(stable_hash(&[token]), Entry::IssuedBy(self.id));
        }
    }

    pub(crate) fn report_stored(&self, id: &str, kind: StoredKind) {
        if let Some(on_stored) = self.on_stored().filter(|_| !id.is_empty()) {
            on_stored(id, kind);
        }
    }

    /// Reports the files and containers in a part of a reply to the `OnStored` callback.
    pub(crate) fn report_resources(&self, part: Json<'_>) {
        if let Some(on_stored) = self.on_stored() {
            resources_in(part, &|id| on_stored(id, StoredKind::Resource));
        }
    }

    fn on_stored(&self) -> Option<&OnStored> {
        self.memory.as_ref()?.on_stored.as_ref()
    }

    /// Whether this signature or id is known to come from another issuer.
    pub(crate) fn is_foreign(&self, token: &str) -> bool {
        let issuer = || self.get(stable_hash(&[token]));
        token.starts_with(envelope::MARK)
            || (!token.is_empty() && matches!(issuer(), Some(Entry::IssuedBy(id)) if id != self.id))
    }

    pub(crate) fn save_reasoning(&self, call_id: &str, position: CallPosition, saved: Vec<SavedReasoning>) {
        self.insert(self.call_key(call_id, position), Entry::BeforeCall(saved.into()));
    }

    pub(crate) fn saved_reasoning(&self, call_id: &str, position: CallPosition) -> Option<Arc<[SavedReasoning]>> {
        match self.get(self.call_key(call_id, position))? {
            Entry::BeforeCall(saved) => Some(saved),
            Entry::IssuedBy(_) => None,
        }
    }

    fn insert(&self, key: u64, entry: Entry) {
        if let Some(memory) = &self.memory {
            memory.entries.insert((memory.caller_hash, key), entry);
        }
    }

    fn get(&self, key: u64) -> Option<Entry> {
        let memory = self.memory.as_ref()?;
        memory.entries.get(&(memory.caller_hash, key))
    }

    fn call_key(&self, call_id: &str, position: CallPosition) -> u64 {
        let position = if call_id.len() < UNIQUE_ID_BYTES { position } else { CallPosition::default() };
        stable_hash(&[call_id]) ^ self.id ^ position.conversation.wrapping_add(position.calls_before)
    }
}

/// Calls `each` with the ids of containers in a part of a reply, and of files created in them. A file that is only
/// cited is skipped, because it may be one that the operator shares with every key.
fn resources_in(part: Json<'_>, each: &dyn Fn(&str)) {
    let kind = part.get("type").tag();
    let is_made = kind.ends_with("_output") || kind.starts_with("container_");
    part.items().for_each(|item| resources_in(item, each));
    for (key, value) in part.fields() {
        match key.tag() {
            "input" => {}
            "container" | "container_id" => value.get("id").or(value).str().iter().for_each(|id| each(id)),
            "file_id" if is_made => value.str().iter().for_each(|id| each(id)),
            _ if value.is_object() || value.is_array() => resources_in(value, each),
            _ => {}
        }
    }
}
