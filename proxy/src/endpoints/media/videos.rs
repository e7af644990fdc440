//! Video jobs. The client gets a Waypost id, which the database maps to the job's owner, target and credential.

use std::sync::Arc;

use axum::{extract::Request, response::Response};
use futures_util::FutureExt;
use http::{HeaderMap, StatusCode, Uri};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use waypost_auth::Credential;
use waypost_providers::media::{self, Media, Upload};
use waypost_providers::{Api, ApiError, Inbound};
use waypost_registry::store::{Database, Document, StoreError, unix_millis};
use waypost_routing::{Plan, RouteQuery, Target};

use crate::endpoints::{extract::PathName, respond};
use crate::pipeline::{self, call::ModelCall, context::RequestContext, error::CallError, reply::Reply};

const COLLECTION: &str = "video_jobs";
const FORMAT: u32 = 1;
const KEEP_DAYS: i64 = 30;

#[derive(Deserialize, Serialize)]
struct Job {
    format: u32,
    /// The owner id of the caller that created the job.
    caller: String,
    /// The model name in the request. An endpoint that is defined only inside a route can be found no other way.
    asked: Option<String>,
    task: Option<Arc<str>>,
    provider: Arc<str>,
    model: Arc<str>,
    base_url: String,
    credential_id: Option<u64>,
    credential: Option<Arc<str>>,
    /// The provider's id for the job.
    id: String,
}

pub(super) async fn create(context: RequestContext, request: Request) -> Response {
    let (api, gateway) = (Api::Media(Media::Video), context.gateway.clone());
    let mut call = ModelCall::new(api, Arc::new(context));
    let read = super::read(Media::Video, &mut call, request).await;
    let inbound = match read.and_then(|inbound| database(&call.context).map(|_| inbound)) {
        Ok(inbound) => inbound,
        Err(error) => return respond::error(api, call.refuse(error)),
    };
    let asked = inbound.model().map(str::to_owned);
    let created = async { save_job(super::finish(&gateway, pipeline::run(call, inbound).boxed()).await?, asked).await };
    respond::media(api, created.await)
}

async fn save_job(mut reply: Reply, asked: Option<String>) -> Result<Reply, CallError> {
    let (name, context) = (format!("video_{:032x}", fastrand::u128(..)), reply.context().clone());
    let id = replace_id(&mut reply, &name)?.as_str().map(str::to_owned).ok_or_else(unreadable)?;
    let attempt = reply.record().log.outcome().ok_or_else(unreadable)?;
    let job = Job {
        format: FORMAT,
        caller: context.caller.owner().to_owned(),
        asked,
        task: reply.record().task.clone(),
        provider: attempt.target.provider.id.clone(),
        model: attempt.target.model.clone(),
        base_url: attempt.target.base_url().to_owned(),
        credential_id: attempt.credential_id,
        credential: attempt.credential.clone(),
        id,
    };
    let body = serde_json::to_string(&job).map_err(|_| unreadable())?;
    let document = Document { name, body, expires_unix_millis: Some(unix_millis() + KEEP_DAYS * 86_400_000) };
    database(&context)?.put(COLLECTION, &document).await.map_err(|error| {
        let what = format!("{} has begun the job {}, but it could not be noted", job.provider, job.id);
        store_failed(&what, &error)
    })?;
    Ok(reply)
}

pub(super) async fn status(context: RequestContext, PathName(id): PathName, headers: HeaderMap) -> Response {
    poll_job(Media::VideoStatus, context, &id, None, &headers).await
}

pub(super) async fn content(context: RequestContext, PathName(id): PathName, uri: Uri, headers: HeaderMap) -> Response {
    let mut query = url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
    let variant = query.find(|(name, _)| name == "variant").map(|(_, variant)| variant.into_owned());
    poll_job(Media::VideoContent, context, &id, variant, &headers).await
}

async fn poll_job(
    media: Media,
    context: RequestContext,
    name: &str,
    variant: Option<String>,
    headers: &HeaderMap,
) -> Response {
    let (api, gateway) = (Api::Media(media), context.gateway.clone());
    let mut call = ModelCall::new(api, Arc::new(context));
    let found = plan_poll(media, &call.context, name, variant).await;
    let (inbound, plan, credential) = match found.and_then(|found| call.read_options(headers).map(|_| found)) {
        Ok(found) => found,
        Err(error) => return respond::error(api, call.refuse(error)),
    };
    let outcome = super::finish(&gateway, pipeline::poll_job(call, inbound, plan, credential).boxed()).await;
    respond::media(
        api,
        outcome.and_then(|mut reply| {
            if media == Media::VideoStatus {
                replace_id(&mut reply, name)?;
            }
            Ok(reply)
        }),
    )
}

/// Returns the follow-up request, a plan with only the job's target, and the id of the credential to use.
async fn plan_poll(
    media: Media,
    context: &RequestContext,
    name: &str,
    variant: Option<String>,
) -> Result<(Inbound, Plan, u64), ApiError> {
    if variant.as_deref().is_some_and(|variant| !media::is_path_segment(variant)) {
        let message = "`variant` must be one word, such as video or thumbnail.";
        return Err(ApiError::new(StatusCode::BAD_REQUEST, "invalid_value", message));
    }
    let job = Job::load(context, name).await?;
    let gone = || {
        let message = format!("The config no longer has the endpoint or key of {} that made this video.", job.provider);
        ApiError::new(StatusCode::GONE, "provider_gone", message)
    };
    let plan = job.plan(context).await.ok_or_else(gone)?;
    let credential = plan.targets.first().and_then(|target| job.credential_at(target)).ok_or_else(gone)?;
    let (pin, credential) = (credential.id(), credential.label.clone());
    let upload = Upload::FollowUp(media::Job { id: job.id, credential, variant });
    Ok((super::parse(media, context, upload)?, plan, pin))
}

impl Job {
    async fn load(context: &RequestContext, name: &str) -> Result<Self, ApiError> {
        let missing = || {
            let message = format!("This caller has no such video. Jobs are known for {KEEP_DAYS} days.");
            ApiError::new(StatusCode::NOT_FOUND, "not_found", message)
        };
        let name = Some(name).filter(|name| media::is_path_segment(name)).ok_or_else(missing)?;
        let document = database(context)?.document(COLLECTION, name).await;
        let document = document.map_err(|error| store_failed("The job could not be looked up", &error))?;
        let job = document.and_then(|document| serde_json::from_str::<Self>(&document.body).ok());
        job.filter(|job| job.format == FORMAT && job.caller == context.caller.owner()).ok_or_else(missing)
    }

    async fn plan(&self, context: &RequestContext) -> Option<Plan> {
        let media = RouteQuery { media: true, ..RouteQuery::default() };
        let as_asked = RouteQuery { model: self.asked.as_deref(), task: self.task.as_deref(), ..media };
        for query in [as_asked, RouteQuery { provider: Some(&self.provider), model: Some(&self.model), ..media }] {
            let Ok(plan) = context.runtime.snapshot.plan(&query).await else { continue };
            let is_same_target = |target: &&Target| {
                (&target.provider.id, &target.model, target.base_url()) == (&self.provider, &self.model, &self.base_url)
            };
            // Two targets may differ only in their credentials, so prefer the one with the job's.
            let has_key = |target: &&Target| self.credential_at(target).map(Credential::id) == self.credential_id;
            let mut matching = plan.targets.iter().filter(is_same_target);
            if let Some(target) = matching.clone().find(has_key).or(matching.next()) {
                return Some(plan.with_targets(vec![target.clone()]));
            }
        }
        None
    }

    /// Finds the job's credential by id, or by label if its secret has been rotated since.
    fn credential_at<'t>(&self, target: &'t Target) -> Option<&'t Credential> {
        let pool = || target.client().into_iter().flat_map(|client| &client.credentials);
        let same = pool().find(|credential| Some(credential.id()) == self.credential_id);
        same.or_else(|| pool().find(|credential| Some(&credential.label) == self.credential.as_ref()))
    }
}

/// Puts Waypost's id in the reply, and returns the provider's.
fn replace_id(reply: &mut Reply, name: &str) -> Result<Value, ApiError> {
    let video = reply.whole().and_then(|bytes| serde_json::from_slice(bytes).ok());
    let mut video: serde_json::Map<_, _> = video.ok_or_else(unreadable)?;
    let providers_id = video.insert("id".to_owned(), name.into());
    reply.replace_body(Value::from(video).to_string().into());
    Ok(providers_id.unwrap_or_default())
}

fn unreadable() -> ApiError {
    ApiError::new(StatusCode::BAD_GATEWAY, "unreadable_reply", "The provider's reply cannot be read.")
}

fn database(context: &RequestContext) -> Result<&dyn Database, ApiError> {
    let message = "Video jobs need a database, and this build has none.";
    let database = context.gateway.stores.database.as_deref();
    database.ok_or_else(|| ApiError::new(StatusCode::NOT_IMPLEMENTED, "no_database", message))
}

fn store_failed(what: &str, error: &StoreError) -> ApiError {
    tracing::warn!(%error, "{what}");
    ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "store_unavailable", format!("{what}, since the database failed."))
}
