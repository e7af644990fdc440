//! Queries for single ledger entries, a page at a time.

/// A row's place in the order of time. The id orders the rows of one millisecond.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub unix_millis: i64,
    pub id: i64,
}

/// The newest `limit` rows in a range of time.
#[derive(Clone, Copy, Debug)]
pub struct Page {
    /// `since` and `until` are inclusive, in Unix milliseconds.
    pub since: Option<i64>,
    pub until: Option<i64>,
    /// The last row of the previous page.
    pub before: Option<Position>,
    pub limit: u32,
}

impl Default for Page {
    fn default() -> Self {
        Self { since: None, until: None, before: None, limit: 100 }
    }
}

/// An entry must match every filter that is set.
#[derive(Clone, Debug, Default)]
pub struct EntryQuery {
    pub request_id: Option<String>,
    pub key: Option<String>,
    pub team: Option<String>,
    pub user: Option<String>,
    pub outcome: Option<String>,
    pub page: Page,
    /// Prompts can be large, so they are read only on request.
    pub with_prompts: bool,
}
