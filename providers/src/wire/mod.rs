//! Low-level formats that know nothing of any dialect: JSON, server-sent events, ids and file types.

pub(crate) mod file_type;
pub mod ids;
pub mod json;
pub mod sse;

pub(crate) fn unix_time() -> u64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_secs())
}
