//! Health changes that one process shares, so that others need not discover them through failed calls.

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;
use waypost_registry::store::unix_millis;

use crate::health::repairs::{self, StoredRepair};
use crate::health::{Health, Subject};

/// A shorter cooldown would be over before other processes heard of it.
const SHORTEST_SHARED: Duration = Duration::from_secs(1);

/// These are stored, so a variant or field may be added but never renamed.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Notice {
    Cooling {
        subject: Subject,
        until_unix_millis: i64,
    },
    Revoked {
        subject: Subject,
    },
    Recovered {
        subject: Subject,
    },
    /// All the repairs that are known to work for a model.
    Learned {
        version: u32,
        subject: Subject,
        #[serde(rename = "lessons")]
        repairs: Vec<StoredRepair>,
    },
    /// The operator reset the health records and repairs of one provider, or of all.
    Reset {
        provider: Option<Arc<str>>,
    },
}

impl Notice {
    pub fn subject(&self) -> Option<&Subject> {
        match self {
            Self::Cooling { subject, .. } | Self::Revoked { subject } | Self::Recovered { subject } => Some(subject),
            Self::Learned { subject, .. } => Some(subject),
            Self::Reset { .. } => None,
        }
    }

    pub(super) fn cooling(subject: &Subject, wait: Duration) -> Option<Self> {
        let until_unix_millis = unix_millis().saturating_add(wait.as_millis().try_into().ok()?);
        (wait >= SHORTEST_SHARED).then(|| Self::Cooling { subject: subject.clone(), until_unix_millis })
    }
}

impl Health {
    /// Sends each notice to `listener`. If the queue is full it is dropped, and others find out from the provider.
    pub fn with_listener(listener: mpsc::Sender<Notice>) -> Self {
        Self { listener: Some(listener), ..Self::default() }
    }

    /// Applies a notice without publishing it again.
    pub fn adopt(&self, notice: Notice) {
        let quiet = Self { listener: None, ..self.clone() };
        match notice {
            Notice::Cooling { subject, until_unix_millis } => {
                if let Ok(millis) = until_unix_millis.saturating_sub(unix_millis()).try_into() {
                    quiet.start_cooldown(subject, Duration::from_millis(millis));
                }
            }
            Notice::Revoked { subject } => quiet.revoke(subject),
            Notice::Recovered { subject } => self.records.invalidate(&subject),
            Notice::Learned { version: repairs::VERSION, subject, repairs } => self.repairs.adopt(subject, repairs),
            Notice::Learned { .. } => {}
            Notice::Reset { provider } => {
                self.repairs.forget(provider.as_deref());
                let cleared = self.records.iter().filter(|(subject, _)| subject.is_at(provider.as_deref()));
                cleared.for_each(|(subject, _)| self.records.invalidate(&*subject));
            }
        }
    }

    pub(super) fn publish(&self, notice: Option<Notice>) {
        if let Some((listener, notice)) = self.listener.as_ref().zip(notice) {
            listener.try_send(notice).ok();
        }
    }
}
