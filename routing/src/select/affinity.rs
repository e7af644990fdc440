//! Session affinity: a conversation is pinned to the target and the credential that last answered it.
//!
//! Prompt caches, encrypted reasoning and response ids work only at the account that made them. Pins are kept in
//! memory, and in the coordinator if there is one.

use std::{sync::Arc, time::Duration};

use moka::sync::Cache;
use waypost_providers::{Inbound, ids::stable_hash};
use waypost_registry::store::Coordinator;

use crate::plan::{Plan, Target};

const MAX_PINS: u64 = 200_000;
/// Shorter, because most conversations end after their first request.
const FIRST_TURN_TTL: Duration = Duration::from_secs(60 * 60);
const TTL: Duration = Duration::from_secs(24 * 60 * 60);

/// Maps a conversation to a target's id, and a conversation at a provider to a credential's id.
pub struct Pins {
    local: Cache<u64, u64>,
    shared: Option<Arc<dyn Coordinator>>,
}

pub struct Conversation {
    caller: u64,
    id: u64,
    /// Neither a header nor the body names the conversation, and its history holds no answer yet.
    is_first_turn: bool,
}

impl Conversation {
    /// Returns `None` if the plan has no weighted target and no credential pool, so that there is nothing to pin.
    pub fn of(caller: &str, session: Option<&str>, inbound: &Inbound, plan: &Plan) -> Option<Self> {
        plan.targets.iter().find(|target| is_pooled(target) || target.share.is_some())?;
        let known_id = session.map(|session| stable_hash(&[session])).or_else(|| inbound.continues());
        Some(Self {
            caller: stable_hash(&[caller]),
            id: known_id.unwrap_or_else(|| inbound.conversation_hint()),
            is_first_turn: known_id.is_none(),
        })
    }

    pub fn is_continued(&self) -> bool {
        !self.is_first_turn
    }

    /// The seed for the order of targets. It is random for a first turn, since many conversations open with the same
    /// text.
    pub fn seed(&self) -> u64 {
        if self.is_first_turn { fastrand::u64(..) } else { self.target_key(self.id) }
    }

    fn target_key(&self, id: u64) -> u64 {
        id ^ self.caller.rotate_left(1)
    }

    fn credential_key(&self, id: u64, target: &Target) -> u64 {
        self.target_key(id) ^ stable_hash(&[&target.provider.id])
    }
}

impl Pins {
    pub fn new(shared: Option<Arc<dyn Coordinator>>) -> Self {
        Self { local: Cache::builder().max_capacity(MAX_PINS).time_to_live(TTL).build(), shared }
    }

    /// The coordinator's pin wins over the local one, because another replica may have moved the conversation.
    pub async fn find(&self, conversation: &Conversation, plan: &Plan) -> Vec<u64> {
        let id = conversation.id;
        let pooled = plan.targets.iter().filter(|target| is_pooled(target));
        let of_target = plan.is_weighted().then(|| conversation.target_key(id));
        let subjects = pooled.map(|target| conversation.credential_key(id, target)).chain(of_target);
        let keys_each = if conversation.is_first_turn { 1 } else { 2 };
        let keys: Vec<u64> = subjects.flat_map(|key| [key, first_turn_key(key)].into_iter().take(keys_each)).collect();
        let shared = match &self.shared {
            Some(coordinator) => coordinator.recall(&keys).await.unwrap_or_default(),
            None => Vec::new(),
        };
        let pin = |(at, key)| shared.get(at).copied().flatten().or_else(|| self.local.get(key));
        let pins: Vec<_> = keys.iter().enumerate().map(pin).collect();
        pins.chunks(keys_each).filter_map(|pins| pins.iter().find_map(|pin| *pin)).collect()
    }

    /// Pins the conversation to what answered it. The response's id is pinned too, as a later request may continue it.
    pub fn pin(&self, conversation: &Conversation, target: &Target, credential: Option<u64>, response: Option<u64>) {
        let own = (conversation.id, conversation.is_first_turn);
        for (id, is_first_turn) in [own].into_iter().chain(response.map(|id| (id, false))) {
            if let Some(credential) = credential.filter(|_| is_pooled(target)) {
                self.insert(conversation.credential_key(id, target), credential, is_first_turn);
            }
            if target.share.is_some() {
                self.insert(conversation.target_key(id), target.stable_id(), is_first_turn);
            }
        }
    }

    fn insert(&self, key: u64, pin: u64, is_first_turn: bool) {
        let (key, ttl) = if is_first_turn { (first_turn_key(key), FIRST_TURN_TTL) } else { (key, TTL) };
        self.local.insert(key, pin);
        if let Some(coordinator) = self.shared.clone() {
            tokio::spawn(async move { coordinator.remember(key, pin, ttl).await });
        }
    }
}

/// Conversations that open with the same text have the same id. A first turn's pin is stored under a separate key, so
/// that a new conversation can't move one that is under way. Later turns read both keys.
fn first_turn_key(key: u64) -> u64 {
    !key
}

fn is_pooled(target: &Target) -> bool {
    target.client().is_ok_and(|client| client.credentials.len() > 1)
}
