//! Looks for jobs that are due.

use std::sync::atomic::{AtomicBool, Ordering};
use std::{collections::HashMap, sync::Arc};

use futures_util::{FutureExt, future::BoxFuture};
use jiff::Timestamp;
use waypost_registry::{Host, Service, store::Document};

use crate::job::{Job, Settings};
use crate::jobs::{Jobs, mark_name};
use crate::store::{MARKS, PAUSES, permanent, read};
use crate::{error::Error, runner::Runner};

pub(crate) struct Scheduler {
    settings: Arc<Settings>,
    runner: Runner,
    /// Whether the last tick failed, so that an outage is logged once and not every second.
    is_failing: AtomicBool,
}

impl Service for Scheduler {
    fn tick(&self, host: Arc<dyn Host>) -> BoxFuture<'_, ()> {
        Box::pin(async {
            let Ok(jobs) = Jobs::new(self.settings.clone(), host) else { return };
            let outcome = self.start_all_due(&jobs).await;
            if let (false, Err(error)) = (self.is_failing.swap(outcome.is_err(), Ordering::Relaxed), outcome) {
                tracing::warn!("scheduled jobs are held up: {error}");
            }
        })
    }

    fn drained(&self) -> BoxFuture<'_, ()> {
        self.runner.idle().boxed()
    }
}

impl Scheduler {
    pub(crate) fn new(settings: Arc<Settings>, runner: Runner) -> Self {
        Self { settings, runner, is_failing: AtomicBool::new(false) }
    }

    async fn start_all_due(&self, jobs: &Jobs) -> Result<(), Error> {
        let mut all = jobs.all().await?;
        if all.is_empty() {
            return Ok(());
        }
        let pauses = jobs.store.documents(PAUSES).await?;
        all.retain(|(name, _)| pauses.iter().all(|pause| pause.name != *name));
        // Shuffle, so that the same jobs aren't always the ones left out at the concurrency limit.
        fastrand::shuffle(&mut all);
        let marks = jobs.store.documents(MARKS).await?.into_iter().map(|mark| (mark.name.clone(), mark)).collect();
        let mut outcome = Ok(());
        for (_, job) in all {
            outcome = outcome.and(async { self.start_if_due(jobs, job?, &marks).await }.await);
        }
        outcome
    }

    async fn start_if_due(&self, jobs: &Jobs, job: Job, marks: &HashMap<String, Document>) -> Result<(), Error> {
        let (name, now) = (mark_name(&job), Timestamp::now());
        let Some(mark) = marks.get(&name) else {
            jobs.store.create(MARKS, &permanent(&name, now)).await?;
            return Ok(());
        };
        let Some(due) = job.schedule.next(read(mark)?).filter(|due| *due <= now) else { return Ok(()) };
        match self.runner.start(jobs, job, Some(due)).await {
            Ok(_) | Err(Error::Running(_) | Error::Full) => Ok(()),
            Err(error) => Err(error),
        }
    }
}
