//! A conversation keeps its target and its credential, so that prompt caches, encrypted reasoning and response ids hold.

use std::{sync::Arc, time::Duration};

use moka::sync::Cache;
use waypost_providers::{Inbound, ids::stable_hash};
use waypost_registry::store::Coordinator;
use waypost_routing::{Attempt, Plan, Target};

const MAX_PINS: u64 = 200_000;
/// Most requests that open a conversation also end it.
const FIRST_TURN_TTL: Duration = Duration::from_secs(60 * 60);
const TTL: Duration = Duration::from_secs(24 * 60 * 60);

/// From a conversation to a target's mark, and from a conversation at a provider to a credential's id.
pub(crate) struct Pins {
    here: Cache<u64, u64>,
    shared: Option<Arc<dyn Coordinator>>,
}

pub(crate) struct Conversation {
    caller: u64,
    id: u64,
    /// It has no name, and nothing has answered it yet.
    is_first_turn: bool,
}

impl Conversation {
    /// `None` where there is neither a target nor a credential to choose.
    pub(crate) fn of(caller: &str, session: Option<&str>, inbound: &Inbound, plan: &Plan) -> Option<Self> {
        plan.targets.iter().find(|target| is_pooled(target) || target.share.is_some())?;
        let session = session.map(|session| stable_hash(&[session]));
        let earlier = session.or_else(|| inbound.continues());
        Some(Self {
            caller: stable_hash(&[caller]),
            id: earlier.unwrap_or_else(|| inbound.conversation_hint()),
            is_first_turn: earlier.is_none(),
        })
    }

    /// Many conversations open with the same words, so a first turn with no name and no pin goes anywhere.
    pub(crate) fn seed(&self) -> u64 {
        if self.is_first_turn { fastrand::u64(..) } else { self.name(self.id) }
    }

    fn name(&self, id: u64) -> u64 {
        id ^ self.caller.rotate_left(1)
    }

    fn at(&self, id: u64, target: &Target) -> u64 {
        self.name(id) ^ stable_hash(&[&target.provider.id])
    }
}

impl Pins {
    pub(crate) fn new(shared: Option<Arc<dyn Coordinator>>) -> Self {
        Self { here: Cache::builder().max_capacity(MAX_PINS).time_to_live(TTL).build(), shared }
    }

    /// The shared pin comes first, since the conversation may have moved on another replica.
    pub(crate) async fn find(&self, conversation: Option<&Conversation>, plan: &Plan) -> Vec<u64> {
        let Some(conversation) = conversation else { return Vec::new() };
        let id = conversation.id;
        let pooled = plan.targets.iter().filter(|target| is_pooled(target));
        let of_target = plan.is_weighted().then(|| conversation.name(id));
        let subjects = pooled.map(|target| conversation.at(id, target)).chain(of_target);
        let ways = if conversation.is_first_turn { 1 } else { 2 };
        let names: Vec<u64> = subjects.flat_map(|name| [name, of_first_turn(name)].into_iter().take(ways)).collect();
        let shared = match &self.shared {
            Some(coordinator) => coordinator.recall(&names).await.unwrap_or_default(),
            None => Vec::new(),
        };
        let pin = |(at, name)| shared.get(at).copied().flatten().or_else(|| self.here.get(name));
        let pins: Vec<_> = names.iter().enumerate().map(pin).collect();
        pins.chunks(ways).filter_map(|pins| pins.iter().find_map(|pin| *pin)).collect()
    }

    /// Pins the conversation, and the response that a later request may name, to what answered.
    pub(crate) fn keep(&self, conversation: &Conversation, answered: &Attempt) {
        let (target, response_id) = (&answered.target, answered.progress.response_id);
        let own = (conversation.id, conversation.is_first_turn);
        for (id, is_first_turn) in [own].into_iter().chain(response_id.map(|id| (id, false))) {
            if let Some(credential) = answered.credential_id.filter(|_| is_pooled(target)) {
                self.insert(conversation.at(id, target), credential, is_first_turn);
            }
            if target.share.is_some() {
                self.insert(conversation.name(id), target.stable_id(), is_first_turn);
            }
        }
    }

    fn insert(&self, name: u64, pin: u64, is_first_turn: bool) {
        let (name, ttl) = if is_first_turn { (of_first_turn(name), FIRST_TURN_TTL) } else { (name, TTL) };
        self.here.insert(name, pin);
        if let Some(coordinator) = self.shared.clone() {
            tokio::spawn(async move { coordinator.remember(name, pin, ttl).await });
        }
    }
}

/// Conversations that open alike can't be told apart. So a first turn's pin is kept aside, where it can't move one that
/// is under way, and a first turn goes where its second will be sent.
fn of_first_turn(name: u64) -> u64 {
    !name
}

fn is_pooled(target: &Target) -> bool {
    target.client().is_ok_and(|client| client.credentials.len() > 1)
}
