ALTER TABLE waypost_entries ADD COLUMN team TEXT NOT NULL DEFAULT '';
ALTER TABLE waypost_entries ADD COLUMN route TEXT NOT NULL DEFAULT '';
ALTER TABLE waypost_entries ADD COLUMN end_user TEXT NOT NULL DEFAULT '';
ALTER TABLE waypost_entries ADD COLUMN tags TEXT NOT NULL DEFAULT '';

-- A search uses one index. The columns after the time let it apply its other filters without reading the rows.
-- An index with a condition is open only to a query that repeats it, which is how a search picks one.
CREATE INDEX waypost_entries_by_time ON waypost_entries (unix_millis) WHERE attempts >= 0;
CREATE INDEX waypost_entries_by_request ON waypost_entries (request_id, unix_millis);
CREATE INDEX waypost_entries_by_key ON waypost_entries (key, unix_millis, team, outcome) WHERE key <> '';
CREATE INDEX waypost_entries_by_team ON waypost_entries (team, unix_millis, outcome) WHERE team <> '';
CREATE INDEX waypost_entries_by_team_key ON waypost_entries (team, key, unix_millis, outcome) WHERE team > '';
CREATE INDEX waypost_entries_by_user ON waypost_entries (end_user, unix_millis, key, team, outcome) WHERE end_user <> '';
CREATE INDEX waypost_entries_by_outcome ON waypost_entries (outcome, unix_millis, key, team) WHERE outcome <> 'ok';

-- The daily totals again, split by team, route, user and tags. Budgets read waypost_daily, which stays small.
-- `names` is a hash of the row's names, which together are too long for an index.
CREATE TABLE waypost_attributed (
    day INTEGER NOT NULL, key TEXT NOT NULL, writer INTEGER NOT NULL, names INTEGER NOT NULL,
    surface TEXT NOT NULL, task TEXT NOT NULL, plugin TEXT NOT NULL, provider TEXT NOT NULL, model TEXT NOT NULL,
    team TEXT NOT NULL, route TEXT NOT NULL, end_user TEXT NOT NULL, tags TEXT NOT NULL,
    requests INTEGER NOT NULL, failed INTEGER NOT NULL, estimated INTEGER NOT NULL, unpriced INTEGER NOT NULL,
    input INTEGER NOT NULL, cache_read INTEGER NOT NULL, cache_write INTEGER NOT NULL,
    cache_write_1h INTEGER NOT NULL, output INTEGER NOT NULL, reasoning INTEGER NOT NULL, cost INTEGER NOT NULL,
    PRIMARY KEY (day, key, writer, names)
) WITHOUT ROWID;
INSERT INTO waypost_attributed
SELECT day, key, writer, ROW_NUMBER() OVER (), surface, task, plugin, provider, model, '', '', '', '',
    requests, failed, estimated, unpriced, input, cache_read, cache_write, cache_write_1h, output, reasoning, cost
FROM waypost_daily;

-- What each team, and each end user with a budget, has spent.
CREATE TABLE waypost_accounts (
    account TEXT NOT NULL, day INTEGER NOT NULL, writer INTEGER NOT NULL, cost INTEGER NOT NULL,
    PRIMARY KEY (account, day, writer)
) WITHOUT ROWID;

CREATE TABLE waypost_audit (
    id INTEGER PRIMARY KEY,
    unix_millis INTEGER NOT NULL, actor TEXT NOT NULL, action TEXT NOT NULL, target TEXT NOT NULL, details TEXT NOT NULL
);
CREATE INDEX waypost_audit_by_time ON waypost_audit (unix_millis);
