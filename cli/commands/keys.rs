//! `waypost keys`. It works directly on the database, and a running server sees each change within a second.

use clap::Subcommand;
use serde_json::{Value, json};
use waypost_config::bad_usage;
use waypost_proxy::{AdminError, keys};
use waypost_registry::CommandError;

use crate::output::{self, plain};
use crate::{args::Format, context::Context};

const LIMITS: [&str; 8] = ["budget", "rpm", "tpm", "concurrency", "expires", "models", "tools", "files"];

#[derive(Subcommand)]
pub(crate) enum KeysCommand {
    /// Issue a key, and print it this once
    Create {
        #[command(flatten)]
        grant: GrantArgs,
        /// Take over an earlier key's notes and sessions; `keys list --json` shows each key's owner
        #[arg(long)]
        owner: Option<String>,
    },
    /// Change what an issued key may do; its secret and its spending stay
    Update {
        #[command(flatten)]
        grant: GrantArgs,
        /// Limits to lift
        #[arg(long, value_name = "NAMES", value_delimiter = ',', value_parser = LIMITS)]
        unset: Vec<String>,
    },
    /// List the keys, with their limits and what they have spent
    List(Format),
    /// Revoke an issued key
    Revoke {
        name: String,
        /// Drop its record too. With no key left at all, a restart lets anyone on this machine in again
        #[arg(long)]
        forget: bool,
    },
}

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct GrantArgs {
    name: String,
    /// The routes, aliases, tasks, models and patterns that it may use [for a new key: all]
    #[arg(long, value_name = "NAMES", value_delimiter = ',', alias = "routes")]
    models: Option<Vec<String>>,
    /// The tools, slash commands and skills that it may use, by name or pattern [for a new key: none]
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    tools: Option<Vec<String>>,
    /// The ids of files and vector stores at a provider that it may name, or patterns [for a new key: none]
    #[arg(long, value_name = "IDS", value_delimiter = ',')]
    files: Option<Vec<String>>,
    /// A date, or a time such as 2027-01-31T12:00Z
    #[arg(long, value_name = "WHEN")]
    expires: Option<String>,
    /// Requests a minute
    #[arg(long, value_name = "N")]
    rpm: Option<u32>,
    /// Tokens a minute
    #[arg(long, value_name = "N")]
    tpm: Option<u32>,
    /// Requests in flight
    #[arg(long, value_name = "N")]
    concurrency: Option<u32>,
    /// The most that it may spend
    #[arg(long, value_name = "USD")]
    budget: Option<String>,
    /// The budget's period [for a new key: month]
    #[arg(long, requires = "budget", value_parser = ["day", "month", "total"])]
    per: Option<String>,
    #[command(flatten)]
    format: Format,
}

impl GrantArgs {
    /// The limits that were given on the command line, as a JSON object.
    fn fields(&self) -> Value {
        let Self { models, tools, files, expires, rpm, tpm, concurrency, budget, per, .. } = self;
        let budget =
            budget.as_ref().map(|usd| per.as_ref().map_or(json!({"usd": usd}), |per| json!({"usd": usd, "per": per})));
        let fields = [
            ("budget", json!(budget)),
            ("rpm", json!(rpm)),
            ("tpm", json!(tpm)),
            ("concurrency", json!(concurrency)),
            ("expires", json!(expires)),
            ("models", json!(models)),
            ("tools", json!(tools)),
            ("files", json!(files)),
        ];
        fields.into_iter().filter(|(_, value)| !value.is_null()).collect()
    }
}

pub(crate) async fn run(context: &Context, command: KeysCommand) -> Result<(), CommandError> {
    match command {
        KeysCommand::Create { grant, owner } => create(context, grant, owner).await,
        KeysCommand::Update { grant, unset } => update(context, grant, unset).await,
        KeysCommand::List(format) => {
            let keys = keys::list(&context.sources.load()?.settings, &context.stores()?).await?;
            if format.json {
                return Ok(output::json(&keys.into())?);
            }
            Ok(output::table(["NAME", "KEY", "STATUS", "SPENT", "LIMITS"], keys.iter().map(row))?)
        }
        KeysCommand::Revoke { name, forget } => {
            keys::revoke(&context.stores()?, &name, forget).await?;
            Ok(output::line(format_args!("The key `{name}` is revoked."))?)
        }
    }
}

/// Turns invalid input into a usage error, which exits with status 2.
pub(super) fn admin_error(error: AdminError) -> CommandError {
    if let AdminError::Invalid(message) = error { bad_usage(message) } else { error.into() }
}

async fn create(context: &Context, mut grant: GrantArgs, owner: Option<String>) -> Result<(), CommandError> {
    grant.per.get_or_insert_with(|| "month".to_owned());
    let (settings, mut fields) = (context.sources.load()?.settings, grant.fields());
    fields["name"] = grant.name.as_str().into();
    fields["owner"] = owner.into();
    let key = keys::create(&settings, &context.stores()?, fields).await.map_err(admin_error)?;
    if grant.format.json {
        return Ok(output::json(&key)?);
    }
    output::line(key["key"].as_str().unwrap_or_default())?;
    output::note(format_args!("That is the key `{}`. It cannot be shown again.", grant.name));
    if settings.server.admin_key.is_none() {
        output::note("Every caller needs a key from now on, and /admin needs server.admin_key.");
    }
    warn(&key);
    Ok(())
}

async fn update(context: &Context, grant: GrantArgs, unset: Vec<String>) -> Result<(), CommandError> {
    let (settings, mut patch) = (context.sources.load()?.settings, grant.fields());
    for name in unset {
        if patch.get(&name).is_some() {
            return Err(bad_usage(format!("`{name}` is both set and unset; give one")));
        }
        patch[name] = Value::Null;
    }
    let key = keys::update(&settings, &context.stores()?, &grant.name, &patch).await.map_err(admin_error)?;
    if grant.format.json {
        return Ok(output::json(&key)?);
    }
    let limits = Some(limits(&key)).filter(|limits| !limits.is_empty());
    output::line(format_args!("The key `{}` now has: {}", grant.name, limits.as_deref().unwrap_or("no limit")))?;
    warn(&key);
    Ok(())
}

fn warn(key: &Value) {
    for warning in key["warnings"].as_array().into_iter().flatten() {
        output::note(format_args!("warning: {}", plain(warning)));
    }
}

fn row(key: &Value) -> [String; 5] {
    let hint = key["hint"].as_str().unwrap_or("(config)").to_owned();
    let spent = format!("${:.4}", key["spent_usd"].as_f64().unwrap_or_default());
    [plain(&key["name"]), hint, plain(&key["status"]), spent, limits(key)]
}

fn limits(key: &Value) -> String {
    let limit = |name: &str| match &key[name] {
        Value::Null => None,
        Value::Array(names) if names.is_empty() && name != "models" => None,
        Value::Array(names) => Some(format!("{name} {}", names.iter().map(plain).collect::<Vec<_>>().join(","))),
        Value::Object(budget) => Some(format!("${}/{}", budget["usd"].as_f64()?, plain(&budget["per"]))),
        value => Some(format!("{name} {}", plain(value))),
    };
    LIMITS.into_iter().filter_map(limit).collect::<Vec<_>>().join("; ")
}
