//! Listing, creating, changing and deleting teams.

use serde_json::{Value, json};
use waypost_auth::{Account, KeyStore, TeamStore};
use waypost_config::{Settings, TeamSettings, is_key_name, nearest};

use super::fields::{changes, check_ledger, joined, patched, take_text};
use super::{Admin, AdminError, edit_lock, invalid, spending::Spending};
use crate::cluster::Stores;

/// Lists the config's teams and then the created ones, or `only` one of them.
pub async fn list(settings: &Settings, stores: &Stores, only: Option<&str>) -> Result<Vec<Value>, AdminError> {
    let (members, mut teams) = (members(settings, stores).await?, Vec::new());
    for (name, team) in all(settings, stores).await? {
        if only.is_none_or(|only| only == name) {
            teams.push(describe(settings, stores, &name, &team, &members).await?);
        }
    }
    Ok(teams)
}

/// `fields` has a `name`, and the fields of a team.
pub async fn create(settings: &Settings, admin: &Admin<'_>, mut fields: Value) -> Result<Value, AdminError> {
    let name = take_text(&mut fields, "name")?.filter(|name| is_key_name(name));
    let name = name.ok_or_else(|| invalid("give the team a `name` of up to 64 letters, digits and `-_.@`"))?;
    let team = read(settings, &fields)?;
    if settings.teams.contains_key(&name) || !TeamStore(admin.stores.database()?).create(&name, &team).await? {
        return Err(AdminError::TeamTaken(name));
    }
    admin.announce("team.create", &name, json!(team)).await;
    with_warnings(settings, admin.stores, &name, &team).await
}

/// `patch` is a JSON merge patch: an omitted field is unchanged, and `null` removes a limit.
pub async fn update(settings: &Settings, admin: &Admin<'_>, name: &str, patch: &Value) -> Result<Value, AdminError> {
    edit_lock::holding(admin.stores, async {
        let before = json!(find_created(settings, admin.stores, name).await?);
        let team = read(settings, &patched(&before, patch)?)?;
        TeamStore(admin.stores.database()?).replace(name, &team).await?;
        admin.announce("team.update", name, changes(&before, &json!(team))).await;
        with_warnings(settings, admin.stores, name, &team).await
    })
    .await
}

pub async fn delete(settings: &Settings, admin: &Admin<'_>, name: &str) -> Result<(), AdminError> {
    edit_lock::holding(admin.stores, async {
        let team = find_created(settings, admin.stores, name).await?;
        let members = members(settings, admin.stores).await?;
        let keys: Vec<_> = keys_of(name, &members).take(10).collect();
        if !keys.is_empty() {
            return Err(AdminError::TeamInUse(keys.join(", ")));
        }
        TeamStore(admin.stores.database()?).delete(name).await?;
        admin.announce("team.delete", name, json!(team)).await;
        Ok(())
    })
    .await
}

pub(super) async fn check_exists(settings: &Settings, stores: &Stores, name: &str) -> Result<(), AdminError> {
    let teams = all(settings, stores).await?;
    if teams.iter().any(|(known, _)| known == name) {
        return Ok(());
    }
    let hint = nearest(name, teams.iter().map(|(known, _)| known.as_str())).map(|it| format!("did you mean `{it}`?"));
    Err(invalid(format!("team: there is no such team; {}", hint.as_deref().unwrap_or("create it first"))))
}

/// A team in the config hides a created one of the same name.
async fn all(settings: &Settings, stores: &Stores) -> Result<Vec<(String, TeamSettings)>, AdminError> {
    let created = TeamStore(stores.database()?).list().await?.into_iter();
    Ok(settings
        .teams
        .clone()
        .into_iter()
        .chain(created.filter(|(name, _)| !settings.teams.contains_key(name)))
        .collect())
}

async fn find_created(settings: &Settings, stores: &Stores, name: &str) -> Result<TeamSettings, AdminError> {
    let found =
        all(settings, stores).await?.into_iter().find(|(known, _)| known == name && !settings.teams.contains_key(name));
    found.map(|(_, team)| team).ok_or_else(|| AdminError::UnknownTeam(name.to_owned()))
}

/// The team and the name of each key that has a team and is not revoked.
async fn members(settings: &Settings, stores: &Stores) -> Result<Vec<(String, String)>, AdminError> {
    let issued = KeyStore(stores.database()?).list().await?.into_iter().filter(|key| key.revoked.is_none());
    let written = settings.keys.iter().filter_map(|(name, key)| Some((key.grant.team.clone()?, name.clone())));
    Ok(written.chain(issued.filter_map(|key| Some((key.grant.team?, key.name)))).collect())
}

fn keys_of<'a>(name: &'a str, members: &'a [(String, String)]) -> impl Iterator<Item = &'a str> {
    members.iter().filter(move |(team, _)| team == name).map(|(_, key)| key.as_str())
}

fn read(settings: &Settings, fields: &Value) -> Result<TeamSettings, AdminError> {
    let team = TeamSettings::from_json(fields)?;
    check_ledger(settings, team.has_budget()).map(|()| team)
}

async fn with_warnings(
    settings: &Settings,
    stores: &Stores,
    name: &str,
    team: &TeamSettings,
) -> Result<Value, AdminError> {
    let described = describe(settings, stores, name, team, &members(settings, stores).await?).await?;
    Ok(joined(described, json!({"warnings": team.likely_typos(settings)})))
}

async fn describe(
    settings: &Settings,
    stores: &Stores,
    name: &str,
    team: &TeamSettings,
    members: &[(String, String)],
) -> Result<Value, AdminError> {
    let account = Account::of_team(name, team);
    let spending = Spending::read(stores, &account.name, account.limits).await?;
    let described = json!({
        "name": name,
        "source": if settings.teams.contains_key(name) { "config" } else { "created" },
        "status": if spending.is_exhausted() { "spent" } else { "active" },
        "keys": keys_of(name, members).collect::<Vec<_>>(),
    });
    Ok(joined(joined(described, json!(team)), spending.to_json()))
}
