//! Job definitions and the `cron` config section. Jobs from the config and jobs added at run time share these types.

use std::path::{Path, PathBuf};
use std::{sync::Arc, time::Duration};

use indexmap::IndexMap;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use serde_json::json;
use waypost_config::{Budget, Config, ConfigError, Env, Grant, Place, Problem};
use waypost_registry::{Caller, Key, MemorySettings, Origin, Registries};

use crate::schedule::{self, Schedule};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
const MAX_PROMPT_BYTES: usize = 64 << 10;

/// Added jobs are stored in this form, so a field may be added but never renamed.
#[derive(Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Spec {
    pub(crate) schedule: String,
    pub(crate) prompt: String,
    pub(crate) timezone: Option<String>,
    pub(crate) provider: Option<String>,
    pub(crate) model: Option<String>,
    pub(crate) task: Option<String>,
    #[serde(default)]
    pub(crate) tools: Vec<String>,
    #[serde(default)]
    pub(crate) skills: Vec<String>,
    pub(crate) budget: Option<Budget>,
    pub(crate) timeout: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) max_rounds: Option<usize>,
    #[serde(default)]
    pub(crate) deliver: Vec<String>,
    pub(crate) identity: Option<String>,
    #[serde(default)]
    pub(crate) memory: bool,
}

impl Spec {
    /// The value for a request's `model` field.
    pub(crate) fn model(&self) -> Option<String> {
        self.task.as_ref().map(|task| format!("aux:{task}")).or_else(|| self.model.clone())
    }
}

pub(crate) fn no_skill(name: &str) -> String {
    format!("there is no skill `{name}`; GET /v1/registry/skills lists those that there are")
}

#[derive(Clone)]
pub(crate) struct Job {
    pub(crate) name: String,
    pub(crate) spec: Spec,
    pub(crate) schedule: Schedule,
    pub(crate) timeout: Duration,
}

impl Job {
    pub(crate) fn new(name: &str, mut spec: Spec, default_zone: &str) -> Result<Self, String> {
        let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        if !is_plain || !(1..=48).contains(&name.len()) {
            return Err("a job's name is up to 48 letters, digits, `-` and `_`".into());
        }
        if spec.prompt.trim().is_empty() || spec.prompt.len() > MAX_PROMPT_BYTES {
            return Err("`prompt` needs some text, of at most 64 KiB".into());
        }
        if spec.task.is_some() && (spec.model.is_some() || spec.provider.is_some()) {
            return Err("a `task` chooses its own model; leave `model` and `provider` out".into());
        }
        if Grant::from_json(&json!({"budget": spec.budget})).is_err() {
            return Err("`budget.usd` must be US dollars from 0 to 9000000".into());
        }
        if spec.max_rounds.is_some_and(|rounds| !(2..=200).contains(&rounds)) {
            return Err("`max_rounds` must be from 2 to 200".into());
        }
        let zone = TimeZone::get(spec.timezone.get_or_insert_with(|| default_zone.to_owned()));
        let zone = zone.map_err(|_| "`timezone` must be an IANA name, such as Europe/Berlin")?;
        let schedule = Schedule::parse(&spec.schedule, zone)?;
        let timeout = spec.timeout.as_deref().map_or(Some(DEFAULT_TIMEOUT), schedule::duration);
        let timeout = timeout.ok_or("`timeout` must be a time with its unit, such as 90s or 10m")?;
        Ok(Self { name: name.to_owned(), spec, schedule, timeout })
    }

    pub(crate) fn is_persistent(&self) -> bool {
        self.spec.identity.is_some() || self.spec.memory
    }

    /// Runs the job as the key `cron:NAME`. Caller keys can't have a colon, so none shares its budget or memory.
    pub(crate) fn origin(&self, run_id: &str) -> Origin {
        let tools = [&self.spec.tools[..], &self.spec.skills].concat();
        let grant = Grant { tools, budget: self.spec.budget, ..Grant::default() };
        let caller = Caller::Key(Arc::new(Key::new(&format!("cron:{}", self.name), grant)));
        Origin { session: Some(run_id.into()), surface: Some("cron".into()), ..Origin::new(caller) }
    }
}

pub(crate) struct Settings {
    pub(crate) jobs: Vec<Job>,
    pub(crate) zone: String,
    pub(crate) runs_kept: usize,
    pub(crate) memory: MemorySettings,
    /// The config's folder.
    folder: PathBuf,
    env: Env,
}

/// The `cron` section. Hermes Agent's other keys in it are accepted and have no effect.
#[derive(Default, Deserialize)]
struct Section {
    jobs: Option<IndexMap<String, Spec>>,
    output_retention: Option<i64>,
}

impl Settings {
    pub(crate) fn read(config: &Config) -> Result<Self, ConfigError> {
        let section: Section = config.section("cron")?;
        // Hermes Agent writes an empty string for "unset".
        let zone = config.section::<Option<String>>("timezone")?.filter(|zone| !zone.is_empty());
        let zone = zone.unwrap_or_else(|| "UTC".to_owned());
        let job = |(name, spec): (String, Spec)| {
            let place = Place(format!("cron.jobs.{name}"));
            Job::new(&name, spec, &zone).map_err(|message| Problem { place, message })
        };
        let jobs = section.jobs.into_iter().flatten().map(job).collect::<Result<_, _>>()?;
        let runs_kept = section.output_retention.filter(|count| *count > 0).map_or(50, |count| count.min(200) as usize);
        let folder = config.file.as_deref().and_then(Path::parent).unwrap_or(config.home.root()).to_owned();
        Ok(Self { jobs, zone, runs_kept, memory: MemorySettings::read(config)?, folder, env: config.env.clone() })
    }

    pub(crate) fn locate(&self, file: &str) -> PathBuf {
        self.folder.join(self.env.path(file))
    }

    /// A message about the first destination, memory provider or skill that the job needs and that is not registered.
    pub(crate) fn missing_dependency(&self, job: &Job, registries: &Registries) -> Option<String> {
        let memory = || self.memory.choose(registries).err().filter(|_| job.spec.memory).map(|error| error.0);
        let skill = || job.spec.skills.iter().find(|name| registries.skills.get(name).is_none()).map(|it| no_skill(it));
        registries.missing_destination(&job.spec.deliver).or_else(memory).or_else(skill)
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.jobs.iter().any(|job| job.name == name)
    }
}
