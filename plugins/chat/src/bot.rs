//! One platform, with the settings and services that answering on it needs.

use std::sync::Arc;

use waypost_config::Grant;
use waypost_registry::{Caller, ChatMessage, ChatPlatform, Host, Key, Origin, store::StoreError};
use waypost_support::documents::Store;

use crate::{pairing, settings::Settings, tools::SKILL_VIEW};

#[derive(Clone)]
pub(crate) struct Bot {
    pub(crate) name: Arc<str>,
    pub(crate) platform: Arc<dyn ChatPlatform>,
    pub(crate) settings: Arc<Settings>,
    pub(crate) host: Arc<dyn Host>,
    pub(crate) store: Store,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Stage {
    Running,
    /// No more messages are received, and those that have been are still answered.
    Draining,
    Stopped,
}

impl Bot {
    pub(crate) async fn allows(&self, user: &str) -> Result<bool, StoreError> {
        Ok(self.settings.lists(user) || pairing::is_paired(&self.store, &self.name, user).await?)
    }

    pub(crate) fn origin(&self, user: &str, session: &str) -> Origin {
        let mut caller = Caller::Key(self.settings.key(&self.name, user, &[]));
        // Granting a skill also grants the tool that reads it.
        if self.host.registries().skills.names().any(|skill| caller.may_use(skill)) {
            caller = Caller::Key(self.settings.key(&self.name, user, &[SKILL_VIEW]));
        }
        Origin { session: Some(session.into()), surface: Some(self.name.clone()), ..Origin::new(caller) }
    }

    /// The origin for a model whose price is unknown, which a key with a budget can't use. Only the default budget
    /// gives way: `None` if the operator has set one.
    pub(crate) fn without_default_budget(&self, user: &str, origin: &Origin) -> Option<Origin> {
        let key = origin.caller.key().filter(|_| self.settings.has_default_budget(user))?;
        self.settings.unpriced_warning.call_once(|| {
            let advice = "run `waypost models update`, or set the model's `cost`";
            tracing::warn!(platform = &*self.name, "a model has no known price, so no budget limits its use; {advice}");
        });
        let key = Key::new(&key.name, Grant { budget: None, ..key.grant.clone() });
        Some(Origin { caller: Caller::Key(Arc::new(key)), ..origin.clone() })
    }

    /// Returns whether it was delivered. A failure is not retried, so that nothing arrives twice.
    pub(crate) async fn say(&self, to: &ChatMessage, markdown: &str) -> bool {
        let sent = self.platform.reply(to, markdown).await;
        sent.inspect_err(|why| tracing::warn!(platform = &*self.name, "a reply was not delivered: {why}")).is_ok()
    }
}
