//! The background responses that this process is working on.

use std::sync::Arc;

use dashmap::DashMap;
use http::StatusCode;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use waypost_providers::ApiError;

const MAX_JOBS: u32 = 1024;
const MAX_JOBS_AN_OWNER: usize = 256;

pub(crate) struct BackgroundJobs {
    /// The owner and the events so far, by the response's id.
    running: DashMap<String, (String, watch::Receiver<Vec<u8>>)>,
    permits: Arc<Semaphore>,
}

/// Dropping it ends the job's stream of events, and frees its place.
pub(crate) struct Job {
    jobs: Arc<BackgroundJobs>,
    id: String,
    pub(crate) events: watch::Sender<Vec<u8>>,
    _permit: OwnedSemaphorePermit,
}

impl Default for BackgroundJobs {
    fn default() -> Self {
        Self { running: DashMap::new(), permits: Arc::new(Semaphore::new(MAX_JOBS as usize)) }
    }
}

impl BackgroundJobs {
    pub(crate) fn start(self: &Arc<Self>, owner: &str, id: &str) -> Result<Job, ApiError> {
        let has_room = self.running.iter().filter(|job| job.value().0 == owner).count() < MAX_JOBS_AN_OWNER;
        let permit = self.permits.clone().try_acquire_owned().ok().filter(|_| has_room).ok_or_else(|| {
            let message = format!(
                "A key may have {MAX_JOBS_AN_OWNER} background responses running, and a server {MAX_JOBS}. Wait for \
                 one to end, or cancel one."
            );
            ApiError::new(StatusCode::TOO_MANY_REQUESTS, "rate_limit_exceeded", message)
        })?;
        let (events, follower) = watch::channel(Vec::new());
        self.running.insert(id.to_owned(), (owner.to_owned(), follower));
        Ok(Job { jobs: self.clone(), id: id.to_owned(), events, _permit: permit })
    }

    pub(crate) fn events(&self, owner: &str, id: &str) -> Option<watch::Receiver<Vec<u8>>> {
        self.running.get(id).filter(|job| job.0 == owner).map(|job| job.1.clone())
    }

    pub(crate) async fn all_ended(&self) {
        self.permits.acquire_many(MAX_JOBS).await.ok();
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.jobs.running.remove(&self.id);
    }
}
