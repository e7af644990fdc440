//! The accounts that a key's request draws on: the key's own, its end user's, and its team's.
//!
//! Each is a [`KeyQuota`](super::key_quota::KeyQuota) under its own name, so all get the same leases and recovery.

use std::sync::Arc;

use waypost_config::{Budget, Grant, TeamSettings};
use waypost_registry::Key;
use waypost_registry::store::{Limits, SHARED_ACCOUNTS};

use crate::fingerprint::fingerprint;
use crate::quota::limits::limits_of;

pub(super) const TEAM: &str = SHARED_ACCOUNTS[0];
pub(super) const USER: &str = SHARED_ACCOUNTS[1];

/// Whose limits an account holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holder {
    Key,
    User,
    Team,
}

impl Holder {
    pub fn of(account: &str) -> (Self, &str) {
        let shared = [(Self::Team, TEAM), (Self::User, USER)];
        shared
            .into_iter()
            .find_map(|(it, prefix)| Some((it, account.strip_prefix(prefix)?)))
            .unwrap_or((Self::Key, account))
    }
}

/// A hash of an end user's name, which can be long and can hold any character.
#[derive(Clone, Copy)]
pub struct UserId([u8; 16]);

impl UserId {
    pub fn of(user: &str) -> Self {
        let hash = fingerprint(user.as_bytes());
        Self(std::array::from_fn(|at| hash[at]))
    }
}

pub struct Account {
    pub name: Arc<str>,
    pub limits: Limits,
}

impl Account {
    pub fn of_team(name: &str, team: &TeamSettings) -> Self {
        let TeamSettings { rpm, tpm, concurrency, budget, .. } = *team;
        let limits = limits_of(&Grant { rpm, tpm, concurrency, budget, ..Grant::default() });
        Self { name: format!("{TEAM}{name}").into(), limits }
    }

    /// The accounts besides the key's own, in the order in which they are claimed. The team's is last, so that a key
    /// over its own limit uses none of the team's. One fixed order also keeps two requests from waiting for each other.
    pub fn shared_by(key: &Key, user: Option<UserId>) -> Vec<Self> {
        let of_user = |kind: &str, name: &str, budget: Option<Budget>| {
            let (UserId(user), budget) = user.zip(budget)?;
            let limits = limits_of(&Grant { budget: Some(budget), ..Grant::default() });
            Some(Self { name: format!("{USER}{kind}/{name}/{}", hex::encode(user)).into(), limits })
        };
        let mut accounts = Vec::from_iter(of_user("key", &key.name, key.grant.user_budget));
        if let Some(team) = &key.team {
            accounts.extend(of_user("team", &team.name, team.settings.user_budget));
            accounts.push(Self::of_team(&team.name, &team.settings));
        }
        accounts
    }
}
