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
