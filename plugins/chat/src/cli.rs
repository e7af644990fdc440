//! `waypost pairing`. It works directly on the database, so it needs no running server.

use std::io::{self, Write};

use clap::{ArgMatches, Command, arg};
use comfy_table::{Table, presets};
use futures_util::future::LocalBoxFuture;
use serde_json::json;
use waypost_registry::{Audited, CliCommand, CliHost, CommandError};
use waypost_support::documents::Store;

use crate::pairing::{self, PAIRED, PENDING, Person};
use crate::{error::Error, settings::Settings};

pub(crate) struct Pairing;

impl CliCommand for Pairing {
    fn definition(&self) -> Command {
        let platform = || arg!(<PLATFORM> "The platform's name, such as telegram");
        Command::new("pairing").about("Manage who may talk to the chat agent").subcommand_required(true).subcommands([
            Command::new("list").about("Show who is waiting, and who is paired").arg(arg!(--json "Print JSON")),
            Command::new("approve").about("Let a person in").args([platform(), arg!(<CODE> "The code that they got")]),
            Command::new("revoke")
                .about("Lock a person out")
                .args([platform(), arg!(<USER> "The id that `list` shows")]),
        ])
    }

    fn audited(&self) -> Audited {
        Audited { subcommands: &["approve", "revoke"], names: &["PLATFORM", "USER"] }
    }

    fn run<'a>(&'a self, args: &'a ArgMatches, cli: &'a dyn CliHost) -> LocalBoxFuture<'a, Result<(), CommandError>> {
        Box::pin(async {
            let Some((action, args)) = args.subcommand() else { return Ok(()) };
            let store = cli.host().await?.database().ok_or(Error::NoDatabase)?;
            let text = |name| args.try_get_one::<String>(name).ok().flatten().map_or("", String::as_str);
            let platform = text("PLATFORM").to_lowercase();
            let output = match action {
                "approve" => approve(&store, &platform, text("CODE")).await?,
                "revoke" => {
                    let is_listed = Settings::read(&cli.sources().load()?, &platform)?.lists(text("USER"));
                    revoke(&store, &platform, text("USER"), is_listed).await?
                }
                _ => list(&store, args.get_flag("json")).await?,
            };
            Ok(writeln!(io::stdout(), "{output}")?)
        })
    }
}

async fn approve(store: &Store, platform: &str, code: &str) -> Result<String, Error> {
    let advice = "A code lasts an hour. `waypost pairing list` shows those that are waiting";
    let unknown = || Error::Invalid(format!("nobody on {platform} has that code. {advice}"));
    let Person { user, name, .. } = pairing::approve(store, platform, code).await?.ok_or_else(unknown)?;
    Ok(format!("Paired {name} ({user}) on {platform}."))
}

async fn revoke(store: &Store, platform: &str, user: &str, is_listed: bool) -> Result<String, Error> {
    let was_known = pairing::revoke(store, platform, user).await?;
    if is_listed {
        let places = format!("platforms.{platform}.users or {}_ALLOWED_USERS", platform.to_uppercase());
        return Err(Error::Invalid(format!("the config still lets {user} in; remove them from {places}")));
    }
    if !was_known {
        return Err(Error::Invalid(format!(
            "{user} is not paired on {platform}; `waypost pairing list` shows the ids"
        )));
    }
    Ok(format!("Revoked {user} on {platform}."))
}

async fn list(store: &Store, as_json: bool) -> Result<String, Error> {
    let (pending, paired) = (pairing::list(store, PENDING).await?, pairing::list(store, PAIRED).await?);
    if as_json {
        return Ok(format!("{:#}", json!({"pending": pending, "paired": paired})));
    }
    if pending.is_empty() && paired.is_empty() {
        return Ok("Nobody is waiting or paired.".to_owned());
    }
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(["PLATFORM", "USER", "NAME", "STATE", "CODE", "SINCE"]);
    for Person { platform, user, name, code, since } in pending.into_iter().chain(paired) {
        let state = if code.is_some() { "pending" } else { "paired" };
        table.add_row([platform, user, name, state.to_owned(), code.unwrap_or_default(), format!("{since:.0}")]);
    }
    Ok(table.trim_fmt())
}
