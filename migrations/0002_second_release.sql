-- A statement ends with a semicolon at the end of a line. SQL knows the case of ASCII only, so `store/migrate/list_names.rs`
-- does a part of this upgrade.

-- ## Nodes, clocks and erasure

-- How many batches each process has committed on PostgreSQL. It tells the fate of a commit that got no answer.
CREATE TABLE writers (
    id INTEGER PRIMARY KEY,
    commits INTEGER NOT NULL,
    seen_at INTEGER NOT NULL
);
-- A node of format 0001 that has only been paused can neither join again nor commit a batch after these.
DROP TABLE nodes;
CREATE TABLE nodes (
    id INTEGER PRIMARY KEY,
    number INTEGER NOT NULL,
    place TEXT NOT NULL,
    writer INTEGER NOT NULL,
    seen_at INTEGER NOT NULL
);
ALTER TABLE installation RENAME COLUMN directory_version TO last_directory_version;

-- While a retry that someone has asked for is waiting: when the schedule's own next attempt is due.
ALTER TABLE deliveries ADD COLUMN resume_at INTEGER;

-- An event's id never goes back, so after the clock has, it lies ahead of the event's time. Only then is this set.
ALTER TABLE events ADD COLUMN created_at INTEGER;
CREATE INDEX events_by_own_time ON events (created_at, id) WHERE created_at IS NOT NULL;

-- A time here that lies ahead shows that the clock has been set back.
ALTER TABLE endpoint_health ADD COLUMN changed_at INTEGER;

-- Clicks that have been answered, and wait a moment for those that would make them a burst.
CREATE TABLE held_clicks (
    email_id INTEGER NOT NULL,
    position INTEGER NOT NULL,
    id INTEGER NOT NULL,
    clicked_at INTEGER NOT NULL,
    due_at INTEGER NOT NULL,
    -- JSON: the event's own fields.
    details TEXT NOT NULL,
    PRIMARY KEY (email_id, position, id)
) WITHOUT ROWID;
CREATE INDEX held_clicks_by_due ON held_clicks (due_at);

-- Since when a domain that had been verified has lacked its DKIM record.
ALTER TABLE domains ADD COLUMN key_missing_since INTEGER;

-- Whether one of the email's recipients has been erased. Erasure has always removed the body. So does BODY_RETENTION,
-- but that takes the oldest first, and leaves no gap among the recipients.
ALTER TABLE emails ADD COLUMN is_partly_erased INTEGER NOT NULL DEFAULT 0;
UPDATE emails SET is_partly_erased = 1 WHERE NOT EXISTS (SELECT 1 FROM bodies WHERE email_id = emails.id) AND (
    id > (SELECT b.email_id FROM bodies b WHERE NOT EXISTS (SELECT 1 FROM mail_queue q WHERE q.email_id = b.email_id) ORDER BY b.email_id LIMIT 1)
    OR (SELECT MAX(position) >= COUNT(*) FROM recipients r WHERE r.email_id = emails.id)
);

-- An HMAC of each, by which a late report that names it is turned away.
CREATE TABLE erased_addresses (
    project_id INTEGER NOT NULL,
    digest BLOB NOT NULL,
    erased_at INTEGER NOT NULL,
    PRIMARY KEY (project_id, digest)
) WITHOUT ROWID;
CREATE INDEX erased_addresses_by_time ON erased_addresses (erased_at);

-- On SQLite: how many erasures there have been, and after how many the files were last cleared of their traces.
ALTER TABLE installation ADD COLUMN erasures INTEGER NOT NULL DEFAULT 0;
ALTER TABLE installation ADD COLUMN scrubbed_erasures INTEGER NOT NULL DEFAULT 0;

-- ## The directory and the mail queue

-- The version at which a project's keys, domains or endpoints last changed, so that a node reads only those again.
CREATE TABLE directory_changes (
    project_id INTEGER NOT NULL,
    section TEXT NOT NULL,
    version INTEGER NOT NULL,
    PRIMARY KEY (project_id, section)
) WITHOUT ROWID;
CREATE INDEX directory_changes_by_version ON directory_changes (version);
CREATE INDEX api_keys_by_project ON api_keys (project_id, id);
CREATE INDEX endpoints_by_project ON endpoints (project_id, id);

DROP INDEX mail_queue_by_lane;
CREATE INDEX mail_queue_by_backlog ON mail_queue (owner, lane, project_id, class, due_at, email_id, position);
-- For the longest wait of mail without a list. The odd condition keeps other queries off it.
CREATE INDEX mail_queue_urgent ON mail_queue (project_id, due_at) WHERE class + 0 = 0;

-- ## Routes

-- The route `default` has the id 0, and a row only once something that the settings leave open has been changed.
CREATE TABLE routes (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    -- New with every change.
    revision INTEGER NOT NULL,
    -- JSON, with the relay's password and the key for its events.
    sealed_settings BLOB NOT NULL
);

-- One row.
CREATE TABLE routing (
    id INTEGER PRIMARY KEY,
    revision INTEGER NOT NULL,
    -- JSON, in order.
    rules TEXT NOT NULL
);
INSERT INTO routing (id, revision, rules) VALUES (1, 0, '[]');

CREATE TABLE route_health (
    route TEXT PRIMARY KEY,
    failing_since INTEGER,
    last_error TEXT,
    last_event_at INTEGER,
    -- The copies that it has carried on this day (UTC). Under a daily limit, those on their way count too.
    day INTEGER NOT NULL DEFAULT 0,
    carried INTEGER NOT NULL DEFAULT 0,
    -- The copies that it has carried since its last report on one, and the time of the first.
    unreported INTEGER NOT NULL DEFAULT 0,
    unreported_since INTEGER
) WITHOUT ROWID;
INSERT INTO route_health (route) VALUES ('default');

-- The route that has the copy, or last tried it, and a hosted relay's own name for the copy.
ALTER TABLE recipients ADD COLUMN route TEXT;
ALTER TABLE recipients ADD COLUMN relay_id TEXT;
CREATE INDEX recipients_by_relay_id ON recipients (relay_id) WHERE relay_id IS NOT NULL;
-- JSON: the routes that it has passed over, and why.
ALTER TABLE recipients ADD COLUMN itinerary TEXT;
-- JSON: a digest of each delay that a hosted relay has reported, so that a repeat is known.
ALTER TABLE recipients ADD COLUMN reported_delays TEXT;

-- Mail finds its lane anew.
UPDATE mail_queue SET lane = CASE WHEN attempts > 0 THEN 'retry' ELSE 'lookup' END;

-- ## Other programs

ALTER TABLE endpoints ADD COLUMN format TEXT NOT NULL DEFAULT 'synapsea';

-- For an imported entry: when it was first made elsewhere. Otherwise that is the time in its id.
ALTER TABLE suppressions ADD COLUMN listed_at INTEGER;

-- ## After the send

ALTER TABLE emails ADD COLUMN expires_in INTEGER;
ALTER TABLE emails ADD COLUMN essential INTEGER NOT NULL DEFAULT 0;
ALTER TABLE emails ADD COLUMN resent_from INTEGER;
CREATE INDEX emails_by_original ON emails (resent_from) WHERE resent_from IS NOT NULL;
-- A Message-ID of ours names its email by itself, and needs no index.
ALTER TABLE emails ADD COLUMN has_own_message_id INTEGER NOT NULL DEFAULT 1;
CREATE INDEX emails_by_message_id ON emails (project_id, message_id, id) WHERE has_own_message_id = 1;

ALTER TABLE mail_queue ADD COLUMN expires_at INTEGER;
CREATE INDEX mail_queue_by_expiry ON mail_queue (expires_at) WHERE expires_at IS NOT NULL;

-- Of a complaint: until when the address is also known to be dead or blocked, which stops essential mail too.
ALTER TABLE suppressions ADD COLUMN stops_essential_until INTEGER NOT NULL DEFAULT 0;
UPDATE suppressions AS s SET stops_essential_until = 9223372036854775807 WHERE origin = 'complaint' AND EXISTS (
    SELECT 1 FROM recipients r WHERE r.project_id = s.project_id AND r.address_key = s.address_key AND (r.seen & 4) <> 0
);

-- A bit for each column of `stats` that it counts in.
ALTER TABLE recipients ADD COLUMN measures INTEGER NOT NULL DEFAULT 0;
-- Of its failure, or of the deferral that it waits after.
ALTER TABLE recipients ADD COLUMN reason TEXT;
-- 1 while it waits to be sent again, and 2 once it has been.
ALTER TABLE recipients ADD COLUMN resend INTEGER NOT NULL DEFAULT 0;

-- Recipients by the time that their email was accepted. `dimension` is what `key` names: 0 nothing, 1 the first tag,
-- 2 the sender's domain, 3 the provider, 4 the route, 5 a reason and the provider.
CREATE TABLE stats (
    project_id INTEGER NOT NULL,
    dimension INTEGER NOT NULL,
    -- 15 or 1440: each recipient counts in a quarter of an hour, and in a day (UTC).
    minutes INTEGER NOT NULL,
    start INTEGER NOT NULL,
    key TEXT NOT NULL,
    pending INTEGER NOT NULL,
    sent INTEGER NOT NULL,
    delivered INTEGER NOT NULL,
    bounced INTEGER NOT NULL,
    rejected INTEGER NOT NULL,
    expired INTEGER NOT NULL,
    not_sent INTEGER NOT NULL,
    complained INTEGER NOT NULL,
    opened INTEGER NOT NULL,
    clicked INTEGER NOT NULL,
    -- 1 where the numbers are of events, by their own time, for mail that format 0001 had already purged.
    legacy INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (project_id, dimension, minutes, start, key)
) WITHOUT ROWID;

-- JSON: what one batch changes in `stats` and `event_totals`, until it is added to them.
CREATE TABLE stats_log (
    id INTEGER PRIMARY KEY,
    changes TEXT NOT NULL
);

CREATE TABLE event_totals (
    project_id INTEGER NOT NULL,
    type INTEGER NOT NULL,
    count INTEGER NOT NULL,
    PRIMARY KEY (project_id, type)
) WITHOUT ROWID;
INSERT INTO event_totals SELECT project_id, type, SUM(count) FROM hourly_counts GROUP BY project_id, type;

-- The rest counts the mail that is there. From the day after a project's last purged event, all of it still is.
CREATE TEMPORARY TABLE recounts AS
SELECT id AS project_id,
    CASE WHEN purged_through = 0 THEN 0 ELSE ((purged_through >> 21) / 86400000 + 1) * 86400000 + 1735689600000 END AS start
FROM projects;
CREATE UNIQUE INDEX recounts_by_project ON recounts (project_id);

-- A failure of the whole email has one event, at position 0.
UPDATE recipients AS r SET reason = (
    SELECT v.body ->> '$.data.reason' FROM events v
    WHERE v.email_id = r.email_id AND v.type + 0 IN (2, 3, 7, 8, 9) AND (v.position = r.position OR (v.position = 0 AND v.type + 0 = 7))
    ORDER BY v.position = r.position DESC, v.id + 0 DESC LIMIT 1
) WHERE (seen & 652) <> 0 OR status = 'delivery_delayed';

UPDATE recipients AS r SET measures = CASE
    WHEN (seen & 4) <> 0 THEN 8
    WHEN (seen & 8) <> 0 THEN 16
    WHEN (seen & 128) <> 0 AND reason = 'expired' THEN 32
    WHEN (seen & 640) <> 0 OR status = 'canceled' THEN 64
    WHEN (seen & 2) <> 0 THEN 4
    WHEN EXISTS (SELECT 1 FROM mail_queue q WHERE q.email_id = r.email_id AND q.position = r.position) THEN 1
    ELSE 2 END
    + CASE WHEN (seen & 16) <> 0 THEN 128 ELSE 0 END
    + CASE WHEN opens > 0 AND EXISTS (
        SELECT 1 FROM events v WHERE v.email_id = r.email_id AND v.position = r.position AND v.type + 0 = 5
            AND v.body ->> '$.data.machine' IS NULL
    ) THEN 256 ELSE 0 END
    + CASE WHEN clicks > 0 AND EXISTS (
        SELECT 1 FROM events v WHERE v.email_id = r.email_id AND v.position = r.position AND v.type + 0 = 6
            AND v.body ->> '$.data.machine' IS NULL
    ) THEN 512 ELSE 0 END
WHERE (SELECT internal FROM emails e WHERE e.id = r.email_id) = 0 AND (
    (email_id >> 21) + 1735689600000 >= (SELECT start FROM recounts c WHERE c.project_id = r.project_id)
    OR EXISTS (SELECT 1 FROM mail_queue q WHERE q.email_id = r.email_id AND q.position = r.position)
);
-- With those that are not counted, since they may be in trouble too.
CREATE INDEX recipients_in_trouble ON recipients (project_id, email_id) WHERE (measures & 248) <> 0 OR measures = 0;
CREATE INDEX recipients_to_resend ON recipients (email_id) WHERE resend = 1;

WITH dimensions (dimension) AS (VALUES (0), (1), (2), (3), (4), (5)),
keyed AS (
    SELECT r.project_id, dimension, (r.email_id >> 21) / 900000 * 900000 + 1735689600000 AS start, r.measures, CASE dimension
        WHEN 1 THEN COALESCE(e.tags ->> 0, '')
        WHEN 2 THEN e.sender_domain
        WHEN 3 THEN CASE WHEN (r.measures & 1) <> 0 THEN '' ELSE r.provider END
        WHEN 5 THEN CASE WHEN (r.measures & 25) <> 0 THEN r.reason || ' ' || r.provider END
        ELSE '' END AS key
    FROM recipients r CROSS JOIN emails e CROSS JOIN dimensions WHERE e.id = r.email_id AND r.measures <> 0
)
INSERT INTO stats SELECT project_id, dimension, 15, start, key,
    SUM((measures >> 0) & 1), SUM((measures >> 1) & 1), SUM((measures >> 2) & 1), SUM((measures >> 3) & 1),
    SUM((measures >> 4) & 1), SUM((measures >> 5) & 1), SUM((measures >> 6) & 1),
    SUM((measures >> 7) & 1), SUM((measures >> 8) & 1), SUM((measures >> 9) & 1), 0
FROM keyed WHERE key IS NOT NULL GROUP BY project_id, dimension, start, key;

WITH dimensions (dimension) AS (VALUES (0), (1), (2), (4)),
keyed AS (
    SELECT project_id, dimension, hour AS start, '' AS key, type, detail, count FROM hourly_counts CROSS JOIN dimensions
    UNION ALL SELECT project_id, 3, day, provider, type, detail, count FROM provider_counts
)
INSERT INTO stats AS s SELECT k.project_id, dimension, 15, k.start, key, 0,
    MAX(0, SUM(CASE WHEN type = 0 THEN count WHEN type IN (1, 2, 3) THEN -count ELSE 0 END)),
    SUM(CASE WHEN type = 1 THEN count ELSE 0 END), SUM(CASE WHEN type = 2 THEN count ELSE 0 END),
    SUM(CASE WHEN type = 3 THEN count ELSE 0 END), SUM(CASE WHEN type = 7 AND detail = 'expired' THEN count ELSE 0 END),
    SUM(CASE WHEN type IN (7, 9) AND detail <> 'expired' THEN count ELSE 0 END), SUM(CASE WHEN type = 4 THEN count ELSE 0 END),
    SUM(CASE WHEN type = 5 AND detail = '' THEN count ELSE 0 END), SUM(CASE WHEN type = 6 AND detail = '' THEN count ELSE 0 END), 1
FROM keyed k CROSS JOIN recounts c WHERE c.project_id = k.project_id AND k.start < c.start
GROUP BY k.project_id, dimension, k.start, key
ON CONFLICT (project_id, dimension, minutes, start, key) DO UPDATE SET legacy = 1,
    sent = s.sent + excluded.sent, delivered = s.delivered + excluded.delivered, bounced = s.bounced + excluded.bounced,
    rejected = s.rejected + excluded.rejected, expired = s.expired + excluded.expired, not_sent = s.not_sent + excluded.not_sent,
    complained = s.complained + excluded.complained, opened = s.opened + excluded.opened, clicked = s.clicked + excluded.clicked;

INSERT INTO stats SELECT project_id, dimension, 1440, start / 86400000 * 86400000, key,
    SUM(pending), SUM(sent), SUM(delivered), SUM(bounced), SUM(rejected), SUM(expired),
    SUM(not_sent), SUM(complained), SUM(opened), SUM(clicked), MAX(legacy)
FROM stats GROUP BY project_id, dimension, start / 86400000 * 86400000, key;

DROP TABLE recounts;
DROP TABLE hourly_counts;
DROP TABLE provider_counts;

-- ## Projects and access

-- JSON: the pause and the limits that an owner has set.
ALTER TABLE projects ADD COLUMN controls TEXT NOT NULL DEFAULT '{}';
-- Under a daily limit: the recipients accepted on this day (UTC).
ALTER TABLE projects ADD COLUMN day INTEGER NOT NULL DEFAULT 0;
ALTER TABLE projects ADD COLUMN accepted INTEGER NOT NULL DEFAULT 0;

-- Deleted projects whose data is still being removed.
CREATE TABLE deleted_projects (
    id INTEGER PRIMARY KEY,
    deleted_at INTEGER NOT NULL
);

-- The only domain that it may send from.
ALTER TABLE api_keys ADD COLUMN domain_id INTEGER;
-- A member's address, or 'operator'. Format 0001 did not record it.
ALTER TABLE api_keys ADD COLUMN created_by TEXT;
ALTER TABLE api_keys ADD COLUMN last_used_at INTEGER;

ALTER TABLE memberships ADD COLUMN role TEXT NOT NULL DEFAULT 'member';

CREATE TABLE audit_log (
    id INTEGER PRIMARY KEY,
    -- 0 for what belongs to the installation.
    project_id INTEGER NOT NULL,
    actor TEXT NOT NULL,
    -- The names are copies, since a member or an object may be gone by the time that this is read.
    actor_name TEXT,
    action TEXT NOT NULL,
    target TEXT NOT NULL,
    target_name TEXT NOT NULL,
    -- The names of the fields that changed, with commas between. Never their values.
    fields TEXT NOT NULL
);
CREATE INDEX audit_log_by_project ON audit_log (project_id, id);

-- Once the first project is deleted, the oldest may be a customer's.
ALTER TABLE installation ADD COLUMN has_lost_first_project INTEGER NOT NULL DEFAULT 0;

-- ## Templates and lists

CREATE TABLE templates (
    id INTEGER PRIMARY KEY,
    project_id INTEGER NOT NULL,
    name TEXT NOT NULL,
    alias TEXT,
    -- New with every change.
    revision INTEGER NOT NULL,
    -- The version that is sent, if it has been published.
    version_id INTEGER,
    has_unpublished_changes INTEGER NOT NULL,
    -- The aliases that this version includes, each between spaces.
    partials TEXT NOT NULL,
    -- JSON: the editor's sample values, and the content.
    samples TEXT NOT NULL,
    draft TEXT NOT NULL,
    UNIQUE (project_id, alias)
);

-- A row never changes.
CREATE TABLE template_versions (
    id INTEGER PRIMARY KEY,
    project_id INTEGER NOT NULL,
    template_id INTEGER NOT NULL,
    content TEXT NOT NULL
);
CREATE INDEX template_versions_by_template ON template_versions (project_id, template_id, id);

ALTER TABLE emails ADD COLUMN template_id INTEGER;
ALTER TABLE emails ADD COLUMN template_version_id INTEGER;

-- `list` in lower case, where that differs.
ALTER TABLE emails ADD COLUMN list_key TEXT;

-- ## Domains, certificates and keys

ALTER TABLE domains ADD COLUMN return_path_label TEXT NOT NULL DEFAULT 'bounces';
ALTER TABLE domains ADD COLUMN tracking_label TEXT;
ALTER TABLE domains ADD COLUMN tracking_dns TEXT NOT NULL DEFAULT 'pending';
-- The DKIM key that takes over once a check finds it.
ALTER TABLE domains ADD COLUMN next_selector TEXT;
ALTER TABLE domains ADD COLUMN next_public_key TEXT;
ALTER TABLE domains ADD COLUMN sealed_next_key BLOB;
ALTER TABLE domains ADD COLUMN retired_selector TEXT;
ALTER TABLE domains ADD COLUMN retired_at INTEGER;

-- Each host that links may have been sent with. It outlives its domain's settings, as those links do.
CREATE TABLE tracking_hosts (
    project_id INTEGER NOT NULL,
    name TEXT NOT NULL,
    PRIMARY KEY (project_id, name)
) WITHOUT ROWID;
CREATE INDEX tracking_hosts_by_name ON tracking_hosts (name);

-- Grows with every change of a certificate that the nodes must load.
ALTER TABLE installation ADD COLUMN certificates_revision INTEGER NOT NULL DEFAULT 0;
CREATE TABLE certificates (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    is_tracking_host INTEGER NOT NULL,
    revision INTEGER NOT NULL,
    -- The chain and its key, as PEM.
    sealed_pem BLOB,
    -- The directory of the authority that issued it.
    issuer TEXT,
    expires_at INTEGER,
    due_at INTEGER NOT NULL,
    -- The node that is ordering it, and the digest that every node shows the authority meanwhile.
    owner INTEGER NOT NULL,
    challenge BLOB,
    failures INTEGER NOT NULL,
    last_error TEXT
);
CREATE INDEX certificates_by_revision ON certificates (revision);
CREATE INDEX certificates_by_due_time ON certificates (due_at);

CREATE TABLE acme_accounts (
    id INTEGER PRIMARY KEY,
    directory TEXT NOT NULL UNIQUE,
    sealed_credentials BLOB NOT NULL
);

-- The data keys, under each secret key that opens the database. Empty until the first secret key is replaced.
CREATE TABLE wrapped_keys (
    id INTEGER PRIMARY KEY,
    wrapped BLOB NOT NULL
);

-- ## The dashboard

-- The forms of the last day, and once one is done, the page that it led to.
CREATE TABLE sent_forms (
    -- Of the session's token and the form's name.
    hash BLOB PRIMARY KEY,
    sent_at INTEGER NOT NULL,
    led_to TEXT
) WITHOUT ROWID;

ALTER TABLE invitations ADD COLUMN invitee TEXT NOT NULL DEFAULT '';

-- One that is sent again stays delivered, even if that fails.
ALTER TABLE deliveries ADD COLUMN was_delivered INTEGER NOT NULL DEFAULT 0;
-- `last_error` as a value, in JSON.
ALTER TABLE endpoint_health ADD COLUMN last_fault TEXT;

-- ## Webhooks

-- Deliveries of one batch that may have no rows yet. The id is that of its first event.
CREATE TABLE fan_outs (
    id INTEGER PRIMARY KEY,
    owner INTEGER NOT NULL,
    has_unleased INTEGER NOT NULL,
    -- JSON: each event with its time, the endpoints of the deliveries that `owner` has leased, and those of the rest.
    events TEXT NOT NULL
);
CREATE INDEX fan_outs_with_unleased ON fan_outs (id) WHERE has_unleased = 1;
