CREATE TABLE writers (
    id BIGINT PRIMARY KEY,
    commits BIGINT NOT NULL,
    seen_at BIGINT NOT NULL
);
ALTER TABLE nodes ADD COLUMN writer BIGINT;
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
UPDATE emails SET is_partly_erased = 1 WHERE NOT EXISTS (SELECT 1 FROM bodies WHERE email_id = emails.id);
CREATE TABLE erased_addresses (
    project_id BIGINT NOT NULL,
    digest BYTEA NOT NULL,
    erased_at BIGINT NOT NULL,
    PRIMARY KEY (project_id, digest)
);
CREATE INDEX erased_addresses_by_time ON erased_addresses (erased_at);
ALTER TABLE installation ADD COLUMN erasures BIGINT NOT NULL DEFAULT 0;
ALTER TABLE installation ADD COLUMN scrubbed_erasures BIGINT NOT NULL DEFAULT 0;
