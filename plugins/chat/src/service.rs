//! Starts and stops a poller for each platform of the current config.

use std::{collections::HashMap, mem, sync::Arc, time::Duration};

use futures_util::{FutureExt, future::BoxFuture, future::join_all};
use parking_lot::Mutex;
use tokio::{sync::watch, task::JoinHandle, time::timeout};
use waypost_registry::{Host, Service};

use crate::bot::{Bot, Stage};
use crate::{poller, settings::Settings};

const STOP_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) struct ChatService {
    pub(crate) settings: HashMap<String, Arc<Settings>>,
    pub(crate) pollers: Arc<Pollers>,
}

/// They outlive a reload, so that it interrupts no turn.
#[derive(Default)]
pub(crate) struct Pollers(Mutex<HashMap<String, Running>>);

struct Running {
    bot: watch::Sender<Bot>,
    stage: watch::Sender<Stage>,
    task: JoinHandle<()>,
}

impl Service for ChatService {
    fn tick(&self, host: Arc<dyn Host>) -> BoxFuture<'_, ()> {
        let (mut pollers, registries) = (self.pollers.0.lock(), host.registries());
        pollers.retain(|_, running| !running.task.is_finished());
        for (_, running) in pollers.iter().filter(|(name, _)| !self.settings.contains_key(*name)) {
            running.stage.send_replace(Stage::Draining);
        }
        for (name, settings) in &self.settings {
            let (Some(platform), Some(store)) = (registries.chat_platforms.get(name), host.database()) else {
                continue;
            };
            let (platform, settings) = (platform.clone(), settings.clone());
            let bot = Bot { name: name.as_str().into(), platform, settings, host: host.clone(), store };
            if let Some(running) = pollers.get(name) {
                running.bot.send_replace(bot);
            } else {
                let (bot, stage) = (watch::Sender::new(bot), watch::Sender::new(Stage::Running));
                let task = tokio::spawn(poller::run(bot.subscribe(), stage.subscribe()));
                pollers.insert(name.clone(), Running { bot, stage, task });
            }
        }
        async {}.boxed()
    }

    fn drained(&self) -> BoxFuture<'_, ()> {
        let stages: Vec<_> = self.pollers.0.lock().values().map(|running| running.stage.clone()).collect();
        let drain = |stage: watch::Sender<Stage>| async move {
            stage.send_replace(Stage::Draining);
            stage.closed().await;
        };
        join_all(stages.into_iter().map(drain)).map(drop).boxed()
    }
}

impl Pollers {
    /// Interrupts the turns in progress, and waits for the pollers to release their leases.
    pub(crate) async fn stop(&self) {
        let pollers = mem::take(&mut *self.0.lock());
        let stop = |Running { stage, task, .. }| async move {
            stage.send_replace(Stage::Stopped);
            timeout(STOP_TIMEOUT, task).await.ok();
        };
        join_all(pollers.into_values().map(stop)).await;
    }
}
