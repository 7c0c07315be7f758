-- How many batches each process has committed on PostgreSQL. It tells the fate of a commit that got no answer.
CREATE TABLE writers (
    id INTEGER PRIMARY KEY,
    commits INTEGER NOT NULL,
    seen_at INTEGER NOT NULL
);
ALTER TABLE nodes ADD COLUMN writer INTEGER;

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

-- Whether one of the email's recipients has been erased. Erasure has always removed the body.
ALTER TABLE emails ADD COLUMN is_partly_erased INTEGER NOT NULL DEFAULT 0;
UPDATE emails SET is_partly_erased = 1 WHERE NOT EXISTS (SELECT 1 FROM bodies WHERE email_id = emails.id);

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
