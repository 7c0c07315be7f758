-- The latest form that the session has sent, and once it is done, the page that it led to.
ALTER TABLE sessions ADD COLUMN form TEXT;
ALTER TABLE sessions ADD COLUMN form_led_to TEXT;

ALTER TABLE invitations ADD COLUMN invitee TEXT NOT NULL DEFAULT '';

-- One that is sent again stays delivered, even if that fails.
ALTER TABLE deliveries ADD COLUMN was_delivered INTEGER NOT NULL DEFAULT 0;
-- `last_error` as a value, in JSON.
ALTER TABLE endpoint_health ADD COLUMN last_fault TEXT;
