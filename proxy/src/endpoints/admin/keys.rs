//! Listing, issuing, changing and revoking caller keys.

use jiff::Timestamp;
use serde_json::{Value, json};
use waypost_auth::{IssuedKey, KeyError, KeyStore, OwnedByName, limits_of};
use waypost_config::{Grant, Settings};
use waypost_registry::store::{Day, Money};

use crate::{cluster::Stores, endpoints::admin::AdminError};

/// Lists the config's keys, then the issued ones. Spending is for the budget's period, or for all time with no budget.
pub async fn list(settings: &Settings, stores: &Stores) -> Result<Vec<Value>, AdminError> {
    let database = stores.database()?;
    let issued = KeyStore(database).list().await?;
    let by_name = OwnedByName::read(database).await?.unwrap_or_else(|| OwnedByName::of(settings));
    let written = settings.keys.iter().map(|(name, key)| (name, by_name.owner(name, key), &key.grant, None));
    let issued = issued.iter().map(|key| (&key.name, key.owner().to_owned(), &key.grant, Some(key)));
    let mut keys = Vec::new();
    for (name, owner, grant, issued) in written.chain(issued) {
        let budget = limits_of(grant).budget;
        let since = budget.map_or(Day(0), |(_, period)| period.first);
        let spent: Money = database.spending(name, since).await?.into_iter().map(|(_, spent)| spent).sum();
        let mut key = describe(name, &owner, grant, issued);
        key["spent_usd"] = spent.usd().into();
        if key["status"] == "active" && budget.is_some_and(|(budget, _)| spent >= budget) {
            key["status"] = "spent".into();
        }
        keys.push(key);
    }
    Ok(keys)
}

/// `fields` has a `name`, an optional `owner`, and the fields of a grant. The result includes the secret, as `key`.
pub async fn create(settings: &Settings, stores: &Stores, mut fields: Value) -> Result<Value, AdminError> {
    let name = fields.as_object_mut().and_then(|fields| fields.remove("name"));
    let name = name.as_ref().and_then(Value::as_str).ok_or_else(|| invalid("give the key a `name`"))?;
    let owner = fields.as_object_mut().and_then(|fields| fields.remove("owner")).filter(|owner| !owner.is_null());
    let owner = owner.as_ref().map(|owner| owner.as_str().ok_or(KeyError::BadOwner)).transpose()?;
    let grant = grant(settings, &fields)?;
    if settings.keys.contains_key(name) {
        return Err(KeyError::InConfig(name.to_owned()).into());
    }
    if is_expired(&grant) {
        return Err(invalid("expires: that time has passed"));
    }
    let (issued, secret) = KeyStore(stores.database()?).create(name, owner, grant).await?;
    stores.publish_key_change().await;
    let mut key = with_warnings(settings, &issued);
    key["key"] = secret.into();
    Ok(key)
}

/// `patch` is a JSON merge patch: an omitted field is unchanged, and `null` removes a limit.
pub async fn update(settings: &Settings, stores: &Stores, name: &str, patch: &Value) -> Result<Value, AdminError> {
    let keys = KeyStore(stores.database()?);
    let key = keys.list().await?.into_iter().find(|key| key.name == name);
    let mut key = key.ok_or_else(|| KeyError::Unknown(name.to_owned()))?;
    if key.revoked.is_some() {
        return Err(invalid("that key is revoked; issue a new one"));
    }
    let (before, mut fields) = (json!(key.grant), json!({}));
    if !patch.as_object().is_some_and(|patch| patch.keys().all(|name| before.get(name).is_some())) {
        return Err(invalid("expected some of models, tools, files, expires, rpm, tpm, concurrency and budget"));
    }
    merge(&mut fields, &before);
    merge(&mut fields, patch);
    key.grant = grant(settings, &fields)?;
    keys.amend(&key).await?;
    stores.publish_key_change().await;
    Ok(with_warnings(settings, &key))
}

/// Applies a JSON merge patch (RFC 7396).
fn merge(target: &mut Value, patch: &Value) {
    let Value::Object(changes) = patch else { return *target = patch.clone() };
    let mut fields = target.as_object().cloned().unwrap_or_default();
    for (name, change) in changes {
        merge(fields.entry(name).or_insert(Value::Null), change);
    }
    fields.retain(|_, value| !value.is_null());
    *target = fields.into();
}

fn grant(settings: &Settings, fields: &Value) -> Result<Grant, AdminError> {
    let grant = Grant::from_json(fields).map_err(|error| {
        invalid(&error.0.iter().map(|problem| problem.message.as_str()).collect::<Vec<_>>().join("; "))
    })?;
    if grant.budget.is_some() && !settings.ledger.enabled {
        return Err(invalid("a budget's spending is kept in the ledger; switch the ledger on"));
    }
    Ok(grant)
}

fn invalid(message: &str) -> AdminError {
    AdminError::Invalid(message.to_owned())
}

fn is_expired(grant: &Grant) -> bool {
    grant.expires.is_some_and(|expiry| expiry <= Timestamp::now())
}

fn with_warnings(settings: &Settings, issued: &IssuedKey) -> Value {
    let mut key = describe(&issued.name, issued.owner(), &issued.grant, Some(issued));
    key["warnings"] = issued.grant.likely_typos(settings).into();
    key
}

pub async fn revoke(stores: &Stores, name: &str, forget: bool) -> Result<(), AdminError> {
    let keys = KeyStore(stores.database()?);
    if forget { keys.forget(name).await } else { keys.revoke(name).await }?;
    stores.publish_key_change().await;
    Ok(())
}

fn describe(name: &str, owner: &str, grant: &Grant, issued: Option<&IssuedKey>) -> Value {
    let status = match issued.and_then(|key| key.revoked) {
        Some(_) => "revoked",
        None if is_expired(grant) => "expired",
        None => "active",
    };
    let mut key = json!({
        "name": name,
        "owner": owner,
        "source": if issued.is_some() { "issued" } else { "config" },
        "status": status,
        "hint": issued.map(|key| &key.hint),
        "created": issued.map(|key| key.created),
    });
    if let (Value::Object(key), Value::Object(grant)) = (&mut key, json!(grant)) {
        key.extend(grant);
    }
    key
}
