//! Listing, issuing, importing, changing, rotating and revoking caller keys.

use jiff::Timestamp;
use serde_json::{Value, json};
use waypost_auth::{CallerKeys, IssuedKey, KeyError, KeySecret, KeyStore, OwnedByName, limits_of};
use waypost_config::{Grant, Settings, parse_span};

use super::fields::{changes, check_ledger, joined, patched, take_text};
use super::{Admin, AdminError, edit_lock, invalid, spending::Spending, teams};
use crate::cluster::Stores;

const DEFAULT_OVERLAP: &str = "1h";

/// Lists the config's keys, then the issued ones. Spending is for the budget's period, or for all time with no budget.
pub async fn list(settings: &Settings, stores: &Stores, team: Option<&str>) -> Result<Vec<Value>, AdminError> {
    let database = stores.database()?;
    let issued = KeyStore(database).list().await?;
    let by_name = OwnedByName::read(database).await?.unwrap_or_else(|| OwnedByName::of(settings));
    let written = settings.keys.iter().map(|(name, key)| (name, by_name.owner(name, key), &key.grant, None));
    let issued = issued.iter().map(|key| (&key.name, key.owner().to_owned(), &key.grant, Some(key)));
    let mut keys = Vec::new();
    for (name, owner, grant, issued) in written.chain(issued) {
        if team.is_some() && grant.team.as_deref() != team {
            continue;
        }
        let spending = Spending::read(stores, name, limits_of(grant)).await?;
        let mut key = describe(name, &owner, grant, issued);
        key["spent_usd"] = spending.spent.usd().into();
        if key["status"] == "active" && spending.is_exhausted() {
            key["status"] = "spent".into();
        }
        keys.push(key);
    }
    Ok(keys)
}

/// `fields` has a `name` and the fields of a grant. It may have an `owner`, and a `key` or `key_sha256` to import.
/// If Waypost made the secret, the result includes it as `key`.
pub async fn create(settings: &Settings, admin: &Admin<'_>, mut fields: Value) -> Result<Value, AdminError> {
    edit_lock::holding(admin.stores, async {
        let name = take_text(&mut fields, "name").ok().flatten().ok_or_else(|| invalid("give the key a `name`"))?;
        let owner = take_text(&mut fields, "owner").map_err(|_| KeyError::BadOwner)?;
        let secret = match (take_text(&mut fields, "key")?, take_text(&mut fields, "key_sha256")?) {
            (None, None) => KeySecret::generate()?,
            (Some(secret), None) => KeySecret::import(&secret)?,
            (None, Some(hash)) => KeySecret::import_hash(&hash)?,
            (Some(_), Some(_)) => return Err(invalid("give `key` or `key_sha256`, not both")),
        };
        let grant = grant(settings, admin.stores, fields).await?;
        if settings.keys.contains_key(&name) {
            return Err(KeyError::InConfig(name).into());
        }
        if let Some(holder) = CallerKeys::new(settings).holder_of(&secret) {
            return Err(KeyError::SameSecret(holder.to_owned()).into());
        }
        if is_expired(&grant) {
            return Err(invalid("expires: that time has passed"));
        }
        let issued = KeyStore(admin.stores.database()?).create(&name, owner.as_deref(), grant, &secret).await?;
        let origin = json!({"imported": secret.generated().is_none(), "inherits_data": owner.is_some()});
        admin.announce("key.create", &name, joined(json!(issued.grant), origin)).await;
        Ok(with_secret(with_warnings(settings, &issued), &secret))
    })
    .await
}

/// `patch` is a JSON merge patch: an omitted field is unchanged, and `null` removes a limit.
pub async fn update(settings: &Settings, admin: &Admin<'_>, name: &str, patch: &Value) -> Result<Value, AdminError> {
    edit_lock::holding(admin.stores, async {
        let mut key = find_unrevoked(admin.stores, name).await?;
        let before = json!(key.grant);
        key.grant = grant(settings, admin.stores, patched(&before, patch)?).await?;
        KeyStore(admin.stores.database()?).amend(&key).await?;
        admin.announce("key.update", name, changes(&before, &json!(key.grant))).await;
        Ok(with_warnings(settings, &key))
    })
    .await
}

/// `fields` may have an `overlap`, for which the old secret still works. The result includes the new one, as `key`.
pub async fn rotate(admin: &Admin<'_>, name: &str, mut fields: Value) -> Result<Value, AdminError> {
    edit_lock::holding(admin.stores, async {
        let overlap = take_text(&mut fields, "overlap")?;
        let ends = from_now(overlap.as_deref().unwrap_or(DEFAULT_OVERLAP)).filter(|_| fields == json!({}));
        let ends = ends.ok_or_else(|| invalid("expected only `overlap`, as a duration such as 24h or 0s"))?;
        let (mut key, secret) = (find_unrevoked(admin.stores, name).await?, KeySecret::generate()?);
        KeyStore(admin.stores.database()?).rotate(&mut key, &secret, ends).await?;
        admin.announce("key.rotate", name, json!({"previous_expires": ends})).await;
        Ok(with_secret(describe(name, key.owner(), &key.grant, Some(&key)), &secret))
    })
    .await
}

pub async fn revoke(admin: &Admin<'_>, name: &str, forget: bool) -> Result<(), AdminError> {
    let keys = KeyStore(admin.stores.database()?);
    if forget { keys.forget(name).await } else { keys.revoke(name).await }?;
    admin.announce(if forget { "key.forget" } else { "key.revoke" }, name, json!({})).await;
    Ok(())
}

async fn find_unrevoked(stores: &Stores, name: &str) -> Result<IssuedKey, AdminError> {
    let key = KeyStore(stores.database()?).list().await?.into_iter().find(|key| key.name == name);
    let key = key.ok_or_else(|| KeyError::Unknown(name.to_owned()))?;
    if key.revoked.is_some() { Err(invalid("that key is revoked; issue a new one")) } else { Ok(key) }
}

async fn grant(settings: &Settings, stores: &Stores, mut fields: Value) -> Result<Grant, AdminError> {
    // Only here can `expires` be a duration. In the config it would start again at every reload.
    if let Some(time) = fields["expires"].as_str().and_then(from_now) {
        fields["expires"] = json!(time);
    }
    let grant = Grant::from_key_json(&fields)?;
    check_ledger(settings, grant.has_budget())?;
    if let Some(team) = &grant.team {
        teams::check_exists(settings, stores, team).await?;
    }
    Ok(grant)
}

fn from_now(span: &str) -> Option<Timestamp> {
    Timestamp::now().checked_add(parse_span(span)?).ok()
}

fn is_expired(grant: &Grant) -> bool {
    grant.expires.is_some_and(|expiry| expiry <= Timestamp::now())
}

fn with_secret(mut key: Value, secret: &KeySecret) -> Value {
    secret.generated().into_iter().for_each(|secret| key["key"] = secret.into());
    key
}

fn with_warnings(settings: &Settings, issued: &IssuedKey) -> Value {
    let mut key = describe(&issued.name, issued.owner(), &issued.grant, Some(issued));
    key["warnings"] = issued.grant.likely_typos(settings).into();
    key
}

fn describe(name: &str, owner: &str, grant: &Grant, issued: Option<&IssuedKey>) -> Value {
    let status = match issued.and_then(|key| key.revoked) {
        Some(_) => "revoked",
        None if is_expired(grant) => "expired",
        None => "active",
    };
    let key = json!({
        "name": name,
        "owner": owner,
        "source": if issued.is_some() { "issued" } else { "config" },
        "status": status,
        "hint": issued.map(|key| &key.hint),
        "created": issued.map(|key| key.created),
        "previous_expires": issued.and_then(IssuedKey::previous_expires),
    });
    joined(key, json!(grant))
}
