//! Amazon Bedrock: the Converse dialect, and calls signed with AWS credentials.

mod chain;
mod converse;
mod rerank;
mod settings;
mod sigv4;

use std::sync::Arc;

use waypost_config::{Config, ConfigError};
use waypost_providers::{Dialect, ProviderSpec};
use waypost_registry::{Plugin, Registries, embedded_provider};
use waypost_support::PluginIo;

use crate::{converse::Converse, settings::Settings, sigv4::SigV4};

pub struct Aws;

impl Plugin for Aws {
    fn name(&self) -> &'static str {
        "aws"
    }

    fn register(&self, config: &Config, registries: &mut Registries) -> Result<(), ConfigError> {
        let settings = Settings::read(config)?;
        let bedrock = embedded_provider(include_str!("../bedrock.yaml"))?;
        registries.providers.add(bedrock.id.clone(), ProviderSpec { base_url: Some(settings.base_url()), ..bedrock });
        let converse = Converse { guardrail: settings.guardrail };
        registries.rerank.add(converse.name(), Arc::new(rerank::Rerank));
        registries.dialects.add(converse.name(), Arc::new(converse));
        let signer = SigV4::new(PluginIo::new(&config.env, registries), settings.region);
        registries.auth_providers.add("aws", Arc::new(signer));
        Ok(())
    }
}
