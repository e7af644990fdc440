//! Teams that are created at run time.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};
use waypost_config::TeamSettings;
use waypost_registry::Team;
use waypost_registry::store::{Database, Document, StoreError};

use crate::keys::issued::KeyStore;

const TEAMS: &str = "teams";
const FORMAT_VERSION: u32 = 1;

pub(crate) type Teams = BTreeMap<String, Arc<Team>>;

pub(crate) fn by_name(teams: impl IntoIterator<Item = (String, TeamSettings)>) -> Teams {
    teams.into_iter().map(|(name, settings)| (name.clone(), Arc::new(Team { name: name.into(), settings }))).collect()
}

#[derive(Deserialize, Serialize)]
struct Stored {
    version: u32,
    team: TeamSettings,
}

pub struct TeamStore<'a>(pub &'a dyn Database);

impl TeamStore<'_> {
    pub async fn list(&self) -> Result<Vec<(String, TeamSettings)>, StoreError> {
        let read = |Document { name, body, .. }| match serde_json::from_str(&body) {
            Ok(Stored { version: FORMAT_VERSION, team }) => Ok((name, team)),
            _ => Err(StoreError(format!("the team `{name}` is in a format that needs a newer Waypost"))),
        };
        self.0.documents(TEAMS).await?.into_iter().map(read).collect()
    }

    /// Returns `false` if the name is taken.
    pub async fn create(&self, name: &str, team: &TeamSettings) -> Result<bool, StoreError> {
        let is_new = self.0.create(TEAMS, &document(name, team)?).await?;
        KeyStore(self.0).mark_changed().await.map(|()| is_new)
    }

    pub async fn replace(&self, name: &str, team: &TeamSettings) -> Result<(), StoreError> {
        self.0.put(TEAMS, &document(name, team)?).await?;
        KeyStore(self.0).mark_changed().await
    }

    pub async fn delete(&self, name: &str) -> Result<(), StoreError> {
        self.0.delete(TEAMS, name).await?;
        KeyStore(self.0).mark_changed().await
    }
}

fn document(name: &str, team: &TeamSettings) -> Result<Document, StoreError> {
    let body = serde_json::to_string(&Stored { version: FORMAT_VERSION, team: team.clone() });
    Ok(Document {
        name: name.to_owned(),
        body: body.map_err(|error| StoreError(error.to_string()))?,
        expires_unix_millis: None,
    })
}
