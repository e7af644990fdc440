//! `waypost teams`. It works directly on the database, and a running server sees each change within a second.

use clap::Subcommand;
use serde_json::{Value, json};
use waypost_proxy::teams;
use waypost_registry::CommandError;

use super::keys::admin_error;
use super::limits::{self, LimitArgs};
use crate::output::{self, plain};
use crate::{args::Format, context::Context};

const LIMITS: [&str; 7] = ["budget", "user_budget", "rpm", "tpm", "concurrency", "models", "groups"];

#[derive(Subcommand)]
pub(crate) enum TeamsCommand {
    /// Create a team; `keys create --team` puts a key in it
    Create(TeamArgs),
    /// Change a created team's limits; its spending stays
    Update {
        #[command(flatten)]
        team: TeamArgs,
        /// Limits to lift
        #[arg(long, value_name = "NAMES", value_delimiter = ',', value_parser = LIMITS)]
        unset: Vec<String>,
    },
    /// List the teams, with their limits and what they have spent
    List(Format),
    /// Delete a created team that has no keys
    Delete { name: String },
}

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct TeamArgs {
    name: String,
    #[command(flatten)]
    limits: LimitArgs,
    /// The groups at the OIDC issuer whose people are in it [for a new team: the group with its name]
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    groups: Option<Vec<String>>,
    #[command(flatten)]
    format: Format,
}

impl TeamArgs {
    fn fields(&self, is_new: bool) -> Value {
        self.limits.fields(is_new, [("groups", json!(self.groups)), ("name", json!(is_new.then_some(&self.name)))])
    }
}

pub(crate) async fn run(context: &Context, command: TeamsCommand) -> Result<(), CommandError> {
    let (settings, stores) = (context.sources.load()?.settings, context.stores()?);
    let admin = context.admin(&stores);
    let (changed, format) = match command {
        TeamsCommand::Create(team) => (teams::create(&settings, &admin, team.fields(true)).await, team.format),
        TeamsCommand::Update { team, unset } => {
            let patch = limits::with_unset(team.fields(false), unset)?;
            (teams::update(&settings, &admin, &team.name, &patch).await, team.format)
        }
        TeamsCommand::List(format) => {
            let teams = teams::list(&settings, &stores, None).await?;
            if format.json {
                return Ok(output::json(&teams.into())?);
            }
            return Ok(output::table(["NAME", "KEYS", "STATUS", "SPENT", "LIMITS"], teams.iter().map(row))?);
        }
        TeamsCommand::Delete { name } => {
            teams::delete(&settings, &admin, &name).await?;
            return Ok(output::line(format_args!("The team `{name}` is deleted."))?);
        }
    };
    let team = changed.map_err(admin_error)?;
    if format.json { Ok(output::json(&team)?) } else { limits::print_changed("team", &team, &LIMITS) }
}

fn row(team: &Value) -> [String; 5] {
    let keys = team["keys"].as_array().map_or(0, Vec::len).to_string();
    [plain(&team["name"]), keys, plain(&team["status"]), limits::spent(team), limits::summary(team, &LIMITS)]
}
