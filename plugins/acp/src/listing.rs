//! The list of saved sessions. It is stored apart from the transcripts, so that listing does not read them all.

use std::{cmp::Reverse, path::PathBuf, time::Duration};

use agent_client_protocol::v1::schema::{ListSessionsRequest, ListSessionsResponse, SessionInfo};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use waypost_registry::{Host, store::unix_millis};
use waypost_support::documents;

use crate::transcript::{KEEP_MILLIS, Transcript};
use crate::{editor::Editor, error::Error};

const COLLECTION: &str = "acp_session_list";
const PAGE: usize = 100;
const MAX_TITLE_CHARS: usize = 80;

#[derive(Deserialize, Serialize)]
struct Entry {
    cwd: PathBuf,
    title: String,
    updated_unix_millis: i64,
}

/// A session is listed once it has a prompt.
pub(crate) async fn record(host: &dyn Host, editor: &Editor, transcript: &Transcript) -> Result<(), Error> {
    let Some((database, prompt)) = host.database().zip(transcript.messages.first()) else { return Ok(()) };
    let text = prompt["content"].as_array().into_iter().flatten().find_map(|part| part["text"].as_str());
    let title = text.unwrap_or_default().trim().lines().next().unwrap_or_default().chars().take(MAX_TITLE_CHARS);
    let entry = Entry { cwd: editor.cwd.clone(), title: title.collect(), updated_unix_millis: unix_millis() };
    let document = documents::expiring(&editor.session.0, entry, Duration::from_millis(KEEP_MILLIS as u64));
    Ok(database.put(COLLECTION, &document).await?)
}

/// The latest come first. A cursor is the number of sessions to skip.
pub(crate) async fn list(host: &dyn Host, request: ListSessionsRequest) -> Result<ListSessionsResponse, Error> {
    let skipped = request.cursor.map_or(Ok(0), |cursor| cursor.parse::<usize>()).map_err(|_| Error::Cursor)?;
    let Some(database) = host.database() else { return Ok(ListSessionsResponse::new(Vec::new())) };
    let all = database.documents(COLLECTION).await?.into_iter();
    let all = all.filter_map(|document| Some((documents::read::<Entry>(&document).ok()?, document.name)));
    let mut found: Vec<_> = all.filter(|(it, _)| request.cwd.as_ref().is_none_or(|cwd| *cwd == it.cwd)).collect();
    found.sort_by_key(|(entry, _)| Reverse(entry.updated_unix_millis));
    let next = (found.len().saturating_sub(skipped) > PAGE).then(|| (skipped + PAGE).to_string());
    let page = found.into_iter().skip(skipped).take(PAGE).map(|(entry, id)| {
        let updated = Timestamp::from_millisecond(entry.updated_unix_millis).ok().map(|time| time.to_string());
        SessionInfo::new(id, entry.cwd).title(entry.title).updated_at(updated)
    });
    Ok(ListSessionsResponse::new(page.collect()).next_cursor(next))
}
