//! The `bedrock` section of the config.

use serde::Deserialize;
use waypost_config::{Config, ConfigError, Place, Problem};
use waypost_providers::ids;

use crate::chain;

const DEFAULT_REGION: &str = "us-east-1";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Section {
    region: Option<String>,
    guardrail: Guardrail,
}

/// A misspelt key is an error, because ignoring it would send calls without the guardrail.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Guardrail {
    pub guardrail_identifier: Option<String>,
    pub guardrail_version: Option<String>,
    pub stream_processing_mode: Option<String>,
    pub trace: Option<String>,
}

pub(crate) struct Settings {
    pub region: String,
    pub guardrail: Option<Guardrail>,
}

impl Settings {
    pub(crate) fn read(config: &Config) -> Result<Self, ConfigError> {
        let Section { region, guardrail } = config.section("bedrock")?;
        if region.as_deref().is_some_and(|region| !is_region(region)) {
            return Err(problem("bedrock.region", "expected a region, such as eu-west-1"));
        }
        if guardrail.guardrail_identifier.is_some() != guardrail.guardrail_version.is_some() {
            return Err(problem("bedrock.guardrail", "needs both guardrail_identifier and guardrail_version"));
        }
        let guardrail = guardrail.guardrail_identifier.is_some().then_some(guardrail);
        let env = &config.env;
        let exported = || env.get("AWS_REGION").or(env.get("AWS_DEFAULT_REGION")).map(str::to_owned);
        // The environment may be set for another program, so an invalid region there is ignored and not an error.
        let region = region.or_else(exported).or_else(|| chain::profile_region(env)).filter(|name| is_region(name));
        Ok(Self { region: region.unwrap_or_else(|| DEFAULT_REGION.to_owned()), guardrail })
    }

    pub(crate) fn base_url(&self) -> String {
        let domain = if self.region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
        format!("https://bedrock-runtime.{}.{domain}", self.region)
    }
}

/// The region becomes part of a host name, so it must not contain characters that could change the host.
fn is_region(name: &str) -> bool {
    ids::is_simple(name, 40)
}

fn problem(key: &str, message: &str) -> ConfigError {
    Problem { place: Place(key.to_owned()), message: message.to_owned() }.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(yaml: &str, variables: &[(&str, &str)]) -> Result<Settings, ConfigError> {
        let env = variables.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        Settings::read(&Config::from_yaml(yaml, env)?)
    }

    #[test]
    fn the_region_comes_from_the_config_a_variable_or_the_profile() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "[default]\nregion = eu-north-1").unwrap();
        let variables = [("AWS_CONFIG_FILE", file.path().to_str().unwrap()), ("AWS_REGION", "us-west-2")];
        for (yaml, count, region) in [
            ("bedrock: {region: '', discovery: {enabled: true}}", 0, "us-east-1"),
            ("", 1, "eu-north-1"),
            ("", 2, "us-west-2"),
            ("bedrock: {region: ap-south-1}", 2, "ap-south-1"),
        ] {
            let url = read(yaml, &variables[..count]).unwrap().base_url();
            assert_eq!(url, format!("https://bedrock-runtime.{region}.amazonaws.com"));
        }
    }

    #[test]
    fn a_guardrail_is_whole_or_absent() {
        let guardrail = |fields| read(&format!("bedrock: {{guardrail: {{{fields}}}}}"), &[]).map(|read| read.guardrail);
        assert!(guardrail("guardrail_identifier: '', guardrail_version: '', trace: disabled").unwrap().is_none());
        assert!(guardrail("guardrail_identifier: g, guardrail_version: 1").unwrap().is_some());
        assert!(guardrail("guardrail_identifier: g").is_err() && guardrail("identifier: g, version: 1").is_err());
    }

    #[test]
    fn a_region_cannot_move_the_url() {
        assert!(read("bedrock: {region: other.example/}", &[]).is_err());
        assert_eq!(read("", &[("AWS_REGION", "other.example/")]).unwrap().region, DEFAULT_REGION);
    }
}
