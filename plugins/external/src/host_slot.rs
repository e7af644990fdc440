//! A shared handle to the [`Host`], through which plugins call back into Waypost.

use std::sync::Arc;

use parking_lot::Mutex;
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
        let mut slot = self.0.lock();
        if slot.wants_reload {
            host.reload();
        }
        slot.host = Some(host);
    }

    /// Reloads the config now, or as soon as a host is attached.
    pub(crate) fn reload(&self) {
        let mut slot = self.0.lock();
        slot.wants_reload = true;
        slot.host.iter().for_each(|host| host.reload());
    }

    pub(crate) fn get(&self) -> Option<Arc<dyn Host>> {
        self.0.lock().host.clone()
    }
}
