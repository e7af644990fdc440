use serde_json::{Value, json};
use waypost_registry::{CommandError, Registries};
use waypost_routing::{ModelEntry, Provider, UpstreamClient};

use super::credentials;
use crate::context::{Context, unresolved};
use crate::{args::Format, output};

pub(crate) async fn providers(context: &Context, format: Format) -> Result<(), CommandError> {
    let snapshot = context.runtime().await?.snapshot;
    let mut providers: Vec<&Provider> = snapshot.providers().map(AsRef::as_ref).collect();
    providers.sort_by_key(|provider| (!provider.is_set_up(), provider.client.is_err(), provider.id.clone()));
    if format.json {
        return Ok(output::json(&providers.into_iter().map(to_json).collect())?);
    }
    let row = |provider: &Provider| {
        let with_credentials = |client: &UpstreamClient| format!("{} with {}", client.base_url(), credentials(client));
        let is_keyless = |client: &UpstreamClient| client.credentials.iter().all(|it| it.is_anonymous());
        let (status, detail) = match &provider.client {
            Ok(client) if provider.is_set_up() => ("ready", with_credentials(client)),
            Ok(client) if is_keyless(client) => ("if running", client.base_url().to_owned()),
            Ok(client) => ("if named", with_credentials(client)),
            Err(failure) => ("-", failure.message.clone()),
        };
        [provider.id.to_string(), status.to_owned(), detail]
    };
    Ok(output::table(["PROVIDER", "STATUS", "DETAIL"], providers.into_iter().map(row))?)
}

fn to_json(provider: &Provider) -> Value {
    let (spec, client) = (&provider.spec, provider.client.as_ref());
    json!({
        "id": provider.id,
        "name": spec.name,
        "aliases": spec.aliases,
        "plugin": provider.plugin,
        "ready": provider.is_set_up(),
        "base_url": client.ok().map(|client| client.base_url()).or(spec.base_url.as_deref()),
        "api_mode": client.map_or(spec.api_mode.as_str(), |client| client.main_api_mode()),
        "key_env": spec.key_env,
        "key_url": spec.key_url,
        "credential": client.ok().map(credentials),
        "default_model": provider.default_model(),
        "problem": client.err().map(|failure| &failure.message),
    })
}

pub(crate) async fn models(context: &Context, provider: Option<&str>, format: Format) -> Result<(), CommandError> {
    let snapshot = context.runtime().await?.snapshot;
    let only = provider.map(|name| snapshot.provider(name)).transpose().map_err(unresolved)?;
    if let Some(Err(failure)) = only.map(|provider| &provider.client) {
        return Err(failure.clone().into());
    }
    let mut models = snapshot.list_models().await;
    models.retain(|model| only.is_none_or(|provider| model.owned_by == *provider.id));
    if format.json {
        return Ok(output::json(&models.iter().map(ModelEntry::to_json).collect())?);
    }
    if models.is_empty() {
        output::note("No provider lists a model. `waypost providers` shows how to set one up.");
        return Ok(());
    }
    let row = |model: ModelEntry| [model.id, model.context_length.map_or("-".to_owned(), |tokens| tokens.to_string())];
    Ok(output::table(["MODEL", "CONTEXT"], models.into_iter().map(row))?)
}

pub(crate) async fn update_models(context: &Context, url: url::Url) -> Result<(), CommandError> {
    let config = context.sources.load()?;
    let registries = Registries::load(&context.plugins, &config)?;
    let metadata = waypost_plugin_standard::models_dev::update(&config.home, &registries, url).await?;
    let (models, file) = (metadata.values().map(|models| models.len()).sum::<usize>(), config.home.models_file());
    Ok(output::line(format_args!("Saved {models} models of {} providers in {}.", metadata.len(), file.display()))?)
}
