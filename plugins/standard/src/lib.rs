//! The plugin that every build includes: the provider catalog, the common dialects, HTTP, and the usual side tasks.

mod direct;
mod gather;
mod http;
pub mod models_dev;

use std::{sync::Arc, time::Duration};

use waypost_config::{Config, ConfigError, Place, Problem};
use waypost_providers::media::{Compatible, MediaOnly, RerankOnly};
use waypost_providers::{ChatCompletions, Dialect, Messages, Responses};
use waypost_registry::{AuxiliaryTask, Plugin, Registries};

/// Each side task's name, aliases, and timeout in seconds.
const TASKS: [(&str, &[&str], u64); 5] = [
    ("vision", &[], 120),
    ("compression", &["summarization"], 300),
    ("memory", &[], 60),
    ("title_generation", &[], 30),
    ("web_extract", &[], 360),
];

const MAX_HTTP_CLIENTS: u64 = 256;

pub struct Standard {
    clients: http::Clients,
}

impl Default for Standard {
    fn default() -> Self {
        Self { clients: http::Clients::new(MAX_HTTP_CLIENTS) }
    }
}

impl Plugin for Standard {
    fn name(&self) -> &'static str {
        "standard"
    }

    fn register(&self, config: &Config, registries: &mut Registries) -> Result<(), ConfigError> {
        let specs = waypost_providers::builtin()
            .map_err(|error| Problem { place: Place::default(), message: error.to_string() })?;
        for spec in specs {
            registries.providers.add(spec.id.clone(), spec);
        }

        let dialects: [Arc<dyn Dialect>; 5] = [
            Arc::new(ChatCompletions),
            Arc::new(Responses),
            Arc::new(Messages),
            Arc::new(MediaOnly),
            Arc::new(RerankOnly),
        ];
        for dialect in dialects {
            registries.dialects.add(dialect.name(), dialect);
        }

        let Registries { tts, transcription, image_gen, video_gen, rerank, moderation, .. } = registries;
        rerank.add(RerankOnly.name(), Arc::new(RerankOnly));
        for registry in [tts, transcription, image_gen, video_gen, rerank, moderation] {
            registry.add(ChatCompletions.name(), Arc::new(Compatible));
            registry.add(Responses.name(), Arc::new(Compatible));
        }

        let http = Arc::new(http::HttpBuilder::new(&config.env, &self.clients)?);
        registries.transport_builders.add("http", http.clone());
        registries.transport_builders.add("https", http);

        registries.model_metadata.add("models.dev", models_dev::load(&config.home));

        for (name, aliases, seconds) in TASKS {
            registries.auxiliary_tasks.add(name, AuxiliaryTask { aliases, timeout: Duration::from_secs(seconds) });
        }
        Ok(())
    }
}
