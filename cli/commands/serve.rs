//! `waypost serve`: startup, config reload and graceful shutdown.

use std::{future, io, net::SocketAddr, pin::pin, sync::Arc, time::Duration};

use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, join, join_all, select};
use tokio::signal::unix::{SignalKind, signal};
use tokio::{net::TcpListener, time::MissedTickBehavior};
use waypost_config::{Config, ConfigError, Sources, Watch};
use waypost_proxy::{Gateway, Runtime};
use waypost_registry::{CliHost, CommandError, Host};
use waypost_routing::{RouteQuery, Target};

use super::credentials;
use crate::output::{line, note};
use crate::{context::Context, logging};

const WATCH_EVERY: Duration = Duration::from_millis(250);
const TICK_EVERY: Duration = Duration::from_secs(1);

pub(crate) async fn run(context: &Context) -> Result<(), CommandError> {
    let mut watch = Watch::new(&context.sources);
    let config = context.sources.load()?;
    watch.follow(&config);
    context.logs.set(logging::start(&config.env)?).ok();
    let configured = config.settings.server.listen;
    let (gateway, listener) = start(context, config.clone()).await?;
    let bound = listener.local_addr()?;

    let banner = print_banner(&gateway, config, base_url(&gateway, bound));
    let reloads = reload_on_change(context, watch, gateway.clone(), (configured, bound))?;
    let services = run_services(gateway.host(), stop_signals(1)?);
    serve_until_stopped(gateway.clone(), listener, async { _ = tokio::join!(banner, reloads, services) }).await
}

/// Ticks the plugins' background services until `stop`, so that a draining server starts no new work.
async fn run_services(host: Arc<dyn Host>, stop: impl Future<Output = ()>) {
    let mut ticks = tokio::time::interval(TICK_EVERY);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
    let ticking = async {
        loop {
            ticks.tick().await;
            let registries = host.registries();
            join_all(registries.services.iter().map(|(_, service)| service.tick(host.clone()))).await;
        }
    };
    tokio::select! {
        () = stop => {}
        () = ticking => {}
    }
}

async fn drain_services(gateway: Arc<Gateway>, stop: impl Future<Output = ()>) {
    stop.await;
    let runtime = gateway.runtime();
    let drained = join_all(runtime.registries.services.iter().map(|(_, service)| service.drained()));
    tokio::time::timeout(runtime.settings.server.drain_timeout, drained).await.ok();
}

impl CliHost for Context {
    fn sources(&self) -> &Sources {
        &self.sources
    }

    fn log(&self) -> Result<(), CommandError> {
        self.logs.set(logging::start(&self.sources.load()?.env)?).ok();
        Ok(())
    }

    fn host(&self) -> LocalBoxFuture<'_, Result<Arc<dyn Host>, CommandError>> {
        async { Ok(self.start(self.runtime().await?).await?.host()) }.boxed_local()
    }

    fn serve(&self, config: Config, make_banner: fn(&str) -> String) -> LocalBoxFuture<'_, Result<(), CommandError>> {
        Box::pin(async move {
            self.logs.set(logging::start(&self.sources.process_env)?).ok();
            let (gateway, listener) = start(self, config).await?;
            let banner = make_banner(&base_url(&gateway, listener.local_addr()?));
            serve_until_stopped(gateway, listener, async { _ = line(banner) }).await
        })
    }
}

async fn start(context: &Context, config: Config) -> Result<(Arc<Gateway>, TcpListener), CommandError> {
    // Each stream holds two sockets, and the usual soft limit is 1,024.
    rlimit::increase_nofile_limit(u64::MAX).ok();
    let configured = config.settings.server.listen;
    Runtime::check_exposure(&config.settings)?;
    let listener = waypost_proxy::bind(configured)
        .map_err(|error| format!("cannot listen on {configured}: {error}. Choose another address with --listen"))?;
    let runtime = compile(context, config, listener.local_addr()?).await?;
    runtime.warnings.iter().for_each(|warning| note(format_args!("warning: {warning}")));
    let gateway = context.start(runtime).await?;
    gateway.start_sign_on().await;
    Ok((gateway, listener))
}

/// Compiles with the bound address in place of the configured one, since the exposure and loop checks depend on it.
async fn compile(context: &Context, mut config: Config, bound: SocketAddr) -> Result<Runtime, ConfigError> {
    config.settings.server.listen = bound;
    Runtime::check_exposure(&config.settings)?;
    context.compile(&config).await
}

/// Serves, and runs `background`, until a stop signal. A second signal skips the wait for requests in flight.
async fn serve_until_stopped(
    gateway: Arc<Gateway>,
    listener: TcpListener,
    background: impl Future<Output = ()>,
) -> Result<(), CommandError> {
    let stop = stop_signals(1)?.map(|()| tracing::info!("stopping"));
    let (drained, forced) = (pin!(drain_services(gateway.clone(), stop_signals(1)?)), pin!(stop_signals(2)?));
    // The server task always runs to completion, because it writes the records of the requests that it cuts off.
    let serving = tokio::spawn(waypost_proxy::serve(gateway, listener, stop, stop_signals(2)?));
    tokio::select! {
        (stopped, _) = join(serving, select(drained, forced)) => stopped?,
        () = background.then(|()| future::pending()) => {}
    }
    Ok(())
}

fn stop_signals(count: usize) -> io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        for _ in 0..count {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
        }
    })
}

fn reload_on_change(
    context: &Context,
    mut watch: Watch,
    gateway: Arc<Gateway>,
    (configured, bound): (SocketAddr, SocketAddr),
) -> io::Result<impl Future<Output = ()>> {
    let mut hangup = signal(SignalKind::hangup())?;
    Ok(async move {
        loop {
            let wanted = tokio::select! {
                _ = hangup.recv() => true,
                () = gateway.reload_wanted.notified() => true,
                () = tokio::time::sleep(WATCH_EVERY) => false,
            };
            if watch.changed() || wanted {
                let reloaded = async {
                    let config = context.sources.load()?;
                    watch.follow(&config);
                    if config.settings.server.listen != configured {
                        tracing::warn!("server.listen changes only at a restart; still serving on {bound}");
                    }
                    compile(context, config, bound).await
                };
                gateway.reload(reloaded.await);
            }
        }
    })
}

fn base_url(gateway: &Gateway, address: SocketAddr) -> String {
    let scheme = if gateway.runtime().settings.server.tls.is_some() { "https" } else { "http" };
    format!("{scheme}://{}/v1", reachable(address))
}

/// The address at which a local client reaches a server that listens on `address`.
pub(super) fn reachable(mut address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() {
        address.set_ip([127, 0, 0, 1].into());
    }
    address
}

async fn print_banner(gateway: &Gateway, config: Config, base_url: String) -> io::Result<()> {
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
