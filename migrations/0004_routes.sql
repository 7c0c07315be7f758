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
