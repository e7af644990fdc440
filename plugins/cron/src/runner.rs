//! A run's lifecycle: take the lease, claim the due time, run, record the result, and release the lease.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::{task::JoinHandle, time::timeout};
use waypost_support::Lease;

use crate::jobs::{Jobs, mark_name};
use crate::store::{self, MARKS, Run, Status, permanent, runs_of};
use crate::{cycle, error::Error, job::Job, turn};

const MAX_CONCURRENT_RUNS: u32 = 16;
const STOP_TIMEOUT: Duration = Duration::from_secs(5);

type Started = Result<JoinHandle<Run>, Error>;

/// The plugin owns this, so runs in progress survive a reload.
#[derive(Clone)]
pub(crate) struct Runner {
    permits: Arc<Semaphore>,
    is_stopping: watch::Sender<bool>,
}

impl Default for Runner {
    fn default() -> Self {
        Self { permits: Arc::new(Semaphore::new(MAX_CONCURRENT_RUNS as usize)), is_stopping: watch::Sender::new(false) }
    }
}

impl Runner {
    /// `due` is `None` for a manual run, which does not advance the schedule.
    pub(crate) async fn start(&self, jobs: &Jobs, job: Job, due: Option<Timestamp>) -> Started {
        let permit = self.permits.clone().try_acquire_owned().map_err(|_| Error::Full)?;
        // Spawned, so that cancelling the caller midway can't leave a run that is claimed but never started.
        tokio::spawn(self.clone().begin(jobs.clone(), job, due, permit)).await.map_err(|_| Error::Stopping)?
    }

    async fn begin(self, jobs: Jobs, job: Job, due: Option<Timestamp>, permit: OwnedSemaphorePermit) -> Started {
        let lease = Lease::take(&jobs.store, store::LEASES, &job.name)
            .await?
            .ok_or_else(|| Error::Running(job.name.clone()))?;
        let started = Timestamp::now();
        let mut run = Run { id: lease.id.clone(), due: due.unwrap_or(started), started, ..Run::default() };
        if let Err(error) = claim(&jobs, &job, &run, due.is_some()).await {
            lease.release().await;
            return Err(error);
        }
        let mut is_stopping = self.is_stopping.subscribe();
        Ok(tokio::spawn(async move {
            let interruption = tokio::select! {
                () = turn::perform(&jobs, &job, &mut run) => None,
                () = lease.keep() => Some("its lease could not be renewed"),
                _ = is_stopping.wait_for(|is_stopping| *is_stopping) => Some("Waypost was stopped"),
            };
            if let Some(why) = interruption {
                (run.status, run.error) = (Status::Interrupted, Some(why.to_owned()));
            }
            run.ended = Some(Timestamp::now());
            cycle::fire_end_hook(&jobs, &job, &run);
            if let Err(error) = record(&jobs, &job, &run).await {
                tracing::warn!(job = job.name, "a run could not be recorded: {error}");
            }
            lease.release().await;
            drop(permit);
            run
        }))
    }

    /// Interrupts the runs in progress, and waits for them to record that.
    pub(crate) async fn stop(&self) {
        self.is_stopping.send_replace(true);
        timeout(STOP_TIMEOUT, self.idle()).await.ok();
    }

    /// Waits for the runs in progress. None can start meanwhile.
    pub(crate) async fn idle(&self) {
        drop(self.permits.acquire_many(MAX_CONCURRENT_RUNS).await);
    }
}

/// Creates the run's record. Its name is the due time, so only one replica can claim each scheduled run.
async fn claim(jobs: &Jobs, job: &Job, run: &Run, is_scheduled: bool) -> Result<(), Error> {
    let (store, mark, taken) = (&jobs.store, mark_name(job), || Error::Running(job.name.clone()));
    let next_due = |mark| job.schedule.next(mark);
    if is_scheduled && store::get(store, MARKS, &mark).await?.and_then(next_due) != Some(run.due) {
        return Err(taken());
    }
    let is_first = store.create(&runs_of(&job.name), &permanent(&run.name(), run)).await?;
    if is_scheduled {
        store.put(MARKS, &permanent(&mark, job.schedule.mark(run.due, run.started))).await?;
    }
    if is_first { Ok(()) } else { Err(taken()) }
}

async fn record(jobs: &Jobs, job: &Job, run: &Run) -> Result<(), Error> {
    match &run.error {
        // The cause may be a provider's error, which may quote the prompt.
        Some(_) => tracing::warn!(job = job.name, "a scheduled job failed; `waypost cron runs` says why"),
        None => tracing::info!(job = job.name, "a scheduled job ran"),
    }
    let runs = runs_of(&job.name);
    jobs.store.put(&runs, &permanent(&run.name(), run)).await?;
    Ok(store::trim(&jobs.store, &runs, jobs.settings.runs_kept).await?)
}
