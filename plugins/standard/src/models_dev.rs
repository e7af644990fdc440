//! The models.dev catalog. `waypost models update` fetches it, and saves the fields that routing uses in the home.

use std::{fs, io, time::Duration};

use indexmap::IndexMap;
use reqwest::{Method, Url};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use waypost_config::{Cost, Env, Home, ModelInfo, write_private};
use waypost_providers::{Failure, ProviderSpec};
use waypost_registry::{Call, ModelMetadata, Registries};
use waypost_support::PluginIo;

const FORMAT_VERSION: u32 = 1;
const MAX_BYTES: usize = 64 << 20;
const TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Deserialize, Serialize)]
struct Saved {
    version: u32,
    providers: ModelMetadata,
}

#[derive(Debug, thiserror::Error)]
pub enum UpdateError {
    #[error("the catalogue could not be fetched: {0}")]
    Fetch(#[from] Failure),
    #[error("what came is not a models.dev catalogue, so nothing was changed; check --url")]
    Foreign,
    #[error("the catalogue could not be saved: {0}")]
    Save(#[from] io::Error),
}

/// The file is only a cache, so an unreadable one is ignored.
pub(crate) fn load(home: &Home) -> ModelMetadata {
    let Ok(bytes) = fs::read(home.models_file()) else { return ModelMetadata::new() };
    match serde_json::from_slice(&bytes) {
        Ok(Saved { version: FORMAT_VERSION, providers }) => providers,
        _ => {
            tracing::warn!("{} cannot be read; run `waypost models update`", home.models_file().display());
            ModelMetadata::new()
        }
    }
}

pub async fn update(home: &Home, registries: &Registries, url: Url) -> Result<ModelMetadata, UpdateError> {
    let call = Call { method: Method::GET, url, headers: Default::default(), body: Default::default() };
    let plugin_io = PluginIo::new(&Env::default(), registries);
    let reply = tokio::time::timeout(TIMEOUT, plugin_io.fetch_up_to(MAX_BYTES, call)).await;
    let reply = reply.map_err(|_| Failure::transient(format!("no answer within {TIMEOUT:?}")))??;
    if !reply.status().is_success() {
        return Err(Failure::transient(format!("the server answered {}", reply.status())).into());
    }
    let catalogue: Value = serde_json::from_slice(reply.body()).map_err(|_| UpdateError::Foreign)?;
    let providers: ModelMetadata =
        registries.providers.iter().filter_map(|(id, spec)| Some((id.to_owned(), models(&catalogue, spec)?))).collect();
    if providers.is_empty() {
        return Err(UpdateError::Foreign);
    }
    let saved = Saved { version: FORMAT_VERSION, providers };
    write_private(&home.models_file(), &serde_json::to_vec(&saved).map_err(io::Error::from)?)?;
    Ok(saved.providers)
}

fn models(catalogue: &Value, spec: &ProviderSpec) -> Option<IndexMap<String, ModelInfo>> {
    let models = catalogue[spec.models_dev_id.as_ref().unwrap_or(&spec.id)]["models"].as_object()?;
    Some(models.iter().map(|(id, model)| (id.clone(), info(model))).collect())
}

fn info(model: &Value) -> ModelInfo {
    let limit = |name| model["limit"][name].as_u64().filter(|&tokens| tokens > 0);
    let takes = |kind: &str| Some(model["modalities"]["input"].as_array()?.iter().any(|taken| taken == kind));
    ModelInfo {
        context_length: limit("context"),
        max_output_tokens: limit("output"),
        supports_vision: takes("image"),
        // The catalogue often leaves PDF out for models that read it, and a wrong "no" would skip a good target.
        supports_pdf: takes("pdf").filter(|&listed| listed || takes("image") == Some(false)),
        supports_tools: model["tool_call"].as_bool(),
        supports_reasoning: model["reasoning"].as_bool(),
        cost: cost(&model["cost"]),
        ..ModelInfo::default()
    }
}

fn cost(prices: &Value) -> Option<Cost> {
    let price = |name| prices[name].as_f64().filter(|&price| price >= 0.0);
    let tiers = prices["tiers"].as_array().into_iter().flatten().filter(|tier| tier["tier"]["type"] == "context");
    Some(Cost {
        unit: None,
        variants: Default::default(),
        input: price("input")?,
        output: price("output")?,
        cache_read: price("cache_read"),
        cache_write: price("cache_write"),
        above: tiers.filter_map(|tier| Some((tier["tier"]["size"].as_u64()?, cost(tier)?))).collect(),
    })
}
