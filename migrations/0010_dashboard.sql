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
