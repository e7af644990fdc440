//! The `vertex` provider, whose URL holds a project and a region.

use serde::Deserialize;
use waypost_config::{Config, ConfigError, Place, Problem};
use waypost_providers::{ProviderSpec, ids};
use waypost_registry::embedded_provider;

use crate::adc;

const GLOBAL: &str = "global";

#[derive(Default, Deserialize)]
struct Section {
    project_id: Option<String>,
    region: Option<String>,
}

pub(crate) fn spec(config: &Config) -> Result<ProviderSpec, ConfigError> {
    let mut spec = embedded_provider(include_str!("../vertex.yaml"))?;
    // Also list models as `publisher/name`, as Vertex's OpenAI-compatible endpoint and configs for it do.
    let publisher = |name: &str| if name.starts_with("claude") { "anthropic" } else { "google" };
    spec.models
        .extend(spec.models.clone().into_iter().map(|(name, info)| (format!("{}/{name}", publisher(&name)), info)));

    let Section { project_id, region } = config.section("vertex")?;
    let exported = |names: &[&str]| names.iter().find_map(|name| config.env.get(name)).map(str::to_owned);
    let project = checked("vertex.project_id", project_id, is_project)?
        .or_else(|| exported(&["VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT"]))
        .or_else(|| adc::project(&config.env));
    let region = checked("vertex.region", region, is_region)?
        .or_else(|| exported(&["VERTEX_REGION", "GOOGLE_CLOUD_LOCATION"]))
        .unwrap_or_else(|| GLOBAL.to_owned());
    // The environment may be set for another program, so an invalid value there does not fail start-up.
    spec.base_url = project.filter(|id| is_project(id) && is_region(&region)).map(|id| base_url(&id, &region));
    Ok(spec)
}

fn base_url(project: &str, region: &str) -> String {
    let host = match region {
        GLOBAL => "aiplatform.googleapis.com".to_owned(),
        "us" | "eu" => format!("aiplatform.{region}.rep.googleapis.com"),
        _ => format!("{region}-aiplatform.googleapis.com"),
    };
    format!("https://{host}/v1beta1/projects/{project}/locations/{region}/publishers/google")
}

fn checked(key: &str, value: Option<String>, is_valid: fn(&str) -> bool) -> Result<Option<String>, Problem> {
    match value.filter(|value| !value.is_empty()) {
        Some(value) if !is_valid(&value) => {
            Err(Problem { place: Place(key.to_owned()), message: "expected letters, digits and hyphens".to_owned() })
        }
        value => Ok(value),
    }
}

/// Old projects are named `example.com:project`.
fn is_project(id: &str) -> bool {
    id.split(['.', ':']).all(|part| ids::is_simple(part, 63))
}

fn is_region(name: &str) -> bool {
    ids::is_simple(name, 40)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn url(yaml: &str, variables: &[(&str, &str)]) -> Result<Option<String>, ConfigError> {
        let env = variables.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        Ok(spec(&Config::from_yaml(yaml, env)?)?.base_url)
    }

    #[test]
    fn the_config_beats_the_variables() {
        let variables = [("GOOGLE_CLOUD_PROJECT", "shell")];
        assert_eq!(
            url("", &variables).unwrap().unwrap(),
            "https://aiplatform.googleapis.com/v1beta1/projects/shell/locations/global/publishers/google"
        );
        assert_eq!(
            url("vertex: {project_id: 42, region: us-east5}", &variables).unwrap().unwrap(),
            "https://us-east5-aiplatform.googleapis.com/v1beta1/projects/42/locations/us-east5/publishers/google"
        );
        assert_eq!(url("vertex: {project_id: '', region: global}", &[]), Ok(None));
    }

    #[test]
    fn neither_name_can_move_the_url() {
        assert!(url("vertex: {region: other.example/}", &[]).unwrap_err().to_string().starts_with("vertex.region: "));
        assert_eq!(url("", &[("VERTEX_PROJECT_ID", "..")]), Ok(None));
        assert_eq!(url("", &[("VERTEX_PROJECT_ID", "p"), ("VERTEX_REGION", "other.example/")]), Ok(None));
    }
}
