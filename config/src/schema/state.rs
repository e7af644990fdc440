//! `store`, `ledger`, `cache` and `stored_responses`. Only Waypost has these sections, so an unknown key is an error.

use std::time::Duration;

use super::server::{positive_duration, size};
use crate::reader::{Setting, Severity};
use crate::{CacheSettings, LedgerSettings, StoreSettings, StoredResponsesSettings};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
/// A smaller cache can't hold even the shortest response.
const USEFUL_CACHE_BYTES: usize = 8 << 10;

pub(super) fn store(setting: &Setting<'_>) -> StoreSettings {
    let mut section = setting.section();
    let store = StoreSettings {
        database_url: section.get("database_url").text().map(Into::into),
        redis_url: section.get("redis_url").text().map(Into::into),
        budgets_fail_open: section.get("budgets_fail_open").flag().unwrap_or_default(),
    };
    section.finish(Severity::Error, &[]);
    store
}

pub(super) fn ledger(setting: &Setting<'_>) -> LedgerSettings {
    let (mut section, default) = (setting.section(), LedgerSettings::default());
    let ledger = LedgerSettings {
        enabled: section.get("enabled").flag().unwrap_or(default.enabled),
        prompts: section.get("prompts").flag().unwrap_or(default.prompts),
        keep: positive_duration(&section.get("keep")).unwrap_or(default.keep),
    };
    if !ledger.enabled {
        ["prompts", "keep"].iter().for_each(|key| setting.child(key).mark_skipped());
    }
    if ledger.keep < DAY {
        section.get("keep").warn("is under a day; a bare number is seconds, so write days as 30d");
    }
    section.finish(Severity::Error, &[]);
    ledger
}

pub(super) fn cache(setting: &Setting<'_>) -> CacheSettings {
    let (mut section, default) = (setting.section(), CacheSettings::default());
    let max_bytes = section.get("max_bytes").parse("a size above zero, such as 1048576 or 64MiB", size);
    let cache = CacheSettings {
        enabled: section.get("enabled").flag().unwrap_or(default.enabled),
        max_bytes: max_bytes.unwrap_or(default.max_bytes),
        ttl: positive_duration(&section.get("ttl")).unwrap_or(default.ttl),
        shared: section.get("shared").flag().unwrap_or(default.shared),
    };
    if !cache.enabled {
        ["max_bytes", "ttl", "shared"].iter().for_each(|key| setting.child(key).mark_skipped());
    }
    if cache.max_bytes < USEFUL_CACHE_BYTES {
        section.get("max_bytes").warn("is too small to hold an answer; a bare number is bytes, so write 64MiB");
    }
    section.finish(Severity::Error, &[]);
    cache
}

pub(super) fn stored_responses(setting: &Setting<'_>) -> StoredResponsesSettings {
    let (mut section, default) = (setting.section(), StoredResponsesSettings::default());
    let max_bytes = section.get("max_bytes").parse("a size above zero, such as 1048576 or 64MiB", size);
    let stored = StoredResponsesSettings {
        enabled: section.get("enabled").flag().unwrap_or(default.enabled),
        keep: positive_duration(&section.get("keep")).unwrap_or(default.keep),
        max_bytes: max_bytes.unwrap_or(default.max_bytes),
    };
    if !stored.enabled {
        ["max_bytes", "keep"].iter().for_each(|key| setting.child(key).mark_skipped());
    }
    if stored.max_bytes < USEFUL_CACHE_BYTES {
        section.get("max_bytes").warn("is too small to hold a response; a bare number is bytes, so write 64MiB");
    }
    section.finish(Severity::Error, &[]);
    stored
}
