//! Identifies requests whose reply may legitimately send no bytes for minutes.

use waypost_config::ModelInfo;

use super::Inbound;
use crate::catalog::ModelRules;
use crate::dialect::{Dialect, messages};

impl Inbound {
    /// Whether the model will reason for this request, in a dialect that sends no heartbeats while it does.
    pub fn may_reason_in_silence(&self, model: &str, info: &ModelInfo, dialect: &dyn Dialect) -> bool {
        if dialect.name() == messages::NAME || info.supports_reasoning == Some(false) {
            return false;
        }
        let (family, asked) = (ModelRules::of(model, info), self.asks_for_reasoning());
        family.reasons(asked) || (asked.is_none() && !family.is_known() && info.supports_reasoning == Some(true))
    }
}
