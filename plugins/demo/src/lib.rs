//! `waypost demo`: a chain over two simulated providers, to watch a fallback without a key.

mod simulated;
mod traffic;

use std::sync::atomic::{AtomicBool, Ordering};
use std::{net::SocketAddr, sync::Arc};

use clap::{ArgMatches, Command, arg, value_parser};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, LocalBoxFuture};
use waypost_config::{Config, ConfigError, Env};
use waypost_registry::{CliCommand, CliHost, CommandError, Host, Plugin, Registries};

const CONFIG: &str = "
model: {provider: simulated-flaky}
providers:
  simulated-flaky: {base_url: 'simulated://flaky', default_model: simulated, discover_models: false}
  simulated-steady: {base_url: 'simulated://steady', default_model: simulated, discover_models: false}
  simulated-busy: {base_url: 'simulated://busy', cost: {input: 5, output: 25}, discover_models: false}
  simulated-cloud: {base_url: 'simulated://cloud', cost: {input: 3, output: 15}, discover_models: false}
routes:
  smart: [simulated-busy:large, simulated-cloud:large, simulated-steady:small]
  cheap: [simulated-steady:small, simulated-cloud:medium]
auxiliary: {title_generation: {model: 'simulated-cloud:medium', fallback_chain: [simulated-steady:small]}}
fallback_providers:
  - {provider: simulated-steady, model: simulated}
routing: {retries: 0}
";

#[derive(Clone, Default)]
pub struct Demo {
    is_running: Arc<AtomicBool>,
}

impl Plugin for Demo {
    fn name(&self) -> &'static str {
        "demo"
    }

    fn register(&self, _: &Config, registries: &mut Registries) -> Result<(), ConfigError> {
        registries.transport_builders.add("simulated", Arc::new(simulated::Simulated::default()));
        Ok(())
    }

    fn attach(&self, host: Arc<dyn Host>) -> BoxFuture<'_, ()> {
        if self.is_running.load(Ordering::Relaxed) {
            tokio::spawn(traffic::run(host));
        }
        async {}.boxed()
    }

    fn cli_commands(&self) -> Vec<Box<dyn CliCommand>> {
        vec![Box::new(self.clone())]
    }
}

impl CliCommand for Demo {
    fn definition(&self) -> Command {
        let listen = arg!(--listen <ADDR> "The address to serve on [default: 127.0.0.1:4100]");
        let about = "Serve two simulated providers, the first one flaky, to watch a fallback; needs no key";
        Command::new("demo").about(about).arg(listen.value_parser(value_parser!(SocketAddr)))
    }

    fn run<'a>(&'a self, args: &'a ArgMatches, host: &'a dyn CliHost) -> LocalBoxFuture<'a, Result<(), CommandError>> {
        Box::pin(async {
            // Use a temporary home and a clean environment, so that the demo can't touch the user's keys or ledger.
            let home = tempfile::tempdir()?;
            let env = Env::from_iter([("WAYPOST_HOME".to_owned(), home.path().display().to_string())]);
            let mut config = Config::from_yaml(CONFIG, env)?;
            if let Some(listen) = args.get_one("listen") {
                config.settings.server.listen = *listen;
            }
            self.is_running.store(true, Ordering::Relaxed);
            host.serve(config, banner).await
        })
    }
}

fn banner(base_url: &str) -> String {
    let origin = base_url.trim_end_matches("/v1");
    format!(
        r#"Waypost demo on {base_url}

No real model is behind this: every provider is simulated.
simulated-flaky fails every other call, starting with the first, and simulated-steady then answers.
Run this twice in another terminal, and compare the x-waypost-* headers:

  curl -i {base_url}/chat/completions -d '{{"messages": [{{"role": "user", "content": "Hello"}}]}}'

Simulated callers fill the console at {origin}/ui
"#
    )
}
