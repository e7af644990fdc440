//! `waypost mcp login` and `logout`.

use std::io::{self, ErrorKind, Write};
use std::{fs, time::Duration};

use clap::{ArgMatches, Command, arg};
use futures_util::future::LocalBoxFuture;
use rmcp::transport::auth::{AuthorizationRequest, AuthorizationSession};
use tokio::time::timeout;
use url::Url;
use waypost_config::{Env, bad_usage};
use waypost_registry::{CliCommand, CliHost, CommandError};
use waypost_support::{Redirect, Terminal};

use crate::oauth::{LoginFile, discover};
use crate::{Location, OAuth, Remote, error::Error, remote, settings::Section};

const LOGIN_TIMEOUT: Duration = Duration::from_secs(900);

pub(crate) struct McpCommand;

impl CliCommand for McpCommand {
    fn definition(&self) -> Command {
        let action = |name, about| Command::new(name).about(about).arg(arg!(<NAME> "Its name under mcp_servers"));
        Command::new("mcp")
            .about("Log in to an MCP server that has `auth: oauth`")
            .subcommand(action("login", "Log in with a browser, and save the login"))
            .subcommand(action("logout", "Delete the saved login"))
            .subcommand_required(true)
            .arg_required_else_help(true)
    }

    fn run<'a>(&'a self, args: &'a ArgMatches, host: &'a dyn CliHost) -> LocalBoxFuture<'a, Result<(), CommandError>> {
        Box::pin(async {
            let Some((action, args)) = args.subcommand() else { return Ok(()) };
            let (name, config) = (args.get_one::<String>("NAME").cloned().unwrap_or_default(), host.sources().load()?);
            let server = Section::read(&config, &mut Vec::new())?.servers.into_iter().find(|it| it.name == name);
            let Some(Location::Remote(remote @ Remote { oauth: Some(oauth), .. })) =
                server.as_ref().map(|it| &it.location)
            else {
                return Err(bad_usage(format!("mcp_servers has no `{name}` with a `url` and `auth: oauth`")));
            };
            if action == "logout" {
                return match fs::remove_file(&oauth.file) {
                    Err(error) if error.kind() != ErrorKind::NotFound => Err(error.into()),
                    _ => Ok(writeln!(io::stdout(), "Logged out of {name}.")?),
                };
            }
            let outcome = timeout(LOGIN_TIMEOUT, log_in(remote, oauth, &config.env)).await;
            let outcome = outcome.map_err(|_| "the login was not approved in time; run the command again")?;
            outcome.map_err(|error| format!("MCP server `{name}`: {error}"))?;
            Ok(writeln!(io::stdout(), "Logged in to {name}. A running server connects within a minute.")?)
        })
    }
}

async fn log_in(remote: &Remote, oauth: &OAuth, env: &Env) -> Result<(), CommandError> {
    let mut manager = discover(remote, &remote::client(remote, env).await?).await?;
    let address = Url::parse(&format!("http://127.0.0.1:{}/callback", oauth.redirect_port))?;
    let mut redirect =
        Redirect::listen(address, None).await.map_err(|error| format!("{error}; change `redirect_port`"))?;
    let scopes: Vec<_> = match &oauth.scope {
        Some(scope) => scope.split_whitespace().map(str::to_owned).collect(),
        None => manager.select_scopes(None, &[]),
    };

    let (client_id, registered_secret) = match oauth.client_id.clone() {
        Some(id) => (id, None),
        None => {
            let scopes: Vec<_> = scopes.iter().map(String::as_str).collect();
            let registered = manager.register_client("Waypost", redirect.uri.as_str(), &scopes).await;
            let unregistered =
                Error::Setup("it did not let Waypost register; set `oauth.client_id` to an app of yours");
            registered.map(|it| (it.client_id, it.client_secret)).map_err(|_| unregistered)?
        }
    };
    let mut request = AuthorizationRequest::new(redirect.uri.as_str()).with_preregistered_client(client_id);
    if let Some(secret) = oauth.client_secret.as_ref().or(registered_secret.as_ref()) {
        request = request.with_client_secret(secret);
    }
    let url = remote.url.to_string();
    manager.set_credential_store(LoginFile { path: oauth.file.clone(), url, client_secret: registered_secret });
    let session = AuthorizationSession::new(manager, request.with_scopes(scopes)).await;
    let session = session.map_err(|_| Error::Login("starting the login"))?;

    let page = Url::parse(session.get_authorization_url())?;
    redirect.state = page.query_pairs().find(|(key, _)| key == "state").map(|(_, state)| state.into_owned());
    let print = |text: &str| _ = writeln!(io::stderr(), "{text}");
    let back = redirect.wait(page.as_str(), &Terminal { print: &print, read_line: &Terminal::stdin_line }).await?;
    if back.query_pairs().any(|(key, _)| key == "error") {
        return Err(Error::Setup("the login was refused in the browser").into());
    }
    session.handle_callback_url(back.as_str()).await.map_err(|_| Error::Login("exchanging the code"))?;
    Ok(())
}
