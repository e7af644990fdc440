//! Finds stored responses, and puts their histories together.

use std::collections::HashMap;

use serde::de::DeserializeOwned;
use waypost_providers::Item;

use super::{Alias, FORMAT, Responses, ResponsesError, Turn, deleted_document, id_document, id_of, turn_document};

/// Each turn of a history, and each response that a request refers to, costs a read.
pub(super) const MAX_TURNS: usize = 10_000;

impl Responses {
    pub(crate) async fn find(&self, id: &str) -> Result<Option<Turn>, ResponsesError> {
        Ok(self.turn_by_alias(&id_document(id)).await?.filter(|turn| turn.fields().id == id))
    }

    pub(crate) async fn was_deleted(&self, id: &str) -> Result<bool, ResponsesError> {
        Ok(self.database.document(&self.collection, &deleted_document(id)).await?.is_some())
    }

    /// The output items with these ids, as far as they are stored. It stops at one that is not.
    pub(crate) async fn items(
        &self,
        ids: &[String],
        max_bytes: usize,
    ) -> Result<HashMap<String, Item>, ResponsesError> {
        let (mut found, mut reads, mut bytes) = (HashMap::new(), 0, 0);
        for id in ids {
            if found.contains_key(id) {
                continue;
            }
            let Some(turn) = self.turn_by_alias(&id_document(id)).await? else { break };
            let output = turn.fields().output.unwrap_or_default();
            (reads, bytes) = (reads + 1, bytes + size(&output));
            check_limits(reads, bytes, max_bytes)?;
            found.extend(output.into_iter().filter_map(|item| Some((id_of(&item)?, item))));
        }
        Ok(found)
    }

    /// The whole input of a turn. `None` if an earlier turn is gone.
    pub(crate) async fn input(&self, turn: &Turn, max_bytes: usize) -> Result<Option<Vec<Item>>, ResponsesError> {
        let (mut parts, mut bytes, mut next) = (vec![turn.input.clone()], size(&turn.input), turn.base.clone());
        while let Some(base) = next {
            let Some(mut earlier) = self.turn(&base.turn).await? else { return Ok(None) };
            if base.with_output {
                earlier.input.extend(earlier.fields().output.unwrap_or_default());
            }
            bytes += size(&earlier.input);
            check_limits(parts.len(), bytes, max_bytes)?;
            parts.push(earlier.input);
            next = earlier.base;
        }
        Ok(Some(parts.into_iter().rev().flatten().collect()))
    }

    /// Everything that a request which continues from this turn builds on. `None` if Waypost lacks some of it.
    pub(crate) async fn history(&self, turn: &Turn, max_bytes: usize) -> Result<Option<Vec<Item>>, ResponsesError> {
        let input = if turn.is_partial { None } else { self.input(turn, max_bytes).await? };
        Ok(input.map(|input| input.into_iter().chain(turn.fields().output.unwrap_or_default()).collect()))
    }

    /// Also finds a deleted turn that later ones still build on.
    pub(super) async fn turn(&self, name: &str) -> Result<Option<Turn>, ResponsesError> {
        let Some((turn, expires)) = self.read::<Turn>(&turn_document(name)).await? else { return Ok(None) };
        let turn = Turn { name: name.to_owned(), expires, ..turn };
        if turn.format == FORMAT { Ok(Some(turn)) } else { Err(ResponsesError::Format) }
    }

    pub(super) async fn turn_by_alias(&self, document: &str) -> Result<Option<Turn>, ResponsesError> {
        let Some((alias, _)) = self.read::<Alias>(document).await? else { return Ok(None) };
        Ok(self.turn(&alias.turn).await?.filter(|turn| !turn.is_deleted))
    }

    async fn read<T: DeserializeOwned>(&self, name: &str) -> Result<Option<(T, i64)>, ResponsesError> {
        let Some(document) = self.database.document(&self.collection, name).await? else { return Ok(None) };
        let value = serde_json::from_str(&document.body).map_err(|_| ResponsesError::Format)?;
        Ok(Some((value, document.expires_unix_millis.unwrap_or_default())))
    }
}

fn size(items: &[Item]) -> usize {
    items.iter().map(|item| item.get().len()).sum()
}

fn check_limits(turns: usize, bytes: usize, max_bytes: usize) -> Result<(), ResponsesError> {
    match (turns > MAX_TURNS, bytes > max_bytes) {
        (true, _) => Err(ResponsesError::TooLarge(format!("{MAX_TURNS} stored turns"))),
        (_, true) => Err(ResponsesError::TooLarge(format!("{max_bytes} bytes that server.max_body_bytes sets"))),
        _ => Ok(()),
    }
}
