-- The forms of the last day, and once one is done, the page that it led to.
CREATE TABLE sent_forms (
    -- Of the session's token and the form's name.
    hash BYTEA PRIMARY KEY,
    sent_at BIGINT NOT NULL,
    led_to TEXT COLLATE "C"
);

ALTER TABLE invitations ADD COLUMN invitee TEXT COLLATE "C" NOT NULL DEFAULT '';

-- One that is sent again stays delivered, even if that fails.
ALTER TABLE deliveries ADD COLUMN was_delivered BIGINT NOT NULL DEFAULT 0;
-- `last_error` as a value, in JSON.
ALTER TABLE endpoint_health ADD COLUMN last_fault TEXT COLLATE "C";
