//! What happened to one model call. The pipeline fills it in. Metrics, the log, traces and the ledger only read it.

use std::{borrow::Cow, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{HeaderValue, StatusCode};
use tokio::time::Instant;
use waypost_providers::Api;
use waypost_registry::Caller;
use waypost_routing::{AttemptLog, Source, Target};

use super::bill::Bill;
use crate::caches::responses::CacheEntry;

pub(crate) struct Record {
    pub(crate) api: Api,
    pub(crate) id: HeaderValue,
    pub(crate) caller: Caller,
    pub(crate) streams: bool,
    /// The request's body, if `ledger.prompts` is on.
    pub(crate) prompt: Option<Bytes>,
    /// The level of precedence that chose the provider.
    pub(crate) source: Option<Source>,
    pub(crate) task: Option<Arc<str>>,
    pub(crate) route: Option<Arc<str>>,
    pub(crate) cache: CacheResult,
    pub(crate) log: AttemptLog,
    /// What had to be dropped or altered, as `x-waypost-changed` reports it.
    pub(crate) changes: Vec<Cow<'static, str>>,
    pub(crate) outcome: Outcome,
    pub(crate) status: Option<StatusCode>,
    /// The error's code, if the request was refused or its stream broke.
    pub(crate) error_code: Option<&'static str>,
    pub(crate) bill: Bill,
    pub(crate) started: Instant,
    /// When the request's body had been read.
    pub(crate) read_at: Instant,
    pub(crate) first_token: Option<Duration>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Outcome {
    Answered,
    Cached,
    /// Waypost rejected the request before it called any target.
    Refused,
    /// No target answered.
    Failed,
    /// A stream broke after its first content.
    Broken,
    /// The client left before the answer ended.
    Cancelled,
}

pub(crate) enum CacheResult {
    Unused,
    Miss,
    Hit(Arc<CacheEntry>),
}

impl Outcome {
    pub(crate) const COUNT: usize = Self::Cancelled as usize + 1;

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Answered => "ok",
            Self::Cached => "cached",
            Self::Refused => "refused",
            Self::Failed => "failed",
            Self::Broken => "broken",
            Self::Cancelled => "cancelled",
        }
    }
}

impl CacheResult {
    pub(crate) fn name(&self) -> Option<&'static str> {
        match self {
            Self::Unused => None,
            Self::Miss => Some("miss"),
            Self::Hit(_) => Some("hit"),
        }
    }
}

impl Record {
    pub(crate) fn new(api: Api, id: HeaderValue, caller: Caller) -> Self {
        let started = Instant::now();
        Self {
            api,
            id,
            caller,
            streams: false,
            prompt: None,
            source: None,
            task: None,
            route: None,
            cache: CacheResult::Unused,
            log: AttemptLog::default(),
            changes: Vec::new(),
            outcome: Outcome::Cancelled,
            status: None,
            error_code: None,
            bill: Bill::default(),
            started,
            read_at: started,
            first_token: None,
        }
    }

    /// The target that answered, or else the last one that was tried.
    pub(crate) fn target(&self) -> Option<&Target> {
        match &self.cache {
            CacheResult::Hit(entry) => Some(&entry.target),
            _ => self.log.outcome().map(|attempt| &attempt.target),
        }
    }

    pub(crate) fn provider_request_id(&self) -> Option<&str> {
        self.log.outcome()?.request_id.as_deref()
    }

    pub(crate) fn add_change(&mut self, change: &str) {
        if !self.changes.iter().any(|known| known == change) {
            self.changes.push(change.to_owned().into());
        }
    }

    pub(crate) fn changed(&self) -> Option<String> {
        (!self.changes.is_empty()).then(|| self.changes.join(", "))
    }
}

pub(crate) fn millis(duration: Duration) -> u32 {
    duration.as_millis().try_into().unwrap_or(u32::MAX)
}
