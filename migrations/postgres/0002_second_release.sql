-- The twin of ../0002_second_release.sql, which has the comments.

-- ## Nodes, clocks and erasure

CREATE TABLE writers (
    id BIGINT PRIMARY KEY,
    commits BIGINT NOT NULL,
    seen_at BIGINT NOT NULL
);
-- Each writing transaction of format 0001 begins by calling this name with a plain integer, which now finds this
-- function instead of PostgreSQL's own.
CREATE FUNCTION pg_advisory_xact_lock(key integer) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
    IF key = 1937337953 THEN RAISE 'the database has been upgraded; replace this node with the newer Synapsea'; ELSE
        PERFORM pg_catalog.pg_advisory_xact_lock(key::bigint); END IF; END $$;
DROP TABLE nodes;
CREATE TABLE nodes (
    id BIGINT PRIMARY KEY,
    number BIGINT NOT NULL,
    place TEXT COLLATE "C" NOT NULL,
    writer BIGINT NOT NULL,
    seen_at BIGINT NOT NULL
);
ALTER TABLE installation RENAME COLUMN directory_version TO last_directory_version;
ALTER TABLE deliveries ADD COLUMN resume_at BIGINT;
ALTER TABLE events ADD COLUMN created_at BIGINT;
CREATE INDEX events_by_own_time ON events (created_at, id) WHERE created_at IS NOT NULL;
ALTER TABLE endpoint_health ADD COLUMN changed_at BIGINT;
CREATE TABLE held_clicks (
    email_id BIGINT NOT NULL,
    position BIGINT NOT NULL,
    id BIGINT NOT NULL,
    clicked_at BIGINT NOT NULL,
    due_at BIGINT NOT NULL,
    details TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (email_id, position, id)
);
CREATE INDEX held_clicks_by_due ON held_clicks (due_at);
ALTER TABLE domains ADD COLUMN key_missing_since BIGINT;
ALTER TABLE emails ADD COLUMN is_partly_erased BIGINT NOT NULL DEFAULT 0;
UPDATE emails SET is_partly_erased = 1 WHERE NOT EXISTS (SELECT 1 FROM bodies WHERE email_id = emails.id) AND (
    id > (SELECT b.email_id FROM bodies b WHERE NOT EXISTS (SELECT 1 FROM mail_queue q WHERE q.email_id = b.email_id) ORDER BY b.email_id LIMIT 1)
    OR (SELECT MAX(position) >= COUNT(*) FROM recipients r WHERE r.email_id = emails.id)
);
CREATE TABLE erased_addresses (
    project_id BIGINT NOT NULL,
    digest BYTEA NOT NULL,
    erased_at BIGINT NOT NULL,
    PRIMARY KEY (project_id, digest)
);
CREATE INDEX erased_addresses_by_time ON erased_addresses (erased_at);
ALTER TABLE installation ADD COLUMN erasures BIGINT NOT NULL DEFAULT 0;
ALTER TABLE installation ADD COLUMN scrubbed_erasures BIGINT NOT NULL DEFAULT 0;

-- ## The directory and the mail queue

CREATE TABLE directory_changes (
    project_id BIGINT NOT NULL,
    section TEXT COLLATE "C" NOT NULL,
    version BIGINT NOT NULL,
    PRIMARY KEY (project_id, section)
);
CREATE INDEX directory_changes_by_version ON directory_changes (version);
CREATE INDEX api_keys_by_project ON api_keys (project_id, id);
CREATE INDEX endpoints_by_project ON endpoints (project_id, id);
DROP INDEX mail_queue_by_lane;
CREATE INDEX mail_queue_by_backlog ON mail_queue (owner, lane, project_id, class, due_at, email_id, position);
CREATE INDEX mail_queue_urgent ON mail_queue (project_id, due_at) WHERE class + 0 = 0;

-- ## Routes

CREATE TABLE routes (
    id BIGINT PRIMARY KEY,
    name TEXT COLLATE "C" NOT NULL UNIQUE,
    revision BIGINT NOT NULL,
    sealed_settings BYTEA NOT NULL
);
CREATE TABLE routing (
    id BIGINT PRIMARY KEY,
    revision BIGINT NOT NULL,
    rules TEXT COLLATE "C" NOT NULL
);
INSERT INTO routing (id, revision, rules) VALUES (1, 0, '[]');
CREATE TABLE route_health (
    route TEXT COLLATE "C" PRIMARY KEY,
    failing_since BIGINT,
    last_error TEXT COLLATE "C",
    last_event_at BIGINT,
    day BIGINT NOT NULL DEFAULT 0,
    carried BIGINT NOT NULL DEFAULT 0,
    unreported BIGINT NOT NULL DEFAULT 0,
    unreported_since BIGINT
);
INSERT INTO route_health (route) VALUES ('default');
ALTER TABLE recipients ADD COLUMN route TEXT COLLATE "C";
ALTER TABLE recipients ADD COLUMN relay_id TEXT COLLATE "C";
CREATE INDEX recipients_by_relay_id ON recipients (relay_id) WHERE relay_id IS NOT NULL;
ALTER TABLE recipients ADD COLUMN itinerary TEXT COLLATE "C";
ALTER TABLE recipients ADD COLUMN reported_delays TEXT COLLATE "C";
UPDATE mail_queue SET lane = CASE WHEN attempts > 0 THEN 'retry' ELSE 'lookup' END;

-- ## Other programs

ALTER TABLE endpoints ADD COLUMN format TEXT COLLATE "C" NOT NULL DEFAULT 'synapsea';

ALTER TABLE suppressions ADD COLUMN listed_at BIGINT;

-- ## After the send

ALTER TABLE emails ADD COLUMN expires_in BIGINT;
ALTER TABLE emails ADD COLUMN essential BIGINT NOT NULL DEFAULT 0;
ALTER TABLE emails ADD COLUMN resent_from BIGINT;
CREATE INDEX emails_by_original ON emails (resent_from) WHERE resent_from IS NOT NULL;
ALTER TABLE emails ADD COLUMN has_own_message_id BIGINT NOT NULL DEFAULT 1;
CREATE INDEX emails_by_message_id ON emails (project_id, message_id, id) WHERE has_own_message_id = 1;

ALTER TABLE mail_queue ADD COLUMN expires_at BIGINT;
CREATE INDEX mail_queue_by_expiry ON mail_queue (expires_at) WHERE expires_at IS NOT NULL;

ALTER TABLE suppressions ADD COLUMN stops_essential_until BIGINT NOT NULL DEFAULT 0;
UPDATE suppressions AS s SET stops_essential_until = 9223372036854775807 WHERE origin = 'complaint' AND EXISTS (
    SELECT 1 FROM recipients r WHERE r.project_id = s.project_id AND r.address_key = s.address_key AND (r.seen & 4) <> 0
);

ALTER TABLE recipients ADD COLUMN measures BIGINT NOT NULL DEFAULT 0;
ALTER TABLE recipients ADD COLUMN reason TEXT COLLATE "C";
ALTER TABLE recipients ADD COLUMN resend BIGINT NOT NULL DEFAULT 0;

CREATE TABLE stats (
    project_id BIGINT NOT NULL,
    dimension BIGINT NOT NULL,
    minutes BIGINT NOT NULL,
    start BIGINT NOT NULL,
    key TEXT COLLATE "C" NOT NULL,
    pending BIGINT NOT NULL,
    sent BIGINT NOT NULL,
    delivered BIGINT NOT NULL,
    bounced BIGINT NOT NULL,
    rejected BIGINT NOT NULL,
    expired BIGINT NOT NULL,
    not_sent BIGINT NOT NULL,
    complained BIGINT NOT NULL,
    opened BIGINT NOT NULL,
    clicked BIGINT NOT NULL,
    legacy BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (project_id, dimension, minutes, start, key)
);

CREATE TABLE stats_log (
    id BIGINT PRIMARY KEY,
    changes TEXT COLLATE "C" NOT NULL
);

CREATE TABLE event_totals (
    project_id BIGINT NOT NULL,
    type BIGINT NOT NULL,
    count BIGINT NOT NULL,
    PRIMARY KEY (project_id, type)
);
INSERT INTO event_totals SELECT project_id, type, SUM(count) FROM hourly_counts GROUP BY project_id, type;

CREATE TEMPORARY TABLE recounts AS
SELECT id AS project_id,
    CASE WHEN purged_through = 0 THEN 0 ELSE ((purged_through >> 21) / 86400000 + 1) * 86400000 + 1735689600000 END AS start
FROM projects;
CREATE UNIQUE INDEX recounts_by_project ON recounts (project_id);

UPDATE recipients AS r SET reason = (
    SELECT CAST(replace(v.body, '\u0000', '\u0001') AS json) -> 'data' ->> 'reason' FROM events v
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
            AND CAST(replace(v.body, '\u0000', '\u0001') AS json) -> 'data' ->> 'machine' IS NULL
    ) THEN 256 ELSE 0 END
    + CASE WHEN clicks > 0 AND EXISTS (
        SELECT 1 FROM events v WHERE v.email_id = r.email_id AND v.position = r.position AND v.type + 0 = 6
            AND CAST(replace(v.body, '\u0000', '\u0001') AS json) -> 'data' ->> 'machine' IS NULL
    ) THEN 512 ELSE 0 END
WHERE (SELECT internal FROM emails e WHERE e.id = r.email_id) = 0 AND (
    (email_id >> 21) + 1735689600000 >= (SELECT start FROM recounts c WHERE c.project_id = r.project_id)
    OR EXISTS (SELECT 1 FROM mail_queue q WHERE q.email_id = r.email_id AND q.position = r.position)
);
CREATE INDEX recipients_in_trouble ON recipients (project_id, email_id) WHERE (measures & 248) <> 0 OR measures = 0;
CREATE INDEX recipients_to_resend ON recipients (email_id) WHERE resend = 1;

WITH dimensions (dimension) AS (VALUES (0), (1), (2), (3), (4), (5)),
keyed AS (
    SELECT r.project_id, dimension, (r.email_id >> 21) / 900000 * 900000 + 1735689600000 AS start, r.measures, CASE dimension
        WHEN 1 THEN COALESCE(CAST(e.tags AS json) ->> 0, '')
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
    GREATEST(0, SUM(CASE WHEN type = 0 THEN count WHEN type IN (1, 2, 3) THEN -count ELSE 0 END)),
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

ALTER TABLE projects ADD COLUMN controls TEXT COLLATE "C" NOT NULL DEFAULT '{}';
ALTER TABLE projects ADD COLUMN day BIGINT NOT NULL DEFAULT 0;
ALTER TABLE projects ADD COLUMN accepted BIGINT NOT NULL DEFAULT 0;

CREATE TABLE deleted_projects (
    id BIGINT PRIMARY KEY,
    deleted_at BIGINT NOT NULL
);

ALTER TABLE api_keys ADD COLUMN domain_id BIGINT;
ALTER TABLE api_keys ADD COLUMN created_by TEXT COLLATE "C";
ALTER TABLE api_keys ADD COLUMN last_used_at BIGINT;

ALTER TABLE memberships ADD COLUMN role TEXT COLLATE "C" NOT NULL DEFAULT 'member';

CREATE TABLE audit_log (
    id BIGINT PRIMARY KEY,
    project_id BIGINT NOT NULL,
    actor TEXT COLLATE "C" NOT NULL,
    actor_name TEXT COLLATE "C",
    action TEXT COLLATE "C" NOT NULL,
    target TEXT COLLATE "C" NOT NULL,
    target_name TEXT COLLATE "C" NOT NULL,
    fields TEXT COLLATE "C" NOT NULL
);
CREATE INDEX audit_log_by_project ON audit_log (project_id, id);

ALTER TABLE installation ADD COLUMN has_lost_first_project BIGINT NOT NULL DEFAULT 0;

-- ## Templates and lists

CREATE TABLE templates (
    id BIGINT PRIMARY KEY,
    project_id BIGINT NOT NULL,
    name TEXT COLLATE "C" NOT NULL,
    alias TEXT COLLATE "C",
    revision BIGINT NOT NULL,
    version_id BIGINT,
    has_unpublished_changes BIGINT NOT NULL,
    partials TEXT COLLATE "C" NOT NULL,
    samples TEXT COLLATE "C" NOT NULL,
    draft TEXT COLLATE "C" NOT NULL,
    UNIQUE (project_id, alias)
);

CREATE TABLE template_versions (
    id BIGINT PRIMARY KEY,
    project_id BIGINT NOT NULL,
    template_id BIGINT NOT NULL,
    content TEXT COLLATE "C" NOT NULL
);
CREATE INDEX template_versions_by_template ON template_versions (project_id, template_id, id);

ALTER TABLE emails ADD COLUMN template_id BIGINT;
ALTER TABLE emails ADD COLUMN template_version_id BIGINT;

ALTER TABLE emails ADD COLUMN list_key TEXT COLLATE "C";

-- ## Domains, certificates and keys

ALTER TABLE domains ADD COLUMN return_path_label TEXT COLLATE "C" NOT NULL DEFAULT 'bounces';
ALTER TABLE domains ADD COLUMN tracking_label TEXT COLLATE "C";
ALTER TABLE domains ADD COLUMN tracking_dns TEXT COLLATE "C" NOT NULL DEFAULT 'pending';
ALTER TABLE domains ADD COLUMN next_selector TEXT COLLATE "C";
ALTER TABLE domains ADD COLUMN next_public_key TEXT COLLATE "C";
ALTER TABLE domains ADD COLUMN sealed_next_key BYTEA;
ALTER TABLE domains ADD COLUMN retired_selector TEXT COLLATE "C";
ALTER TABLE domains ADD COLUMN retired_at BIGINT;

CREATE TABLE tracking_hosts (
    project_id BIGINT NOT NULL,
    name TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (project_id, name)
);
CREATE INDEX tracking_hosts_by_name ON tracking_hosts (name);

ALTER TABLE installation ADD COLUMN certificates_revision BIGINT NOT NULL DEFAULT 0;
CREATE TABLE certificates (
    id BIGINT PRIMARY KEY,
    name TEXT COLLATE "C" NOT NULL UNIQUE,
    is_tracking_host BIGINT NOT NULL,
    revision BIGINT NOT NULL,
    sealed_pem BYTEA,
    issuer TEXT COLLATE "C",
    expires_at BIGINT,
    due_at BIGINT NOT NULL,
    owner BIGINT NOT NULL,
    challenge BYTEA,
    failures BIGINT NOT NULL,
    last_error TEXT COLLATE "C"
);
CREATE INDEX certificates_by_revision ON certificates (revision);
CREATE INDEX certificates_by_due_time ON certificates (due_at);

CREATE TABLE acme_accounts (
    id BIGINT PRIMARY KEY,
    directory TEXT COLLATE "C" NOT NULL UNIQUE,
    sealed_credentials BYTEA NOT NULL
);

CREATE TABLE wrapped_keys (
    id BIGINT PRIMARY KEY,
    wrapped BYTEA NOT NULL
);

-- ## The dashboard

CREATE TABLE sent_forms (
    hash BYTEA PRIMARY KEY,
    sent_at BIGINT NOT NULL,
    led_to TEXT COLLATE "C"
);

ALTER TABLE invitations ADD COLUMN invitee TEXT COLLATE "C" NOT NULL DEFAULT '';

ALTER TABLE deliveries ADD COLUMN was_delivered BIGINT NOT NULL DEFAULT 0;
ALTER TABLE endpoint_health ADD COLUMN last_fault TEXT COLLATE "C";

-- ## Webhooks

CREATE TABLE fan_outs (
    id BIGINT PRIMARY KEY,
    owner BIGINT NOT NULL,
    has_unleased BIGINT NOT NULL,
    events TEXT COLLATE "C" NOT NULL
);
CREATE INDEX fan_outs_with_unleased ON fan_outs (id) WHERE has_unleased = 1;
