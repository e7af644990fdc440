//! Lists and manages jobs, both those in the config and those added at run time.

use std::path::{Component, Path};
use std::{cmp::Reverse, sync::Arc};

use jiff::Timestamp;
use serde_json::{Value, json};
use waypost_registry::{Host, store::Document};
use waypost_support::Lease;

use crate::job::{Job, Settings, Spec};
use crate::store::{self, JOBS, JOURNALS, LEASES, MARKS, PAUSES, Run, Status, Store, permanent, read, runs_of};
use crate::{error::Error, schedule};

const MAX_ADDED: usize = 1000;

#[derive(Clone)]
pub(crate) struct Jobs {
    pub(crate) settings: Arc<Settings>,
    pub(crate) host: Arc<dyn Host>,
    pub(crate) store: Store,
}

/// The name of a job's mark (see [`MARKS`]). It includes the schedule, so that a changed schedule starts afresh, and
/// replicas whose configs briefly differ don't overwrite each other's marks.
pub(crate) fn mark_name(job: &Job) -> String {
    format!("{} {} {}", job.name, job.spec.timezone.as_deref().unwrap_or_default(), job.spec.schedule)
}

/// Restricts an added job's identity path, so that the admin key can't be used to read files such as the home's `.env`.
fn is_markdown_below(path: &Path) -> bool {
    let stays_below = path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
    stays_below && !path.starts_with("~") && path.extension().is_some_and(|extension| extension == "md")
}

impl Jobs {
    pub(crate) fn new(settings: Arc<Settings>, host: Arc<dyn Host>) -> Result<Self, Error> {
        Ok(Self { store: host.database().ok_or(Error::NoDatabase)?, settings, host })
    }

    /// An unreadable stored job fails only its own entry. A job in the config hides a stored one with the same name.
    pub(crate) async fn all(&self) -> Result<Vec<(String, Result<Job, Error>)>, Error> {
        let job = |it: &Document| Job::new(&it.name, read(it)?, &self.settings.zone).map_err(Error::Invalid);
        let added = self.store.documents(JOBS).await?;
        let added = added.iter().filter(|it| !self.settings.has(&it.name)).map(|it| (it.name.clone(), job(it)));
        Ok(self.settings.jobs.iter().map(|job| (job.name.clone(), Ok(job.clone()))).chain(added).collect())
    }

    pub(crate) async fn get(&self, name: &str) -> Result<Job, Error> {
        let found = self.all().await?.into_iter().find(|(other, _)| other == name);
        found.ok_or_else(|| Error::Unknown(name.to_owned()))?.1
    }

    pub(crate) async fn list(&self) -> Result<Vec<Value>, Error> {
        let mut list = Vec::new();
        for (name, job) in self.all().await? {
            list.push(match job {
                Ok(job) => self.describe(&job).await?,
                Err(error) => json!({"name": name, "state": "unreadable", "error": error.to_string()}),
            });
        }
        Ok(list)
    }

    async fn describe(&self, job: &Job) -> Result<Value, Error> {
        let mark = store::get(&self.store, MARKS, &mark_name(job)).await?.unwrap_or_else(Timestamp::now);
        let is_paused = self.store.document(PAUSES, &job.name).await?.is_some();
        let next = job.schedule.next(mark).filter(|_| !is_paused);
        let last = self.runs_of(job).await?.first().map(|run| json!({"started": run.started, "status": run.status}));
        let mut described = json!(job.spec);
        described["name"] = job.name.as_str().into();
        described["in_config"] = self.settings.has(&job.name).into();
        described["state"] = if is_paused { "paused" } else { next.map_or("done", |_| "active") }.into();
        (described["next_run"], described["last_run"]) = (json!(next), json!(last));
        Ok(described)
    }

    /// `fields` has the same keys as a job in the config, plus `name`.
    pub(crate) async fn add(&self, mut fields: Value) -> Result<Value, Error> {
        let name = fields.as_object_mut().and_then(|fields| fields.shift_remove("name")).unwrap_or_default();
        let mut spec: Spec = serde_json::from_value(fields).map_err(|error| Error::Invalid(error.to_string()))?;
        let now = Timestamp::now();
        if let Some(time) = schedule::duration(&spec.schedule).and_then(|delay| now.checked_add(delay).ok()) {
            spec.schedule = format!("{time:.0}");
        }
        let job = Job::new(name.as_str().unwrap_or_default(), spec, &self.settings.zone).map_err(Error::Invalid)?;
        if let Some(why) = self.settings.missing_dependency(&job, &self.host.registries()) {
            return Err(Error::Invalid(why));
        }
        // Check only an explicit provider or task, since the main model may exist only in the server's environment.
        if job.spec.provider.is_some() || job.spec.task.is_some() {
            let resolved = self.host.resolve(job.spec.provider.as_deref(), job.spec.model().as_deref()).await;
            resolved.map_err(|error| Error::Invalid(error.message))?;
        }
        if job.spec.identity.as_deref().is_some_and(|file| !is_markdown_below(file.as_ref())) {
            let cure = "a .md file below the config's folder, such as agents/scout.md";
            return Err(Error::Invalid(format!("an added job's `identity` must be the relative path of {cure}")));
        }
        if job.schedule.next(now).is_none() {
            return Err(Error::Invalid("the schedule names no time in the future; check its date and zone".into()));
        }
        if self.store.documents(JOBS).await?.len() >= MAX_ADDED {
            return Err(Error::Invalid(format!("there are {MAX_ADDED} added jobs; remove some first")));
        }
        if self.settings.has(&job.name) || !self.store.create(JOBS, &permanent(&job.name, &job.spec)).await? {
            return Err(Error::Taken(job.name));
        }
        self.store.put(MARKS, &permanent(&mark_name(&job), now)).await?;
        self.describe(&job).await
    }

    pub(crate) async fn pause(&self, name: &str) -> Result<(), Error> {
        self.get(name).await?;
        Ok(self.store.put(PAUSES, &permanent(name, Timestamp::now())).await?)
    }

    /// Runs that came due during the pause are skipped.
    pub(crate) async fn resume(&self, name: &str) -> Result<(), Error> {
        let job = self.get(name).await?;
        if self.store.document(PAUSES, name).await?.is_some() {
            self.store.put(MARKS, &permanent(&mark_name(&job), Timestamp::now())).await?;
            self.store.delete(PAUSES, name).await?;
        }
        Ok(())
    }

    pub(crate) async fn remove(&self, name: &str) -> Result<(), Error> {
        if self.settings.has(name) {
            return Err(Error::InConfig(name.to_owned()));
        }
        self.store.document(JOBS, name).await?.ok_or_else(|| Error::Unknown(name.to_owned()))?;
        // An unreadable job can still be removed.
        let mark = self.get(name).await.map(|job| mark_name(&job)).unwrap_or_default();
        // Take the lease, or a run in progress would write its record after everything else was deleted.
        let lease = Lease::take(&self.store, LEASES, name).await?.ok_or_else(|| Error::Running(name.to_owned()))?;
        for (collection, name) in [(JOBS, name), (PAUSES, name), (JOURNALS, name), (MARKS, &mark)] {
            self.store.delete(collection, name).await?;
        }
        store::trim(&self.store, &runs_of(name), 0).await?;
        lease.release().await;
        Ok(())
    }

    /// Newest first.
    pub(crate) async fn runs_of(&self, job: &Job) -> Result<Vec<Run>, Error> {
        // Read the lease before and after, so that a run that starts or ends meanwhile is not reported as dead.
        let holder = || store::get::<String>(&self.store, LEASES, &job.name);
        let before = holder().await?;
        let documents = self.store.documents(&runs_of(&job.name)).await?;
        let holders = [before, holder().await?];
        let mut runs = documents.iter().rev().map(read).collect::<Result<Vec<Run>, _>>()?;
        // Records are ordered by due time, but a late run may have started after a manual one.
        runs.sort_by_key(|run| Reverse(run.started));
        for run in &mut runs {
            if run.status == Status::Running && !holders.iter().flatten().any(|id| *id == run.id) {
                (run.status, run.error) = (Status::Interrupted, Some("its process died".to_owned()));
            }
        }
        Ok(runs)
    }
}
