//! Prompts that run on a schedule.
//!
//! Every replica's `scheduler` checks for due jobs once a second. The replica that gets a job's lease runs it as an
//! agent `turn`, and records the result in the `store`. For a persistent agent, that turn is part of a `cycle`.

mod admin;
mod cli;
mod cycle;
mod error;
mod job;
mod jobs;
mod runner;
mod schedule;
mod scheduler;
mod store;
mod turn;

use std::sync::Arc;

use futures_util::{FutureExt, future::BoxFuture};
use waypost_config::{Config, ConfigError, Place, Problem};
use waypost_registry::{CliCommand, Plugin, Registries};

use crate::{admin::Admin, error::Error, job::Settings, runner::Runner, scheduler::Scheduler};

#[derive(Default)]
pub struct Cron {
    runner: Runner,
}

impl Plugin for Cron {
    fn name(&self) -> &'static str {
        "cron"
    }

    fn register(&self, _: &Config, _: &mut Registries) -> Result<(), ConfigError> {
        Ok(())
    }

    fn after_registration(&self, config: &Config, registries: &mut Registries) -> Result<(), ConfigError> {
        let settings = Arc::new(Settings::read(config)?);
        for job in &settings.jobs {
            let place = Place(format!("cron.jobs.{}", job.name));
            // Only a warning, since the missing item may come from a plugin that is slow to start.
            let missing = settings.missing_dependency(job, registries);
            registries.warnings.extend(missing.map(|message| Problem { place, message }));
        }
        if !settings.jobs.is_empty() && registries.databases.is_empty() {
            return Err(Problem { place: Place("cron.jobs".to_owned()), message: Error::NoDatabase.to_string() }.into());
        }
        registries.services.add("cron", Arc::new(Scheduler::new(settings.clone(), self.runner.clone())));
        registries.routes.add(admin::PATH, Arc::new(Admin { settings, runner: self.runner.clone() }));
        Ok(())
    }

    fn stop(&self) -> BoxFuture<'_, ()> {
        self.runner.stop().boxed()
    }

    fn cli_commands(&self) -> Vec<Box<dyn CliCommand>> {
        vec![Box::new(cli::Cli(self.runner.clone()))]
    }
}
