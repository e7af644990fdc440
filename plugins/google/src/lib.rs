//! Google: the Gemini dialect, and Vertex AI with application default credentials.

mod adc;
mod claude;
mod gemini;
mod images;
mod vertex;

use std::sync::Arc;

use waypost_config::{Config, ConfigError};
use waypost_providers::Dialect;
use waypost_registry::{Plugin, Registries};

use crate::gemini::Gemini;

pub struct Google;

impl Plugin for Google {
    fn name(&self) -> &'static str {
        "google"
    }

    fn register(&self, config: &Config, registries: &mut Registries) -> Result<(), ConfigError> {
        for dialect in [Gemini::Api, Gemini::Vertex] {
            registries.dialects.add(dialect.name(), Arc::new(dialect));
            registries.image_gen.add(dialect.name(), Arc::new(images::Images));
        }
        registries.dialects.add(gemini::CLAUDE_API_MODE, Arc::new(claude::VertexClaude));
        let vertex = vertex::spec(config)?;
        registries.providers.add(vertex.id.clone(), vertex);
        registries.auth_providers.add("google", Arc::new(adc::Adc::new(&config.env)));
        Ok(())
    }
}
