//! Video jobs. The client gets an id of ours, and the database knows whose job it is and where it runs.

use std::sync::Arc;

use axum::{Extension, extract::Request, response::Response};
use http::{HeaderMap, StatusCode, Uri};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use waypost_auth::Credential;
use waypost_providers::{
    Api, ApiError, Inbound,
    media::{self, Media, Upload},
};
use waypost_registry::store::{Database, Document, StoreError, unix_millis};
use waypost_routing::{Plan, RouteQuery, Target};

use crate::{
    accounting::record::Record,
    endpoints::{
        extract::PathName,
        media::{Made, failed, unreadable},
    },
    pipeline::{Turn, authenticate::RequestContext, options::RequestOptions},
};

const COLLECTION: &str = "video_jobs";
const FORMAT: u32 = 1;
const KEEP_DAYS: i64 = 30;

#[derive(Deserialize, Serialize)]
struct Job {
    format: u32,
    /// The caller's owner.
    caller: String,
    /// What the request named. An endpoint that only a route describes can be found no other way.
    asked: Option<String>,
    task: Option<Arc<str>>,
    provider: Arc<str>,
    model: Arc<str>,
    base_url: String,
    credential_id: Option<u64>,
    credential: Option<Arc<str>>,
    /// The provider's own.
    id: String,
}

pub(super) async fn create(Extension(admitted): Extension<RequestContext>, request: Request) -> Response {
    let mut record = Record::new(Api::Media(Media::Video), admitted.clone());
    let read = crate::endpoints::media::read(Media::Video, &admitted, request).await;
    let ((inbound, options), database) = match read.and_then(|read| Ok((read, database(&admitted)?))) {
        Ok(ready) => ready,
        Err(error) => return failed(&record.refused(error)),
    };
    let asked = inbound.model().map(str::to_owned);
    match Made::by(&admitted, Turn::run(record, inbound, options)).await {
        Ok(made) => keep(made, asked, database).await.unwrap_or_else(|error| failed(&error)),
        Err(response) => response,
    }
}

async fn keep(mut made: Made, asked: Option<String>, database: &dyn Database) -> Result<Response, ApiError> {
    let name = format!("video_{:032x}", fastrand::u128(..));
    let id = rename(&mut made, &name)?.as_str().map(str::to_owned).ok_or_else(unreadable)?;
    let attempt = made.record.last_asked().ok_or_else(unreadable)?;
    let job = Job {
        format: FORMAT,
        caller: made.record.admitted.caller.owner().to_owned(),
        asked,
        task: made.record.task.clone(),
        provider: attempt.target.provider.id.clone(),
        model: attempt.target.model.clone(),
        base_url: attempt.target.base_url().to_owned(),
        credential_id: attempt.credential_id,
        credential: attempt.credential.clone(),
        id,
    };
    let body = serde_json::to_string(&job).map_err(|_| unreadable())?;
    let document = Document { name, body, expires_unix_millis: Some(unix_millis() + KEEP_DAYS * 86_400_000) };
    database.put(COLLECTION, &document).await.map_err(|error| {
        let what = format!("{} has begun the job {}, but it could not be noted", job.provider, job.id);
        store_failed(&what, &error)
    })?;
    Ok(made.send())
}

pub(super) async fn status(
    Extension(admitted): Extension<RequestContext>,
    PathName(id): PathName,
    headers: HeaderMap,
) -> Response {
    follow(Media::VideoStatus, &admitted, id, None, &headers).await
}

pub(super) async fn content(
    Extension(admitted): Extension<RequestContext>,
    PathName(id): PathName,
    uri: Uri,
    headers: HeaderMap,
) -> Response {
    let mut query = url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
    let variant = query.find(|(name, _)| name == "variant").map(|(_, variant)| variant.into_owned());
    follow(Media::VideoContent, &admitted, id, variant, &headers).await
}

async fn follow(
    media: Media,
    admitted: &RequestContext,
    name: String,
    variant: Option<String>,
    headers: &HeaderMap,
) -> Response {
    let mut record = Record::new(Api::Media(media), admitted.clone());
    let found = async { Ok((find(media, admitted, &name, variant).await?, RequestOptions::read(headers)?)) };
    let ((inbound, plan, pin), options) = match found.await {
        Ok(found) => found,
        Err(error) => return failed(&record.refused(error)),
    };
    match Made::by(admitted, Turn::follow_up(record, inbound, options, plan, pin)).await {
        Ok(made) if media == Media::VideoContent => made.send(),
        Ok(mut made) => rename(&mut made, &name).map_or_else(|error| failed(&error), |_| made.send()),
        Err(response) => response,
    }
}

/// The request to make, the one target to make it of, and the id of the credential to show.
async fn find(
    media: Media,
    admitted: &RequestContext,
    name: &str,
    variant: Option<String>,
) -> Result<(Inbound, Plan, u64), ApiError> {
    if variant.as_deref().is_some_and(|variant| !media::is_path_segment(variant)) {
        let message = "`variant` must be one word, such as video or thumbnail.";
        return Err(ApiError::new(StatusCode::BAD_REQUEST, "invalid_value", message));
    }
    let job = Job::load(admitted, name).await?;
    let gone = || {
        let message = format!("The config no longer has the endpoint or key of {} that made this video.", job.provider);
        ApiError::new(StatusCode::GONE, "provider_gone", message)
    };
    let plan = job.plan(admitted).await.ok_or_else(gone)?;
    let credential = plan.targets.first().and_then(|target| job.credential_at(target)).ok_or_else(gone)?;
    let (pin, credential) = (credential.id(), credential.label.clone());
    let upload = Upload::FollowUp(media::Job { id: job.id, credential, variant });
    Ok((crate::endpoints::media::inbound(media, admitted, upload)?, plan, pin))
}

impl Job {
    async fn load(admitted: &RequestContext, name: &str) -> Result<Self, ApiError> {
        let missing = || {
            let message = format!("This caller has no such video. Jobs are known for {KEEP_DAYS} days.");
            ApiError::new(StatusCode::NOT_FOUND, "not_found", message)
        };
        let name = Some(name).filter(|name| media::is_path_segment(name)).ok_or_else(missing)?;
        let document = database(admitted)?.document(COLLECTION, name).await;
        let document = document.map_err(|error| store_failed("The job could not be looked up", &error))?;
        let job = document.and_then(|document| serde_json::from_str::<Self>(&document.body).ok());
        job.filter(|job| job.format == FORMAT && job.caller == admitted.caller.owner()).ok_or_else(missing)
    }

    async fn plan(&self, admitted: &RequestContext) -> Option<Plan> {
        let media = RouteQuery { media: true, ..RouteQuery::default() };
        let as_asked = RouteQuery { model: self.asked.as_deref(), task: self.task.as_deref(), ..media };
        for query in [as_asked, RouteQuery { provider: Some(&self.provider), model: Some(&self.model), ..media }] {
            let Ok(plan) = admitted.runtime.snapshot.plan(&query).await else { continue };
            let is_there = |target: &&Target| {
                (&target.provider.id, &target.model, target.base_url()) == (&self.provider, &self.model, &self.base_url)
            };
            // Two entries may differ only in their keys.
            let has_key = |target: &&Target| self.credential_at(target).map(Credential::id) == self.credential_id;
            let mut there = plan.targets.iter().filter(is_there);
            if let Some(target) = there.clone().find(has_key).or(there.next()) {
                return Some(Plan { targets: vec![target.clone()], ..plan });
            }
        }
        None
    }

    /// A key that has been replaced is known by its label.
    fn credential_at<'t>(&self, target: &'t Target) -> Option<&'t Credential> {
        let pool = || target.client().into_iter().flat_map(|client| &client.credentials);
        let same = pool().find(|credential| Some(credential.id()) == self.credential_id);
        same.or_else(|| pool().find(|credential| Some(&credential.label) == self.credential.as_ref()))
    }
}

/// Puts our id in a video, and gives the provider's.
fn rename(made: &mut Made, name: &str) -> Result<Value, ApiError> {
    let mut video: serde_json::Map<_, _> = serde_json::from_slice(&made.bytes).map_err(|_| unreadable())?;
    let theirs = video.insert("id".to_owned(), name.into());
    made.bytes = Value::from(video).to_string().into();
    Ok(theirs.unwrap_or_default())
}

fn database(admitted: &RequestContext) -> Result<&dyn Database, ApiError> {
    let message = "Video jobs need a database, and this build has none.";
    let database = admitted.gateway.stores.database.as_deref();
    database.ok_or_else(|| ApiError::new(StatusCode::NOT_IMPLEMENTED, "no_database", message))
}

fn store_failed(what: &str, error: &StoreError) -> ApiError {
    tracing::warn!(%error, "{what}");
    ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "store_unavailable", format!("{what}, since the database failed."))
}
