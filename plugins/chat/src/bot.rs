//! One platform, with the settings and services that answering on it needs.

use std::sync::Arc;

use waypost_config::Grant;
use waypost_registry::store::{Day, Dimension, StoreError, Totals, UsageQuery, unix_millis};
use waypost_registry::{Caller, ChatMessage, ChatPlatform, Host, Key, Origin};
use waypost_support::documents::Store;

use crate::{error::Error, pairing, settings::Settings, tools::SKILL_VIEW};

/// About what the default budget buys of a mid-priced model. Calls are limited too, since some report no tokens.
const UNPRICED_TOKENS_A_DAY: u64 = 2_000_000;
const UNPRICED_CALLS_A_DAY: u64 = 1000;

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

    /// The origin for a model whose price is unknown, which a key with a budget can't use. The default budget gives way
    /// to a daily limit on usage. `None` if the operator has set a budget.
    pub(crate) async fn without_default_budget(&self, user: &str, origin: &Origin) -> Result<Option<Origin>, Error> {
        let Some(key) = origin.caller.key().filter(|_| self.settings.has_default_budget(user)) else { return Ok(None) };
        let (since, name, group_by) =
            (Some(Day::of(unix_millis())), Some(key.name.to_string()), vec![Dimension::Model]);
        let today = self.store.usage(&UsageQuery { since, key: name, group_by, ..UsageQuery::default() }).await?;
        let mut unpriced = Totals::default();
        today.iter().filter(|(_, model)| model.unpriced > 0).for_each(|(_, model)| unpriced.add(model));
        if unpriced.usage.total() >= UNPRICED_TOKENS_A_DAY || unpriced.requests >= UNPRICED_CALLS_A_DAY {
            let message = "you have reached today's limit for a model with no known price. Try again after midnight UTC, \
                           or ask the operator to set the model's `cost`.";
            return Err(Error::Invalid(message.to_owned()));
        }
        let key = Key::new(&key.name, Grant { budget: None, ..key.grant.clone() });
        Ok(Some(Origin { caller: Caller::Key(Arc::new(key)), ..origin.clone() }))
    }

    /// Returns whether it was delivered. A failure is not retried, so that nothing arrives twice.
    pub(crate) async fn say(&self, to: &ChatMessage, markdown: &str) -> bool {
        let sent = self.platform.reply(to, markdown).await;
        sent.inspect_err(|why| tracing::warn!(platform = &*self.name, "a reply was not delivered: {why}")).is_ok()
    }
}
