//! Limits how many combinations of end user and tags get daily totals, since callers choose them and totals are kept.

use std::collections::{HashMap, HashSet};

use waypost_providers::ids::stable_hash;
use waypost_registry::store::{Day, Entry};

/// Each key has a share, so that one key can't crowd out the others.
const MAX_FOR_A_KEY: usize = 20_000;
const MAX_IN_ALL: usize = 200_000;

/// The combinations that this process has seen today.
#[derive(Default)]
pub(super) struct DailyLabels {
    day: Day,
    seen: HashSet<u64>,
    counts: HashMap<u64, usize>,
}

impl DailyLabels {
    /// Marks the entry if its combination is one too many.
    pub(super) fn limit(&mut self, entry: &mut Entry) {
        if (entry.user.is_empty() && entry.tags.is_empty()) || !entry.is_usage() {
            return;
        }
        if Day::of(entry.unix_millis) > self.day {
            *self = Self { day: Day::of(entry.unix_millis), ..Self::default() };
        }
        let labels = stable_hash(&[&entry.key, &entry.user, &entry.tags]);
        if self.seen.contains(&labels) {
            return;
        }
        let count = (self.seen.len() < MAX_IN_ALL).then(|| self.counts.entry(stable_hash(&[&entry.key])).or_default());
        match count.filter(|count| **count < MAX_FOR_A_KEY) {
            Some(count) => *count += usize::from(self.seen.insert(labels)),
            None => entry.has_surplus_labels = true,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_with_too_many_users_loses_only_its_own_new_ones_until_the_next_day() {
        let mut labels = DailyLabels::default();
        let mut is_surplus = |key: &str, user: usize, day: i64| {
            let (key, user, unix_millis) = (key.into(), user.to_string().into(), day * Day::MILLIS);
            let mut entry = Entry { key, user, unix_millis, ..Entry::default() };
            labels.limit(&mut entry);
            entry.has_surplus_labels
        };
        assert!(!(0..MAX_FOR_A_KEY).any(|user| is_surplus("a", user, 1)));
        assert!(is_surplus("a", MAX_FOR_A_KEY, 1));
        assert!(!is_surplus("a", 0, 1) && !is_surplus("b", MAX_FOR_A_KEY, 1) && !is_surplus("a", MAX_FOR_A_KEY, 2));
    }
}
