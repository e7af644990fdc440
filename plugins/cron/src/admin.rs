//! The `/admin/cron` routes. The gateway has already checked that the caller is the operator.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, future::BoxFuture, stream};
use http::{HeaderValue, Request, Response, StatusCode, header};
use serde_json::{Value, json};
use waypost_registry::{Host, Origin, Route, RouteBody};

use crate::{error::Error, job::Settings, jobs::Jobs, runner::Runner};

pub(crate) const PATH: &str = "/admin/cron";
const MAX_BODY_BYTES: usize = 128 << 10;
const ROUTES: &str = "The routes are GET and POST /admin/cron; DELETE /admin/cron/NAME; GET /admin/cron/NAME/runs; \
                      and POST /admin/cron/NAME/run, /pause and /resume.";

pub(crate) struct Admin {
    pub(crate) settings: Arc<Settings>,
    pub(crate) runner: Runner,
}

impl Route for Admin {
    fn handle(&self, request: Request<Bytes>, _: Origin, host: Arc<dyn Host>) -> BoxFuture<'_, Response<RouteBody>> {
        Box::pin(async move {
            let (status, body) = self.answer(&request, host).await.unwrap_or_else(|error| refusal(&error));
            let body = (!body.is_null()).then(|| Bytes::from(body.to_string()));
            let mut response = Response::new(stream::iter(body).boxed());
            *response.status_mut() = status;
            response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
            response
        })
    }
}

impl Admin {
    async fn answer(&self, request: &Request<Bytes>, host: Arc<dyn Host>) -> Result<(StatusCode, Value), Error> {
        let jobs = Jobs::new(self.settings.clone(), host)?;
        let below = request.uri().path().strip_prefix(PATH).unwrap_or_default();
        let segments: Vec<_> = below.split('/').filter(|segment| !segment.is_empty()).collect();
        let done = |()| (StatusCode::NO_CONTENT, Value::Null);
        match (request.method().as_str(), &segments[..]) {
            ("GET", []) => Ok((StatusCode::OK, json!({"jobs": jobs.list().await?}))),
            ("POST", []) => Ok((StatusCode::CREATED, jobs.add(fields(request.body())?).await?)),
            ("DELETE", [name]) => jobs.remove(name).await.map(done),
            ("POST", [name, "pause"]) => jobs.pause(name).await.map(done),
            ("POST", [name, "resume"]) => jobs.resume(name).await.map(done),
            ("POST", [name, "run"]) => {
                self.runner.start(&jobs, jobs.get(name).await?, None).await?;
                Ok((StatusCode::ACCEPTED, json!({"status": "running"})))
            }
            ("GET", [name, "runs"]) => {
                Ok((StatusCode::OK, json!({"runs": jobs.runs_of(&jobs.get(name).await?).await?})))
            }
            _ => Ok((StatusCode::NOT_FOUND, error_body("unknown_route", ROUTES))),
        }
    }
}

fn fields(body: &[u8]) -> Result<Value, Error> {
    if body.len() > MAX_BODY_BYTES {
        return Err(Error::Invalid("a job is at most 128 KiB of JSON".into()));
    }
    serde_json::from_slice(body).map_err(|error| Error::Invalid(format!("not JSON: {error}")))
}

fn refusal(error: &Error) -> (StatusCode, Value) {
    let (status, code) = match error {
        Error::Invalid(_) => (StatusCode::BAD_REQUEST, "invalid_request"),
        Error::Unknown(_) => (StatusCode::NOT_FOUND, "job_not_found"),
        Error::Taken(_) => (StatusCode::CONFLICT, "job_exists"),
        Error::InConfig(_) => (StatusCode::CONFLICT, "job_in_config"),
        Error::Running(_) => (StatusCode::CONFLICT, "job_running"),
        Error::Full => (StatusCode::TOO_MANY_REQUESTS, "too_many_runs"),
        Error::Stopping => (StatusCode::SERVICE_UNAVAILABLE, "shutting_down"),
        Error::NoDatabase | Error::Store(_) | Error::Memory(_) => {
            (StatusCode::SERVICE_UNAVAILABLE, "store_unavailable")
        }
    };
    (status, error_body(code, &error.to_string()))
}

fn error_body(code: &str, message: &str) -> Value {
    json!({"error": {"message": message, "type": code, "code": code}})
}
