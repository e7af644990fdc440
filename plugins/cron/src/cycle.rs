//! One run of a persistent agent: a job with an identity, a journal and memory. All are plain text, so any model works.

use std::{path::Path, sync::Arc};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::{fs, io::AsyncReadExt};
use waypost_registry::{HookPoint, Memory, Origin};

use crate::store::{self, JOURNALS, Run, permanent};
use crate::{error::Error, job::Job, jobs::Jobs};

const MAX_IDENTITY_BYTES: u64 = 64 << 10;
const ENTRIES_KEPT: usize = 5;
const MAX_ENTRY_BYTES: usize = 4 << 10;
/// How many notes are recalled by relevance to the prompt, and how many more by recency.
const NOTES_RECALLED: usize = 10;

/// A persistent agent's latest results. Only the holder of the job's lease writes it.
#[derive(Default, Deserialize, Serialize)]
struct Journal {
    cycles: u64,
    entries: Vec<Entry>,
}

#[derive(Deserialize, Serialize)]
struct Entry {
    cycle: u64,
    time: Timestamp,
    text: String,
}

pub(crate) struct Cycle<'a> {
    jobs: &'a Jobs,
    job: &'a Job,
    origin: &'a Origin,
    journal: Journal,
}

impl<'a> Cycle<'a> {
    /// Stores the new cycle number first, so that the number of an interrupted cycle is not reused.
    pub(crate) async fn begin(jobs: &'a Jobs, job: &'a Job, origin: &'a Origin, run: &mut Run) -> Result<Self, Error> {
        let mut journal: Journal = store::get(&jobs.store, JOURNALS, &job.name).await?.unwrap_or_default();
        journal.cycles += 1;
        jobs.store.put(JOURNALS, &permanent(&job.name, &journal)).await?;
        run.cycle = Some(journal.cycles);
        jobs.host.notify(HookPoint::OnCycleStart, json!({"job": job.name, "cycle_num": run.cycle}), origin);
        Ok(Self { jobs, job, origin, journal })
    }

    /// Reads the identity file afresh for each cycle, so that an edit needs no restart.
    pub(crate) async fn identity(&self) -> Result<Option<String>, Error> {
        match &self.job.spec.identity {
            Some(file) => read_identity(&self.jobs.settings.locate(file)).await.map(Some),
            None => Ok(None),
        }
    }

    /// The job's prompt, after its memory and journal. A model wrote those, so they stay out of the system message.
    pub(crate) async fn prompt(&self) -> Result<String, Error> {
        let (prompt, now) = (&self.job.spec.prompt, Timestamp::now());
        let mut parts =
            vec![format!("This is your cycle {}, at {now:.0}. Your answer goes in your journal.", self.journal.cycles)];
        if let Some(memory) = self.memory()? {
            let mut notes = memory.recall(prompt, NOTES_RECALLED, self.origin).await?;
            let mut latest = memory.recall("", NOTES_RECALLED, self.origin).await?;
            latest.retain(|note| notes.iter().all(|other| other.id != note.id));
            notes.extend(latest);
            parts.extend(block("memory", notes.iter().map(|note| format!("- {}", note.text))));
        }
        let entry = |Entry { cycle, time, text }: &Entry| format!("Cycle {cycle}, {time:.0}: {text}");
        parts.extend(block("journal", self.journal.entries.iter().map(entry)));
        parts.push(prompt.clone());
        Ok(parts.join("\n\n"))
    }

    pub(crate) async fn write_journal(&mut self, text: &str) -> Result<(), Error> {
        let Journal { cycles, entries } = &mut self.journal;
        let text = text[..text.floor_char_boundary(MAX_ENTRY_BYTES)].to_owned();
        entries.push(Entry { cycle: *cycles, time: Timestamp::now(), text });
        entries.drain(..entries.len().saturating_sub(ENTRIES_KEPT));
        Ok(self.jobs.store.put(JOURNALS, &permanent(&self.job.name, &self.journal)).await?)
    }

    pub(crate) async fn remember(&self, text: &str) -> Result<(), Error> {
        if let Some(memory) = self.memory()? {
            memory.remember(text, self.origin).await?;
        }
        Ok(())
    }

    fn memory(&self) -> Result<Option<Arc<dyn Memory>>, Error> {
        let chosen = self.job.spec.memory.then(|| self.jobs.settings.memory.choose(&self.jobs.host.registries()));
        Ok(chosen.transpose()?)
    }
}

/// Fires the `on_cycle_end` hook if the run began a cycle, whatever its outcome.
pub(crate) fn fire_end_hook(jobs: &Jobs, job: &Job, run: &Run) {
    if let Some(number) = run.cycle {
        let arguments = json!({"job": job.name, "cycle_num": number, "result": run});
        jobs.host.notify(HookPoint::OnCycleEnd, arguments, &job.origin(&run.id));
    }
}

fn block(tag: &str, lines: impl Iterator<Item = String>) -> Option<String> {
    let text = lines.reduce(|all, line| format!("{all}\n{line}"))?;
    Some(format!("<{tag}>\n{text}\n</{tag}>"))
}

async fn read_identity(path: &Path) -> Result<String, Error> {
    let unusable = |why: &str| Error::Invalid(format!("the identity {} {why}", path.display()));
    // Check first, because opening a FIFO would block forever.
    if !fs::metadata(path).await.is_ok_and(|found| found.is_file()) {
        return Err(unusable("is not a file; write it, or correct `identity`"));
    }
    let mut text = String::new();
    let read = async { fs::File::open(path).await?.take(MAX_IDENTITY_BYTES + 1).read_to_string(&mut text).await };
    match read.await {
        Ok(length) if length as u64 <= MAX_IDENTITY_BYTES => {}
        Ok(_) => return Err(unusable("is over 64 KiB; shorten it")),
        Err(error) => return Err(unusable(&format!("must be UTF-8 text that Waypost may read: {error}"))),
    }
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").trim().to_owned())
}
