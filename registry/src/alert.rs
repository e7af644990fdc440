use std::time::Duration;

/// A problem that needs the operator. It is raised repeatedly for as long as it lasts.
#[derive(Clone, Debug)]
pub struct Alert {
    /// The deduplication key, which is the same on every replica.
    pub subject: String,
    /// Must contain no secret and no part of a prompt.
    pub text: String,
    /// The problem counts as resolved once it has not been raised for this long.
    pub resolve_after: Duration,
}

pub trait AlertListener: Send + Sync {
    /// Must not block.
    fn raise(&self, alert: &Alert);
}
