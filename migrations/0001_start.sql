-- Written for SQLite; store/migrate.rs respells the types for PostgreSQL.
-- Times are milliseconds since 1970. An id begins with the time it was made, so few rows need a time of their own.

-- One row.
CREATE TABLE installation (
    id INTEGER PRIMARY KEY,
    -- 'live' or 'dev', and what tells a wrong secret key; both are set when it is first served.
    mode TEXT,
    key_fingerprint BLOB,
    last_event_id INTEGER NOT NULL,
    -- Grows with every change of keys, domains or endpoints, which each node keeps in memory.
    directory_version INTEGER NOT NULL
);
INSERT INTO installation (id, last_event_id, directory_version) VALUES (1, 0, 0);

-- A queue row is leased while its `owner` is here.
CREATE TABLE nodes (
    id INTEGER PRIMARY KEY,
    number INTEGER NOT NULL,
    place TEXT NOT NULL,
    seen_at INTEGER NOT NULL
);

CREATE TABLE projects (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    alert_email TEXT,
    -- The newest event that retention has removed; an older cursor has missed something.
    purged_through INTEGER NOT NULL DEFAULT 0,
    unmatched_reports INTEGER NOT NULL DEFAULT 0
);

CREATE TABLE api_keys (
    id INTEGER PRIMARY KEY,
    project_id INTEGER NOT NULL,
    name TEXT NOT NULL,
    permission TEXT NOT NULL,
    hash BLOB NOT NULL UNIQUE,
    -- The first characters, by which people tell keys apart.
    prefix TEXT NOT NULL
);

CREATE TABLE domains (
    id INTEGER PRIMARY KEY,
    project_id INTEGER NOT NULL,
    name TEXT NOT NULL,
    selector TEXT NOT NULL,
    public_key TEXT NOT NULL,
    sealed_private_key BLOB NOT NULL,
    verified INTEGER NOT NULL,
    open_tracking INTEGER NOT NULL,
    click_tracking INTEGER NOT NULL,
    -- The latest DNS check, as JSON.
    checks TEXT,
    checked_at INTEGER,
    UNIQUE (project_id, name)
);

CREATE TABLE emails (
    id INTEGER PRIMARY KEY,
    project_id INTEGER NOT NULL,
    message_id TEXT NOT NULL,
    sender TEXT NOT NULL,
    sender_domain TEXT NOT NULL,
    subject TEXT NOT NULL,
    -- JSON: to, cc, bcc and reply_to as the caller gave them.
    addressing TEXT NOT NULL,
    tags TEXT NOT NULL,
    metadata TEXT NOT NULL,
    list TEXT,
    track_opens INTEGER NOT NULL,
    track_clicks INTEGER NOT NULL,
    -- Our own alerts, which cause no events.
    internal INTEGER NOT NULL,
    scheduled_at INTEGER,
    size INTEGER NOT NULL
);
CREATE INDEX emails_by_project ON emails (project_id, id);

CREATE TABLE bodies (
    email_id INTEGER PRIMARY KEY,
    content BLOB NOT NULL
);

CREATE TABLE email_tags (
    project_id INTEGER NOT NULL,
    tag TEXT NOT NULL,
    email_id INTEGER NOT NULL,
    PRIMARY KEY (email_id, tag)
) WITHOUT ROWID;
CREATE INDEX email_tags_by_tag ON email_tags (project_id, tag, email_id);

CREATE TABLE recipients (
    email_id INTEGER NOT NULL,
    position INTEGER NOT NULL,
    project_id INTEGER NOT NULL,
    address TEXT NOT NULL,
    address_key TEXT NOT NULL,
    provider TEXT NOT NULL,
    status TEXT NOT NULL,
    sequence INTEGER NOT NULL,
    -- A bit for each event type that it has had.
    seen INTEGER NOT NULL,
    opens INTEGER NOT NULL,
    clicks INTEGER NOT NULL,
    changed_at INTEGER NOT NULL,
    PRIMARY KEY (email_id, position)
) WITHOUT ROWID;
CREATE INDEX recipients_by_address ON recipients (project_id, address_key, email_id);
CREATE INDEX recipients_by_status ON recipients (project_id, status, email_id);

CREATE TABLE mail_queue (
    email_id INTEGER NOT NULL,
    position INTEGER NOT NULL,
    project_id INTEGER NOT NULL,
    lane TEXT NOT NULL,
    class INTEGER NOT NULL,
    -- The leasing node, or 0.
    owner INTEGER NOT NULL,
    due_at INTEGER NOT NULL,
    attempts INTEGER NOT NULL,
    PRIMARY KEY (email_id, position)
) WITHOUT ROWID;
CREATE INDEX mail_queue_by_lane ON mail_queue (owner, lane, class, due_at);

CREATE TABLE idempotency_keys (
    project_id INTEGER NOT NULL,
    name TEXT NOT NULL,
    fingerprint BLOB NOT NULL,
    -- JSON: the first answer.
    receipts TEXT NOT NULL,
    expires_at INTEGER NOT NULL,
    PRIMARY KEY (project_id, name)
) WITHOUT ROWID;
CREATE INDEX idempotency_keys_by_expiry ON idempotency_keys (expires_at);

CREATE TABLE suppressions (
    id INTEGER PRIMARY KEY,
    project_id INTEGER NOT NULL,
    address_key TEXT NOT NULL,
    -- '' stops all mail, '*' all list mail, and a name that list alone.
    scope TEXT NOT NULL,
    address TEXT NOT NULL,
    domain TEXT NOT NULL,
    origin TEXT NOT NULL,
    email_id INTEGER,
    reason TEXT,
    reply TEXT,
    expires_at INTEGER,
    UNIQUE (project_id, address_key, scope)
);
CREATE INDEX suppressions_by_project ON suppressions (project_id, id);
CREATE INDEX suppressions_by_domain ON suppressions (project_id, domain, id);
CREATE INDEX suppressions_by_origin ON suppressions (project_id, origin, id);
CREATE INDEX suppressions_by_expiry ON suppressions (expires_at) WHERE expires_at IS NOT NULL;

-- Ids are given out in commit order, so an id is also a place in the feed.
CREATE TABLE events (
    id INTEGER PRIMARY KEY,
    -- 0 for a test event, which is in no feed.
    project_id INTEGER NOT NULL,
    type INTEGER NOT NULL,
    email_id INTEGER NOT NULL,
    position INTEGER NOT NULL,
    -- The exact text of every request.
    body TEXT NOT NULL
);
CREATE INDEX events_by_project ON events (project_id, id);
CREATE INDEX events_by_type ON events (project_id, type, id);
CREATE INDEX events_by_email ON events (email_id);

-- `detail` is the reason of a refusal, or the kind of machine behind an open or click.
CREATE TABLE hourly_counts (
    project_id INTEGER NOT NULL,
    hour INTEGER NOT NULL,
    type INTEGER NOT NULL,
    detail TEXT NOT NULL,
    count INTEGER NOT NULL,
    PRIMARY KEY (project_id, hour, type, detail)
) WITHOUT ROWID;

CREATE TABLE provider_counts (
    project_id INTEGER NOT NULL,
    day INTEGER NOT NULL,
    provider TEXT NOT NULL,
    type INTEGER NOT NULL,
    detail TEXT NOT NULL,
    count INTEGER NOT NULL,
    PRIMARY KEY (project_id, day, provider, type, detail)
) WITHOUT ROWID;

CREATE TABLE endpoints (
    id INTEGER PRIMARY KEY,
    project_id INTEGER NOT NULL,
    url TEXT NOT NULL,
    -- A bit for each event type that it gets.
    types INTEGER NOT NULL,
    paused INTEGER NOT NULL,
    max_concurrency INTEGER,
    rate_limit INTEGER,
    -- JSON: the signing secrets and the custom headers.
    sealed_secrets BLOB NOT NULL
);

CREATE TABLE endpoint_health (
    endpoint_id INTEGER PRIMARY KEY,
    backlog INTEGER NOT NULL DEFAULT 0,
    failing_since INTEGER,
    last_error TEXT,
    last_success_at INTEGER,
    -- When deliveries began to run out of retries, until the endpoint recovers.
    exhausted_at INTEGER,
    -- When the latest alert of that was sent.
    alerted_at INTEGER
);

CREATE TABLE endpoint_counts (
    endpoint_id INTEGER NOT NULL,
    hour INTEGER NOT NULL,
    attempts INTEGER NOT NULL,
    successes INTEGER NOT NULL,
    duration_ms INTEGER NOT NULL,
    PRIMARY KEY (endpoint_id, hour)
) WITHOUT ROWID;

CREATE TABLE deliveries (
    endpoint_id INTEGER NOT NULL,
    event_id INTEGER NOT NULL,
    -- 0 pending, 1 delivered, 2 failed.
    status INTEGER NOT NULL,
    class INTEGER NOT NULL,
    -- The leasing node, or 0.
    owner INTEGER NOT NULL,
    -- While pending, the next attempt; afterwards, the end of the last one.
    due_at INTEGER NOT NULL,
    attempts INTEGER NOT NULL,
    -- Failures since it was made or reopened: its place in the retry schedule.
    failures INTEGER NOT NULL,
    -- A line of JSON for each attempt.
    history TEXT NOT NULL,
    PRIMARY KEY (endpoint_id, event_id)
) WITHOUT ROWID;
CREATE INDEX deliveries_queue ON deliveries (owner, endpoint_id, class, due_at, event_id) WHERE status = 0;
CREATE INDEX deliveries_undelivered ON deliveries (endpoint_id, status, event_id) WHERE status <> 1;

-- The people who use the dashboard. An owner has every project; others have those of their memberships.
CREATE TABLE members (
    id INTEGER PRIMARY KEY,
    email TEXT NOT NULL UNIQUE,
    role TEXT NOT NULL,
    -- Argon2id, as a PHC string. The owner that `--dev` makes has none.
    password_hash TEXT
);

CREATE TABLE memberships (
    member_id INTEGER NOT NULL,
    project_id INTEGER NOT NULL,
    PRIMARY KEY (member_id, project_id)
) WITHOUT ROWID;

CREATE TABLE sessions (
    hash BLOB PRIMARY KEY,
    member_id INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    -- What the next page says, once. It may hold a new secret.
    sealed_notice BLOB
);

-- One-time links. The link that makes the first owner has no inviter.
CREATE TABLE invitations (
    id INTEGER PRIMARY KEY,
    hash BLOB NOT NULL UNIQUE,
    project_id INTEGER,
    role TEXT NOT NULL,
    invited_by INTEGER,
    expires_at INTEGER NOT NULL
);

-- Passwords tried lately, by account and by client.
CREATE TABLE password_guesses (
    email TEXT NOT NULL,
    client TEXT NOT NULL,
    at INTEGER NOT NULL
);

-- Reports that matched no email, kept for a while to look at.
CREATE TABLE unmatched_reports (
    id INTEGER PRIMARY KEY,
    project_id INTEGER NOT NULL,
    recipient TEXT NOT NULL,
    subject TEXT NOT NULL,
    verdict TEXT NOT NULL,
    content BLOB NOT NULL
);
CREATE INDEX unmatched_reports_by_project ON unmatched_reports (project_id, id);

CREATE TABLE mta_sts_policies (
    domain TEXT PRIMARY KEY,
    policy_id TEXT NOT NULL,
    policy TEXT NOT NULL,
    fetched_at INTEGER NOT NULL
) WITHOUT ROWID;
