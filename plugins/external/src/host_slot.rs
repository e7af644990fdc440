//! A shared handle to the host.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use waypost_registry::Host;

/// Empty until there is a host, which the first plugins start before.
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

    /// Now, or as soon as there is a host.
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
