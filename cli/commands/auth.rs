//! `waypost auth`: the providers' keys and logins.

use std::io::{self, IsTerminal, Read};

use serde_json::json;
use waypost_config::{AuthFile, ConfigError, Saved, bad_usage};
use waypost_plugin_credentials::oauth::{Client, Error};
use waypost_plugin_credentials::pool_label;
use waypost_registry::Audited;
use waypost_registry::{CommandError, Registries, store::unix_millis};
use waypost_routing::Notice;
use waypost_support::{PluginIo, Terminal};

use crate::context::{Context, unresolved};
use crate::{args::Format, output};

const MAX_KEY_BYTES: usize = 16 << 10;

#[derive(clap::Subcommand)]
pub(crate) enum AuthCommand {
    /// Save a key, from a hidden prompt or standard input
    Add {
        provider: String,
        /// The key; other users of this machine can see a command's arguments
        #[arg(long, value_name = "KEY", allow_hyphen_values = true)]
        api_key: Option<String>,
        /// A name for it [default: key-1, key-2, ...]
        #[arg(long, value_parser = label)]
        label: Option<String>,
    },
    /// Log in through a browser
    Login {
        provider: String,
        /// A name for it; a second login under one name replaces the first
        #[arg(long, value_parser = label, default_value = "login")]
        label: String,
    },
    /// List each provider's credentials, in the order of its pool
    List {
        provider: Option<String>,
        #[command(flatten)]
        format: Format,
    },
    /// Forget a saved key or login
    Remove {
        provider: String,
        /// Needed if the provider has several
        label: Option<String>,
    },
    /// Show which credentials are ready, cooling or set aside
    Status {
        provider: Option<String>,
        #[command(flatten)]
        format: Format,
    },
    /// Put every credential and model back in use, on running servers too
    Reset { provider: Option<String> },
}

pub(crate) const AUDITED: Audited =
    Audited { subcommands: &["add", "login", "remove", "reset"], names: &["provider", "label"] };

pub(crate) async fn run(context: &Context, command: AuthCommand) -> Result<(), CommandError> {
    match command {
        AuthCommand::Add { provider, api_key, label } => add(context, &provider, api_key, label).await,
        AuthCommand::Login { provider, label } => log_in(context, &provider, label).await,
        AuthCommand::List { provider, format } => list(context, provider.as_deref(), format).await,
        AuthCommand::Remove { provider, label } => remove(context, &provider, label.as_deref()).await,
        AuthCommand::Status { provider, format } => status(context, provider.as_deref(), format).await,
        AuthCommand::Reset { provider } => reset(context, provider.as_deref()).await,
    }
}

fn label(text: &str) -> Result<String, &'static str> {
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.@".contains(c));
    let label = (is_plain && (1..=64).contains(&text.len())).then(|| text.to_owned());
    label.ok_or("use up to 64 letters, digits, `-`, `_`, `.` and `@`")
}

/// Resolves a provider name. Config warnings are not printed, since most are about the credential being added.
async fn provider_id(context: &Context, name: &str) -> Result<String, CommandError> {
    let snapshot = context.compile(&context.sources.load()?).await?.snapshot;
    Ok(snapshot.provider(name).map_err(unresolved)?.id.to_string())
}

async fn add(context: &Context, name: &str, key: Option<String>, label: Option<String>) -> Result<(), CommandError> {
    let id = provider_id(context, name).await?;
    let key = key.map_or_else(|| read_key(&id), Ok)?;
    let key = key.trim_start_matches('\u{feff}').trim();
    if !(1..=MAX_KEY_BYTES).contains(&key.len()) || !key.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(bad_usage("expected one key: a line of ASCII with no spaces, on standard input or in --api-key"));
    }
    if key.starts_with(['"', '\'']) || key.contains("_KEY=") || key.contains("_TOKEN=") {
        return Err(bad_usage("that is more than a key; leave out the quotes and any `NAME=` before it"));
    }

    let mut file = AuthFile::lock(&context.sources.home).map_err(ConfigError::from)?;
    let pool = file.contents.credentials.entry(id.clone()).or_default();
    if let Some(same) = pool.iter().find(|saved| saved.key.as_deref() == Some(key)) {
        return Ok(output::line(format_args!("{id} has this key already, as {}.", same.label))?);
    }
    let is_free = |label: &String| pool.iter().all(|saved| saved.label != *label);
    let label = label.or_else(|| (1..).map(|number| format!("key-{number}")).find(is_free)).unwrap_or_default();
    if !is_free(&label) {
        return Err(bad_usage(format!("{id} has a `{label}`; first run `waypost auth remove {id} {label}`")));
    }
    pool.push(Saved { label: label.clone(), key: Some(key.to_owned()), ..Saved::default() });
    file.save()?;
    Ok(output::line(format_args!("Saved {} for {id} as {label}.", masked(key)))?)
}

fn read_key(provider: &str) -> io::Result<String> {
    if io::stdin().is_terminal() {
        return rpassword::prompt_password(format!("Key for {provider} (hidden): "));
    }
    let mut bytes = Vec::new();
    io::stdin().take(2 * MAX_KEY_BYTES as u64).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

async fn log_in(context: &Context, name: &str, label: String) -> Result<(), CommandError> {
    let config = context.sources.load()?;
    let snapshot = context.compile(&config).await?.snapshot;
    let provider = snapshot.provider(name).map_err(unresolved)?;
    let (id, oauth) = (&provider.id, provider.oauth());
    if let (Some(login), None) = (&provider.spec.cli_login, &oauth.client_id) {
        let unless = format!("unless providers.{id}.oauth has a client_id");
        return Err(bad_usage(format!("{id} uses the login from `{}`, {unless}", login.command)));
    }
    let client = Client::new(id, oauth, PluginIo::new(&config.env, &Registries::load(&context.plugins, &config)?));
    let terminal = Terminal { print: &|text| output::note(text), read_line: &Terminal::stdin_line };
    let saved = client.log_in(&terminal).await.map_err(|error| match error {
        Error::NoLogin(_) | Error::Setting { .. } => bad_usage(error.to_string()),
        other => other.into(),
    })?;

    let mut file = AuthFile::lock(&config.home).map_err(ConfigError::from)?;
    let pool = file.contents.credentials.entry(id.to_string()).or_default();
    let saved = Saved { label: label.clone(), ..saved };
    match pool.iter_mut().find(|old| old.label == label) {
        Some(old) => *old = saved,
        None => pool.push(saved),
    }
    file.save()?;
    Ok(output::line(format_args!("Logged in to {id}, and saved that as {label}."))?)
}

async fn list(context: &Context, only: Option<&str>, format: Format) -> Result<(), CommandError> {
    let (file, snapshot) = (context.sources.load()?.auth, context.runtime().await?.snapshot);
    let only = only.map(|name| snapshot.provider(name)).transpose().map_err(unresolved)?;
    let mut rows = Vec::new();
    for provider in snapshot.providers() {
        let is_saved = |label: &str| file.of(&provider.id).iter().any(|saved| pool_label(saved) == label);
        let pool = provider.client.iter().flat_map(|client| &client.credentials);
        let others = pool.filter(|credential| credential.is_key() && !is_saved(&credential.label));
        rows.extend(others.map(|credential| (&*provider.id, &*credential.label, None)));
    }
    for (id, pool) in &file.credentials {
        let shown = |saved: &Saved| saved.key.as_deref().map_or("OAuth tokens".to_owned(), masked);
        rows.extend(pool.iter().map(|saved| (id.as_str(), saved.label.as_str(), Some(shown(saved)))));
    }
    rows.retain(|(id, ..)| only.is_none_or(|provider| *provider.id == **id));
    rows.sort_by_key(|(id, ..)| *id);

    if format.json {
        let rows = rows.iter().map(|(id, label, saved)| json!({"provider": id, "label": label, "saved": saved}));
        return Ok(output::json(&rows.collect())?);
    }
    if rows.is_empty() {
        output::note("There are no credentials. Save one with `waypost auth add PROVIDER`.");
        return Ok(());
    }
    let rows = rows.into_iter().map(|(id, label, saved)| [id.into(), label.into(), saved.unwrap_or("-".into())]);
    Ok(output::table(["PROVIDER", "LABEL", "SAVED"], rows)?)
}

async fn remove(context: &Context, name: &str, label: Option<&str>) -> Result<(), CommandError> {
    let mut file = AuthFile::lock(&context.sources.home).map_err(ConfigError::from)?;
    // A provider that was removed from the config can still have saved credentials.
    let id =
        if file.contents.credentials.contains_key(name) { name.to_owned() } else { provider_id(context, name).await? };
    let pool = file.contents.credentials.entry(id.clone()).or_default();
    let is_meant = |saved: &Saved| label.map_or(pool.len() == 1, |it| it == saved.label || it == pool_label(saved));
    let Some(at) = pool.iter().position(is_meant) else {
        let labels = pool.iter().map(|saved| saved.label.as_str()).collect::<Vec<_>>().join(", ");
        return Err(bad_usage(match pool.is_empty() {
            true => format!("nothing is saved for {id}; remove any other key from the config or the environment"),
            false => format!(
                "name one of the credentials saved for {id}: {labels}. Any other is in the config or the environment"
            ),
        }));
    };
    let removed = pool.remove(at).label;
    file.contents.credentials.retain(|_, pool| !pool.is_empty());
    file.save()?;
    Ok(output::line(format_args!("Removed {removed} from {id}. It stays valid until the provider revokes it."))?)
}

/// Masks a key for display. The last four characters are shown only if the key is long enough to stay secret.
fn masked(key: &str) -> String {
    format!("****{}", if key.len() >= 20 { key.get(key.len() - 4..).unwrap_or_default() } else { "" })
}

/// This and `reset` work through the database, where servers publish credential health.
async fn status(context: &Context, only: Option<&str>, format: Format) -> Result<(), CommandError> {
    let runtime = context.runtime().await?;
    let only = only.map(|name| runtime.snapshot.provider(name)).transpose().map_err(unresolved)?;
    let notices = runtime.stores.notices().await?;
    let mut rows = Vec::new();
    for provider in runtime.snapshot.providers().filter(|it| only.map_or(it.is_set_up(), |only| only.id == it.id)) {
        for credential in provider.client.iter().flat_map(|client| &client.credentials) {
            let about_it = notices.iter().filter(|notice| {
                let subject = notice.subject().filter(|subject| subject.is_at(Some(&provider.id)));
                subject.is_some_and(|subject| subject.credential_id() == Some(credential.id()))
            });
            let problems: Vec<_> = about_it.filter_map(problem).collect();
            let status = if problems.is_empty() { "ready".to_owned() } else { problems.join("; ") };
            rows.push([provider.id.to_string(), credential.label.to_string(), status]);
        }
    }
    if format.json {
        let row =
            |[provider, label, status]: [String; 3]| json!({"provider": provider, "label": label, "status": status});
        return Ok(output::json(&rows.into_iter().map(row).collect())?);
    }
    Ok(output::table(["PROVIDER", "LABEL", "STATUS"], rows)?)
}

fn problem(notice: &Notice) -> Option<String> {
    match notice {
        Notice::Cooling { subject, until_unix_millis } => {
            let seconds = (until_unix_millis - unix_millis()) / 1000;
            Some(format!("cooling for {seconds} s on {}", subject.model.as_deref()?))
        }
        Notice::Revoked { .. } => Some("revoked: replace it, or run `waypost auth reset`".to_owned()),
        Notice::Recovered { .. } | Notice::Learned { .. } | Notice::Reset { .. } => None,
    }
}

async fn reset(context: &Context, only: Option<&str>) -> Result<(), CommandError> {
    let runtime = context.runtime().await?;
    let provider = only.map(|name| runtime.snapshot.provider(name)).transpose().map_err(unresolved)?;
    runtime.stores.post(Notice::Reset { provider: provider.map(|provider| provider.id.clone()) }).await?;
    Ok(output::line("Reset. A running server follows within a second.")?)
}
