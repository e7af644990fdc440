//! How hard a model is asked to think, as an effort level or as a budget.

const MIN_BUDGET: u64 = 1024;
const BUDGETS: [(&str, u64); 6] =
    [("minimal", 1024), ("low", 2048), ("medium", 8192), ("high", 16384), ("xhigh", 24576), ("max", 32768)];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Thinking<'a> {
    Off,
    /// On, and the model decides how much.
    Auto,
    /// The client's level: `none`, `minimal`, `low`, `medium`, `high`, `xhigh`, `max`, or an unknown one.
    Effort(&'a str),
    Budget(u64),
}

/// Whether the client wants to see the model's reasoning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ThinkingDisplay<'a> {
    /// The client did not say, and gets whatever the provider can show.
    #[default]
    Unstated,
    Hidden,
    /// In this much detail: `auto`, `concise` or `detailed`.
    Summary(&'a str),
}

impl<'a> Thinking<'a> {
    pub fn is_off(self) -> bool {
        matches!(self, Self::Off | Self::Effort("none") | Self::Budget(0))
    }

    /// The nearest effort level. A budget maps only to the three that every provider has.
    pub fn effort(self) -> Option<&'a str> {
        match self {
            Self::Off | Self::Auto | Self::Budget(0) => None,
            Self::Effort(effort) => Some(effort),
            Self::Budget(..4096) => Some("low"),
            Self::Budget(..16384) => Some("medium"),
            Self::Budget(_) => Some("high"),
        }
    }

    /// The nearest budget in tokens.
    pub fn budget(self) -> u64 {
        match self {
            _ if self.is_off() => 0,
            Self::Budget(tokens) => tokens,
            _ => BUDGETS.iter().find(|(name, _)| Some(*name) == self.effort()).unwrap_or(&BUDGETS[2]).1,
        }
    }

    /// A budget that leaves room for an answer within `limit`, if there is one.
    pub(crate) fn budget_within(self, limit: u64) -> Option<u64> {
        let stated_and_fits = matches!(self, Self::Budget(tokens) if tokens < limit);
        let budget = if stated_and_fits { self.budget() } else { self.budget().min(limit - limit / 4) };
        Some(budget.max(MIN_BUDGET)).filter(|budget| *budget < limit)
    }
}

/// Thinking for a model that signs it, as in the Messages dialect. While it is on, sampling settings are refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SignedThinking<'a> {
    Off,
    /// Off, for a model that calls this setting `between_tools`.
    BetweenTools,
    Adaptive {
        effort: Option<&'a str>,
    },
    Budget(u64),
}

impl<'a> SignedThinking<'a> {
    pub fn is_on(self) -> bool {
        !matches!(self, Self::Off | Self::BetweenTools)
    }

    pub fn effort(self) -> Option<&'a str> {
        if let Self::Adaptive { effort } = self { effort } else { None }
    }
}
