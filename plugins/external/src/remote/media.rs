//! A plugin's media providers. Each is an ordinary provider whose transport is the process, so fallback works as usual.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use futures_util::{FutureExt, StreamExt, stream};
use http::{HeaderMap, HeaderValue, StatusCode, header::CONTENT_TYPE};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};
use waypost_providers::media::{MediaCall, MediaCodec, MediaOnly, MediaRequest, Part};
use waypost_providers::{AutoPick, Changes, Dialect, Failure, ProviderSpec};
use waypost_registry::{Call, MediaRegistry, Origin, Registries, Reply};

use super::transport::{RemoteTransport, failure};
use super::{Registrar, adapter::Adapter, credentials::add_provider, providers};
use crate::{error::CallError, process::Process, registration::MediaProviderSpec};

pub(super) fn register(registrar: &mut Registrar<'_>, process: &Arc<Process>, specs: &[MediaProviderSpec]) {
    for MediaProviderSpec { name, kind, alias, default_model } in specs {
        if registry(registrar.registries, kind).is_none() {
            registrar.warn(format!("`{kind:.64}` is not tts, transcription, image_gen or video_gen"));
            continue;
        }
        let mut names = [name].into_iter().chain(alias).filter(|name| conflict(registrar, name).is_none()).cloned();
        let (id, alias) = (names.next(), names.next());
        let Some(id) = id else {
            let why = conflict(registrar, name).unwrap_or_default();
            registrar.warn(format!("its media provider `{name:.64}` is left out: {why}"));
            continue;
        };
        let scheme = format!("media-{id}");
        // The plugin may already have a provider of this name for another kind, or be replacing one.
        let aliases = registrar.registries.providers.get(&id).map(|it| it.aliases.clone()).unwrap_or_default();
        let spec = ProviderSpec {
            id: id.clone(),
            name: id.clone(),
            aliases: aliases.into_iter().chain(alias).collect(),
            api_mode: MediaOnly.name().to_owned(),
            base_url: Some(format!("{scheme}://plugin")),
            default_model: default_model.clone(),
            key_optional: true,
            auto: AutoPick::Never,
            unlisted: true,
            ..ProviderSpec::default()
        };
        add_provider(registrar, spec);
        if let Some(registry) = registry(registrar.registries, kind) {
            registry.add(id, Adapter::new(process, name));
        }
        let builder = RemoteTransport::builder(process, |it, call, origin| make(it, call, origin).boxed());
        registrar.registries.transport_builders.add(scheme, builder);
    }
}

fn conflict(registrar: &Registrar<'_>, name: &str) -> Option<String> {
    if name.is_empty() || !name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-')) {
        return Some("use lower-case letters, digits and `-`".to_owned());
    }
    let (registries, taken) = (&*registrar.registries, Some("that name is taken; choose another".to_owned()));
    let scheme_owner = registries.transport_builders.plugin_of(&format!("media-{name}"));
    match providers::named(registrar, name) {
        _ if scheme_owner.is_some_and(|owner| **owner == registrar.plugin.found.name) => None,
        // Replacing a provider that also chats would take its chat away.
        Some(other) if other.id != name || other.api_mode != MediaOnly.name() => taken,
        Some(_) if registrar.may_replace(name) => None,
        Some(_) => Some(format!("that name is taken; {}", registrar.override_advice(name))),
        None => taken.filter(|_| scheme_owner.is_some() || registries.dialects.get(name).is_some()),
    }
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
