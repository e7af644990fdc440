//! The banner that `serve` prints at startup.

use std::io;

use waypost_config::Config;
use waypost_proxy::Gateway;
use waypost_routing::{RouteQuery, Target};

use super::credentials;
use crate::output::line;

pub(super) async fn print(gateway: &Gateway, config: Config, base_url: String) -> io::Result<()> {
    let runtime = gateway.runtime();
    line(format_args!("Waypost {} is serving {base_url}\n", env!("CARGO_PKG_VERSION")))?;
    match &config.file {
        Some(file) => line(format_args!("  config     {}", file.display()))?,
        None => line("  config     none (`waypost init` writes one)")?,
    }
    if !runtime.unused.is_empty() {
        line("             has settings with no effect, which `waypost check` names")?;
    }
    let listen = config.settings.server.listen.ip();
    if listen.is_unspecified() {
        line(format_args!("  listening  on every interface ({listen})"))?;
    }
    let set_up = runtime.snapshot.providers().filter(|provider| provider.is_set_up());
    let found: Vec<String> = set_up
        .filter_map(|provider| Some(format!("{} ({})", provider.id, credentials(provider.client.as_ref().ok()?))))
        .collect();
    if !found.is_empty() {
        line(format_args!("  providers  {}", found.join(", ")))?;
    }
    match runtime.snapshot.plan(&RouteQuery::default()).await {
        Ok(plan) => {
            let chain: Vec<String> = plan.targets.iter().map(Target::to_string).collect();
            line(format_args!("  auto       {} ({})", chain.join(" -> "), plan.reason))?;
        }
        Err(error) => line(format_args!("\nRequests will fail for now: {error}."))?,
    }
    let key = if gateway.needs_key() { "YOUR_WAYPOST_KEY" } else { "unused" };
    line("\nIn a client's shell, paste this and ask for the model `auto`:\n")?;
    line(format_args!("  export OPENAI_BASE_URL={base_url} OPENAI_API_KEY={key}\n"))
}
