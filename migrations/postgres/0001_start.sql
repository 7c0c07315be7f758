-- Written for SQLite; store/migrate.rs respells the types for PostgreSQL.
-- Times are milliseconds since 1970. An id begins with the time it was made, so few rows need a time of their own.

-- One row.
CREATE TABLE installation (
    id BIGINT PRIMARY KEY,
    -- 'live' or 'dev', and what tells a wrong secret key; both are set when it is first served.
    mode TEXT COLLATE "C",
    key_fingerprint BYTEA,
    last_event_id BIGINT NOT NULL,
    -- Grows with every change of keys, domains or endpoints, which each node keeps in memory.
    directory_version BIGINT NOT NULL
);
INSERT INTO installation (id, last_event_id, directory_version) VALUES (1, 0, 0);

-- A queue row is leased while its `owner` is here.
CREATE TABLE nodes (
    id BIGINT PRIMARY KEY,
    number BIGINT NOT NULL,
    place TEXT COLLATE "C" NOT NULL,
    seen_at BIGINT NOT NULL
);

CREATE TABLE projects (
    id BIGINT PRIMARY KEY,
    name TEXT COLLATE "C" NOT NULL UNIQUE,
    alert_email TEXT COLLATE "C",
    -- The newest event that retention has removed; an older cursor has missed something.
    purged_through BIGINT NOT NULL DEFAULT 0,
    unmatched_reports BIGINT NOT NULL DEFAULT 0
);

CREATE TABLE api_keys (
    id BIGINT PRIMARY KEY,
    project_id BIGINT NOT NULL,
    name TEXT COLLATE "C" NOT NULL,
    permission TEXT COLLATE "C" NOT NULL,
    hash BYTEA NOT NULL UNIQUE,
    -- The first characters, by which people tell keys apart.
    prefix TEXT COLLATE "C" NOT NULL
);

CREATE TABLE domains (
    id BIGINT PRIMARY KEY,
    project_id BIGINT NOT NULL,
    name TEXT COLLATE "C" NOT NULL,
    selector TEXT COLLATE "C" NOT NULL,
    public_key TEXT COLLATE "C" NOT NULL,
    sealed_private_key BYTEA NOT NULL,
    verified BIGINT NOT NULL,
    open_tracking BIGINT NOT NULL,
    click_tracking BIGINT NOT NULL,
    -- The latest DNS check, as JSON.
    checks TEXT COLLATE "C",
    checked_at BIGINT,
    UNIQUE (project_id, name)
);

CREATE TABLE emails (
    id BIGINT PRIMARY KEY,
    project_id BIGINT NOT NULL,
    message_id TEXT COLLATE "C" NOT NULL,
    sender TEXT COLLATE "C" NOT NULL,
    sender_domain TEXT COLLATE "C" NOT NULL,
    subject TEXT COLLATE "C" NOT NULL,
    -- JSON: to, cc, bcc and reply_to as the caller gave them.
    addressing TEXT COLLATE "C" NOT NULL,
    tags TEXT COLLATE "C" NOT NULL,
    metadata TEXT COLLATE "C" NOT NULL,
    list TEXT COLLATE "C",
    track_opens BIGINT NOT NULL,
    track_clicks BIGINT NOT NULL,
    -- Our own alerts, which cause no events.
    internal BIGINT NOT NULL,
    scheduled_at BIGINT,
    size BIGINT NOT NULL
);
CREATE INDEX emails_by_project ON emails (project_id, id);

CREATE TABLE bodies (
    email_id BIGINT PRIMARY KEY,
    content BYTEA NOT NULL
);

CREATE TABLE email_tags (
    project_id BIGINT NOT NULL,
    tag TEXT COLLATE "C" NOT NULL,
    email_id BIGINT NOT NULL,
    PRIMARY KEY (email_id, tag)
);
CREATE INDEX email_tags_by_tag ON email_tags (project_id, tag, email_id);

CREATE TABLE recipients (
    email_id BIGINT NOT NULL,
    position BIGINT NOT NULL,
    project_id BIGINT NOT NULL,
    address TEXT COLLATE "C" NOT NULL,
    address_key TEXT COLLATE "C" NOT NULL,
    provider TEXT COLLATE "C" NOT NULL,
    status TEXT COLLATE "C" NOT NULL,
    sequence BIGINT NOT NULL,
    -- A bit for each event type that it has had.
    seen BIGINT NOT NULL,
    opens BIGINT NOT NULL,
    clicks BIGINT NOT NULL,
    changed_at BIGINT NOT NULL,
    PRIMARY KEY (email_id, position)
);
CREATE INDEX recipients_by_address ON recipients (project_id, address_key, email_id);
CREATE INDEX recipients_by_status ON recipients (project_id, status, email_id);

CREATE TABLE mail_queue (
    email_id BIGINT NOT NULL,
    position BIGINT NOT NULL,
    project_id BIGINT NOT NULL,
    lane TEXT COLLATE "C" NOT NULL,
    class BIGINT NOT NULL,
    -- The leasing node, or 0.
    owner BIGINT NOT NULL,
    due_at BIGINT NOT NULL,
    attempts BIGINT NOT NULL,
    PRIMARY KEY (email_id, position)
);
CREATE INDEX mail_queue_by_lane ON mail_queue (owner, lane, class, due_at);

CREATE TABLE idempotency_keys (
    project_id BIGINT NOT NULL,
    name TEXT COLLATE "C" NOT NULL,
    fingerprint BYTEA NOT NULL,
    -- JSON: the first answer.
    receipts TEXT COLLATE "C" NOT NULL,
    expires_at BIGINT NOT NULL,
    PRIMARY KEY (project_id, name)
);
CREATE INDEX idempotency_keys_by_expiry ON idempotency_keys (expires_at);

CREATE TABLE suppressions (
    id BIGINT PRIMARY KEY,
    project_id BIGINT NOT NULL,
    address_key TEXT COLLATE "C" NOT NULL,
    -- '' stops all mail, '*' all list mail, and a name that list alone.
    scope TEXT COLLATE "C" NOT NULL,
    address TEXT COLLATE "C" NOT NULL,
    domain TEXT COLLATE "C" NOT NULL,
    origin TEXT COLLATE "C" NOT NULL,
    email_id BIGINT,
    reason TEXT COLLATE "C",
    reply TEXT COLLATE "C",
    expires_at BIGINT,
    UNIQUE (project_id, address_key, scope)
);
CREATE INDEX suppressions_by_project ON suppressions (project_id, id);
CREATE INDEX suppressions_by_domain ON suppressions (project_id, domain, id);
CREATE INDEX suppressions_by_origin ON suppressions (project_id, origin, id);
CREATE INDEX suppressions_by_expiry ON suppressions (expires_at) WHERE expires_at IS NOT NULL;

-- Ids are given out in commit order, so an id is also a place in the feed.
CREATE TABLE events (
    id BIGINT PRIMARY KEY,
    -- 0 for a test event, which is in no feed.
    project_id BIGINT NOT NULL,
    type BIGINT NOT NULL,
    email_id BIGINT NOT NULL,
    position BIGINT NOT NULL,
    -- The exact text of every request.
    body TEXT COLLATE "C" NOT NULL
);
CREATE INDEX events_by_project ON events (project_id, id);
CREATE INDEX events_by_type ON events (project_id, type, id);
CREATE INDEX events_by_email ON events (email_id);

-- `detail` is the reason of a refusal, or the kind of machine behind an open or click.
CREATE TABLE hourly_counts (
    project_id BIGINT NOT NULL,
    hour BIGINT NOT NULL,
    type BIGINT NOT NULL,
    detail TEXT COLLATE "C" NOT NULL,
    count BIGINT NOT NULL,
    PRIMARY KEY (project_id, hour, type, detail)
);

CREATE TABLE provider_counts (
    project_id BIGINT NOT NULL,
    day BIGINT NOT NULL,
    provider TEXT COLLATE "C" NOT NULL,
    type BIGINT NOT NULL,
    detail TEXT COLLATE "C" NOT NULL,
    count BIGINT NOT NULL,
    PRIMARY KEY (project_id, day, provider, type, detail)
);

CREATE TABLE endpoints (
    id BIGINT PRIMARY KEY,
    project_id BIGINT NOT NULL,
    url TEXT COLLATE "C" NOT NULL,
    -- A bit for each event type that it gets.
    types BIGINT NOT NULL,
    paused BIGINT NOT NULL,
    max_concurrency BIGINT,
    rate_limit BIGINT,
    -- JSON: the signing secrets and the custom headers.
    sealed_secrets BYTEA NOT NULL
);

CREATE TABLE endpoint_health (
    endpoint_id BIGINT PRIMARY KEY,
    backlog BIGINT NOT NULL DEFAULT 0,
    failing_since BIGINT,
    last_error TEXT COLLATE "C",
    last_success_at BIGINT,
    -- When deliveries began to run out of retries, until the endpoint recovers.
    exhausted_at BIGINT,
    -- When the latest alert of that was sent.
    alerted_at BIGINT
);

CREATE TABLE endpoint_counts (
    endpoint_id BIGINT NOT NULL,
    hour BIGINT NOT NULL,
    attempts BIGINT NOT NULL,
    successes BIGINT NOT NULL,
    duration_ms BIGINT NOT NULL,
    PRIMARY KEY (endpoint_id, hour)
);

CREATE TABLE deliveries (
    endpoint_id BIGINT NOT NULL,
    event_id BIGINT NOT NULL,
    -- 0 pending, 1 delivered, 2 failed.
    status BIGINT NOT NULL,
    class BIGINT NOT NULL,
    -- The leasing node, or 0.
    owner BIGINT NOT NULL,
    -- While pending, the next attempt; afterwards, the end of the last one.
    due_at BIGINT NOT NULL,
    attempts BIGINT NOT NULL,
    -- Failures since it was made or reopened: its place in the retry schedule.
    failures BIGINT NOT NULL,
    -- A line of JSON for each attempt.
    history TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (endpoint_id, event_id)
);
CREATE INDEX deliveries_queue ON deliveries (owner, endpoint_id, class, due_at, event_id) WHERE status = 0;
CREATE INDEX deliveries_undelivered ON deliveries (endpoint_id, status, event_id) WHERE status <> 1;

-- The people who use the dashboard. An owner has every project; others have those of their memberships.
CREATE TABLE members (
    id BIGINT PRIMARY KEY,
    email TEXT COLLATE "C" NOT NULL UNIQUE,
    role TEXT COLLATE "C" NOT NULL,
    -- Argon2id, as a PHC string. The owner that `--dev` makes has none.
    password_hash TEXT COLLATE "C"
);

CREATE TABLE memberships (
    member_id BIGINT NOT NULL,
    project_id BIGINT NOT NULL,
    PRIMARY KEY (member_id, project_id)
);

CREATE TABLE sessions (
    hash BYTEA PRIMARY KEY,
    member_id BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    -- What the next page says, once. It may hold a new secret.
    sealed_notice BYTEA
);

-- One-time links. The link that makes the first owner has no inviter.
CREATE TABLE invitations (
    id BIGINT PRIMARY KEY,
    hash BYTEA NOT NULL UNIQUE,
    project_id BIGINT,
    role TEXT COLLATE "C" NOT NULL,
    invited_by BIGINT,
    expires_at BIGINT NOT NULL
);

-- Passwords tried lately, by account and by client.
CREATE TABLE password_guesses (
    email TEXT COLLATE "C" NOT NULL,
    client TEXT COLLATE "C" NOT NULL,
    at BIGINT NOT NULL
);

-- Reports that matched no email, kept for a while to look at.
CREATE TABLE unmatched_reports (
    id BIGINT PRIMARY KEY,
    project_id BIGINT NOT NULL,
    recipient TEXT COLLATE "C" NOT NULL,
    subject TEXT COLLATE "C" NOT NULL,
    verdict TEXT COLLATE "C" NOT NULL,
    content BYTEA NOT NULL
);
CREATE INDEX unmatched_reports_by_project ON unmatched_reports (project_id, id);

CREATE TABLE mta_sts_policies (
    domain TEXT COLLATE "C" PRIMARY KEY,
    policy_id TEXT COLLATE "C" NOT NULL,
    policy TEXT COLLATE "C" NOT NULL,
    fetched_at BIGINT NOT NULL
);
