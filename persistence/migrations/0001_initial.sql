-- Times are seconds since the epoch, UTC.

-- Bumped by each Host that opens the store, and checked in each transaction.
CREATE TABLE owner (epoch INTEGER NOT NULL) STRICT;
INSERT INTO owner VALUES (0);

CREATE TABLE subscriptions (
    id TEXT PRIMARY KEY,
    session_id TEXT NOT NULL,
    idempotency_key TEXT,
    fingerprint TEXT,
    caller TEXT NOT NULL,
    rule TEXT,
    reason TEXT NOT NULL,
    notes TEXT NOT NULL,
    created_at REAL NOT NULL,
    deadline REAL NOT NULL,
    status TEXT NOT NULL,
    question TEXT,
    revision INTEGER NOT NULL,
    crashes INTEGER NOT NULL,
    crashed_at REAL,
    ended_at REAL
) STRICT, WITHOUT ROWID;
CREATE INDEX subscriptions_by_session ON subscriptions (session_id, ended_at);
CREATE INDEX subscriptions_by_end ON subscriptions (ended_at, deadline);
CREATE UNIQUE INDEX subscriptions_by_key ON subscriptions (session_id, idempotency_key)
    WHERE idempotency_key IS NOT NULL;

-- What a subscription waits on: one row, or one for each member of a group.
CREATE TABLE targets (
    subscription_id TEXT NOT NULL REFERENCES subscriptions ON DELETE CASCADE,
    position INTEGER NOT NULL,
    source TEXT NOT NULL,
    connection TEXT NOT NULL,
    resource_type TEXT NOT NULL,
    resource_id TEXT NOT NULL,
    resource TEXT NOT NULL,
    condition_type TEXT NOT NULL,
    condition_version INTEGER NOT NULL,
    condition TEXT NOT NULL,
    pinned TEXT NOT NULL,
    title TEXT NOT NULL,
    deadline REAL NOT NULL,
    PRIMARY KEY (subscription_id, position)
) STRICT, WITHOUT ROWID;
CREATE INDEX targets_by_resource ON targets (connection, resource_id);

-- How far the observation of each target has come.
CREATE TABLE cursors (
    subscription_id TEXT NOT NULL REFERENCES subscriptions ON DELETE CASCADE,
    position INTEGER NOT NULL,
    cursor TEXT NOT NULL,
    progress TEXT NOT NULL,
    detail TEXT NOT NULL,
    version TEXT NOT NULL,
    level INTEGER NOT NULL,
    due_at REAL,
    polls INTEGER NOT NULL,
    errors INTEGER NOT NULL,
    error TEXT,
    denied_since REAL,
    result TEXT,
    PRIMARY KEY (subscription_id, position)
) STRICT, WITHOUT ROWID;

-- Provider events that were seen. Pushed ones, such as signals, keep their payload.
CREATE TABLE receipts (
    position INTEGER PRIMARY KEY AUTOINCREMENT,
    connection_id TEXT NOT NULL,
    provider_event_id TEXT NOT NULL,
    resource_id TEXT NOT NULL,
    payload TEXT,
    seen_at REAL NOT NULL,
    UNIQUE (connection_id, provider_event_id)
) STRICT;
CREATE INDEX receipts_by_resource ON receipts (connection_id, resource_id, position)
    WHERE payload IS NOT NULL;

CREATE TABLE wakes (
    subscription_id TEXT NOT NULL REFERENCES subscriptions ON DELETE CASCADE,
    session_id TEXT NOT NULL,
    payload TEXT NOT NULL,
    delivery TEXT NOT NULL,
    attempts INTEGER NOT NULL,
    held TEXT,
    settled_at REAL,
    UNIQUE (subscription_id)
) STRICT;
CREATE INDEX wakes_undelivered ON wakes (session_id) WHERE settled_at IS NULL;

-- Turns that wakes have started in a Session since a person last spoke there.
CREATE TABLE sessions (
    id TEXT PRIMARY KEY,
    consecutive_wakes INTEGER NOT NULL,
    woken_at REAL NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE quotas (
    name TEXT PRIMARY KEY,
    "limit" REAL NOT NULL,
    remaining REAL NOT NULL,
    resets_at REAL NOT NULL,
    paused_until REAL NOT NULL,
    strikes INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
