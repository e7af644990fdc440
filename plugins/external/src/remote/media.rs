//! A plugin's media providers. Each is an ordinary provider whose transport is the process, so fallback works as usual.

use std::{collections::BTreeMap, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use futures_util::{FutureExt, StreamExt, stream};
use http::{HeaderMap, HeaderValue, StatusCode, header::CONTENT_TYPE};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};
use waypost_providers::media::{MediaCall, MediaCodec, MediaOnly, MediaRequest, Part};
use waypost_providers::{AutoPick, Changes, Dialect, Failure, ProviderSpec};
use waypost_registry::{Call, MediaRegistry, Origin, Registries, Reply};

use super::transport::{RemoteTransport, failure};
use super::{Registrar, adapter::Adapter, credentials::add_provider};
use crate::{error::CallError, process::Process, registration::MediaProviderSpec};

pub(super) fn register(registrar: &mut Registrar<'_>, process: &Arc<Process>, specs: &[MediaProviderSpec]) {
    let mut providers = BTreeMap::<_, Vec<_>>::new();
    specs.iter().for_each(|it| providers.entry(&it.name).or_default().push(&it.kind));
    for (name, kinds) in providers {
        let scheme = format!("media-{name}");
        if let Some(why) = conflict(registrar.registries, name, &scheme) {
            registrar.warn(format!("its media provider `{name:.64}` is left out: {why}"));
            continue;
        }
        for kind in kinds {
            match registry(registrar.registries, kind) {
                Some(registry) => registry.add(name, Adapter::new(process, name)),
                None => registrar.warn(format!("`{kind:.64}` is not tts, transcription, image_gen or video_gen")),
            }
        }
        let spec = ProviderSpec {
            id: name.clone(),
            name: name.clone(),
            api_mode: MediaOnly.name().to_owned(),
            base_url: Some(format!("{scheme}://plugin")),
            key_optional: true,
            auto: AutoPick::Never,
            unlisted: true,
            ..ProviderSpec::default()
        };
        add_provider(registrar, spec);
        let builder = RemoteTransport::builder(process, |it, call, origin| make(it, call, origin).boxed());
        registrar.registries.transport_builders.add(scheme, builder);
    }
}

fn conflict(registries: &Registries, name: &str, scheme: &str) -> Option<&'static str> {
    let has_name = |(id, spec): (&str, &ProviderSpec)| id == name || spec.aliases.iter().any(|alias| alias == name);
    if name.is_empty() || !name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-')) {
        return Some("use lower-case letters, digits and `-`");
    }
    let is_taken = registries.providers.iter().any(has_name)
        || registries.dialects.get(name).is_some()
        || registries.transport_builders.get(scheme).is_some();
    is_taken.then_some("that name is taken; choose another")
}

fn registry<'r>(registries: &'r mut Registries, kind: &str) -> Option<&'r mut MediaRegistry> {
    match kind {
        "tts" => Some(&mut registries.tts),
        "transcription" => Some(&mut registries.transcription),
        "image_gen" => Some(&mut registries.image_gen),
        "video_gen" => Some(&mut registries.video_gen),
        _ => None,
    }
}

#[derive(Deserialize)]
struct Answer {
    content_type: String,
    body: String,
}

impl MediaCodec for Adapter {
    fn encode(&self, request: MediaRequest<'_>, _: &mut Changes) -> Result<MediaCall, Failure> {
        let file = |part: &Part| {
            let data = BASE64_STANDARD.encode(&part.bytes);
            json!({"field": part.field(), "name": part.file_name, "content_type": part.content_type, "data": data})
        };
        let params = json!({
            "name": self.name, "kind": request.media.registry(), "operation": request.media.name(),
            "model": request.model, "fields": request.fields, "files": request.files().map(file).collect::<Value>(),
        });
        Ok(MediaCall::json("/", &params))
    }
}

async fn make(process: &Process, call: Call, origin: Option<Origin>) -> Result<Reply, Failure> {
    let malformed = || failure(CallError::Malformed);
    let params: &RawValue = serde_json::from_slice(&call.body).map_err(|_| malformed())?;
    let answer: Answer = process.call("media.make", params, origin.as_ref()).await.map_err(failure)?;
    let content_type = HeaderValue::try_from(answer.content_type).map_err(|_| malformed())?;
    let body = BASE64_STANDARD.decode(answer.body).map_err(|_| malformed())?;
    let headers = HeaderMap::from_iter([(CONTENT_TYPE, content_type)]);
    Ok(Reply { status: StatusCode::OK, headers, body: stream::iter([Ok(body.into())]).boxed() })
}
