//! `waypost serve`: startup, config reload and graceful shutdown.

use std::{future, io, net::SocketAddr, pin::pin, sync::Arc, time::Duration};

use futures_util::{
    FutureExt,
    future::{LocalBoxFuture, join, join_all, select},
};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    time::MissedTickBehavior,
};
use waypost_config::{Config, ConfigError, Sources, Watch};
use waypost_proxy::{Gateway, Runtime};
use waypost_registry::{CliHost, CommandError, Host};

use super::banner;
use crate::{context::Context, logging, output};

const WATCH_EVERY: Duration = Duration::from_millis(250);
const TICK_EVERY: Duration = Duration::from_secs(1);

pub(crate) async fn serve(context: &Context) -> Result<(), CommandError> {
    let mut watch = Watch::new(&context.sources);
    let config = context.sources.load()?;
    watch.follow(&config);
    context.logs.set(logging::start(&config.env)?).ok();
    let configured = config.settings.server.listen;
    let (gateway, listener) = start(context, config.clone()).await?;
    let bound = listener.local_addr()?;

    let print_banner = banner::print(&gateway, config, base_url(bound));
    let reloads = reload_on_change(context, watch, gateway.clone(), (configured, bound))?;
    let services = run_services(gateway.host(), stop_signals(1)?);
    run(gateway.clone(), listener, async { _ = tokio::join!(print_banner, reloads, services) }).await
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
        async move {
            self.logs.set(logging::start(&self.sources.process_env)?).ok();
            let (gateway, listener) = start(self, config).await?;
            let banner = make_banner(&base_url(listener.local_addr()?));
            run(gateway, listener, async { _ = output::line(banner) }).await
        }
        .boxed_local()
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
    runtime.warnings.iter().for_each(|warning| output::note(format_args!("warning: {warning}")));
    Ok((context.start(runtime).await?, listener))
}

/// Compiles with the bound address in place of the configured one, since the exposure and loop checks depend on it.
async fn compile(context: &Context, mut config: Config, bound: SocketAddr) -> Result<Runtime, ConfigError> {
    config.settings.server.listen = bound;
    Runtime::check_exposure(&config.settings)?;
    context.compile(&config).await
}

/// Serves, and runs `background`, until a stop signal. A second signal skips the wait for requests in flight.
async fn run(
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

fn base_url(address: SocketAddr) -> String {
    format!("http://{}/v1", reachable(address))
}

/// The address at which a local client reaches a server that listens on `address`.
pub(super) fn reachable(mut address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() {
        address.set_ip([127, 0, 0, 1].into());
    }
    address
}
