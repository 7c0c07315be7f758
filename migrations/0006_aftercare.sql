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
CREATE INDEX recipients_in_trouble ON recipients (project_id, email_id) WHERE (measures & 248) <> 0;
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
