//! A shared handle to the [`Host`], through which plugins call back into Waypost.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use waypost_registry::Host;

/// Empty at first, because plugins start before the host is built.
#[derive(Clone, Default)]
pub(crate) struct HostSlot(Arc<Mutex<Slot>>);

#[derive(Default)]
struct Slot {
    host: Option<Arc<dyn Host>>,
    wants_reload: bool,
}

impl HostSlot {
    pub(crate) fn attach(&self, host: Arc<dyn Host>) {
        let mut slot = self.lock();
        if slot.wants_reload {
            host.reload();
        }
        slot.host = Some(host);
    }

    /// Reloads the config now, or as soon as a host is attached.
    pub(crate) fn reload(&self) {
        let mut slot = self.lock();
        slot.wants_reload = true;
        slot.host.iter().for_each(|host| host.reload());
    }

    pub(crate) fn get(&self) -> Option<Arc<dyn Host>> {
        self.lock().host.clone()
    }

    fn lock(&self) -> MutexGuard<'_, Slot> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
