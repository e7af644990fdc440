//! `waypost keys`. It works directly on the database, and a running server sees each change within a second.

use std::io::{self, IsTerminal};

use clap::Subcommand;
use serde_json::{Value, json};
use waypost_config::bad_usage;
use waypost_proxy::{Admin, AdminError, keys};
use waypost_registry::CommandError;

use super::limits::{self, LimitArgs};
use crate::output::{self, plain};
use crate::{args::Format, context::Context};

const LIMITS: [&str; 10] =
    ["team", "budget", "user_budget", "rpm", "tpm", "concurrency", "expires", "models", "tools", "files"];

#[derive(Subcommand)]
pub(crate) enum KeysCommand {
    /// Issue a key, and print it this once
    Create {
        #[command(flatten)]
        grant: GrantArgs,
        /// Take over an earlier key's notes and sessions; `keys list --json` shows each key's owner
        #[arg(long)]
        owner: Option<String>,
        /// Read an existing secret from standard input, in place of making one
        #[arg(long, conflicts_with = "sha256")]
        import: bool,
        /// Import a secret by its SHA-256, which is what LiteLLM stores
        #[arg(long, value_name = "HEX")]
        sha256: Option<String>,
    },
    /// Change what an issued key may do; its secret and its spending stay
    Update {
        #[command(flatten)]
        grant: GrantArgs,
        /// Limits to lift
        #[arg(long, value_name = "NAMES", value_delimiter = ',', value_parser = LIMITS)]
        unset: Vec<String>,
    },
    /// Give an issued key a new secret, and print it this once; its limits, spending and data stay
    Rotate {
        name: String,
        /// How long the old secret still works [default: 1h]
        #[arg(long, value_name = "DURATION")]
        overlap: Option<String>,
        #[command(flatten)]
        format: Format,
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
    #[command(flatten)]
    limits: LimitArgs,
    /// The team whose limits it shares
    #[arg(long, value_name = "NAME")]
    team: Option<String>,
    /// The tools, slash commands and skills that it may use, by name or pattern [for a new key: none]
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    tools: Option<Vec<String>>,
    /// The ids of files and vector stores at a provider that it may name, or patterns [for a new key: none]
    #[arg(long, value_name = "IDS", value_delimiter = ',')]
    files: Option<Vec<String>>,
    /// A date, a time such as 2027-01-31T12:00Z, or a duration such as 24h
    #[arg(long, value_name = "WHEN")]
    expires: Option<String>,
    #[command(flatten)]
    format: Format,
}

impl GrantArgs {
    fn fields(&self, is_new: bool) -> Value {
        let Self { tools, files, expires, team, .. } = self;
        let more =
            [("expires", json!(expires)), ("tools", json!(tools)), ("files", json!(files)), ("team", json!(team))];
        self.limits.fields(is_new, more)
    }
}

pub(crate) async fn run(context: &Context, command: KeysCommand) -> Result<(), CommandError> {
    let stores = context.stores()?;
    let admin = context.admin(&stores);
    match command {
        KeysCommand::Create { grant, owner, import, sha256 } => {
            let secret = import.then(read_secret).transpose()?;
            let mut fields = grant.fields(true);
            (fields["name"], fields["owner"]) = (grant.name.into(), owner.into());
            (fields["key"], fields["key_sha256"]) = (secret.into(), sha256.into());
            create(context, &admin, fields, grant.format).await
        }
        KeysCommand::Update { grant, unset } => {
            let (settings, patch) = (context.sources.load()?.settings, limits::with_unset(grant.fields(false), unset)?);
            let key = keys::update(&settings, &admin, &grant.name, &patch).await.map_err(admin_error)?;
            if grant.format.json { Ok(output::json(&key)?) } else { limits::print_changed("key", &key, &LIMITS) }
        }
        KeysCommand::Rotate { name, overlap, format } => {
            let key = keys::rotate(&admin, &name, json!({"overlap": overlap})).await.map_err(admin_error)?;
            if format.json {
                return Ok(output::json(&key)?);
            }
            output::line(plain(&key["key"]))?;
            output::note(format_args!(
                "That is the key `{name}`. Its old secret works until {}.",
                plain(&key["previous_expires"])
            ));
            Ok(())
        }
        KeysCommand::List(format) => {
            let keys = keys::list(&context.sources.load()?.settings, &stores, None).await?;
            if format.json {
                return Ok(output::json(&keys.into())?);
            }
            Ok(output::table(["NAME", "KEY", "STATUS", "SPENT", "LIMITS"], keys.iter().map(row))?)
        }
        KeysCommand::Revoke { name, forget } => {
            keys::revoke(&admin, &name, forget).await?;
            Ok(output::line(format_args!("The key `{name}` is revoked."))?)
        }
    }
}

/// Turns invalid input into a usage error, which exits with status 2.
pub(super) fn admin_error(error: AdminError) -> CommandError {
    if let AdminError::Invalid(message) = error { bad_usage(message) } else { error.into() }
}

/// Never an argument, since other users of the machine can read those.
fn read_secret() -> io::Result<String> {
    if io::stdin().is_terminal() {
        rpassword::prompt_password("The key's secret: ")
    } else {
        io::read_to_string(io::stdin())
    }
}

async fn create(context: &Context, admin: &Admin<'_>, fields: Value, format: Format) -> Result<(), CommandError> {
    let settings = context.sources.load()?.settings;
    let key = keys::create(&settings, admin, fields).await.map_err(admin_error)?;
    if format.json {
        return Ok(output::json(&key)?);
    }
    let name = plain(&key["name"]);
    match key["key"].as_str() {
        Some(secret) => {
            output::line(secret)?;
            output::note(format_args!("That is the key `{name}`. It cannot be shown again."));
        }
        None => output::line(format_args!("The key `{name}` is imported."))?,
    }
    if settings.server.admin_key.is_none() && settings.server.oidc.is_none() {
        output::note("Every caller needs a key from now on, and /admin needs server.admin_key.");
    }
    limits::warn(&key);
    Ok(())
}

fn row(key: &Value) -> [String; 5] {
    let hint = key["hint"].as_str().unwrap_or("(config)").to_owned();
    [plain(&key["name"]), hint, plain(&key["status"]), limits::spent(key), limits::summary(key, &LIMITS)]
}
