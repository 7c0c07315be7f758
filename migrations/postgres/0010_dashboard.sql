-- The latest form that the session has sent, and once it is done, the page that it led to.
ALTER TABLE sessions ADD COLUMN form TEXT COLLATE "C";
ALTER TABLE sessions ADD COLUMN form_led_to TEXT COLLATE "C";

ALTER TABLE invitations ADD COLUMN invitee TEXT COLLATE "C" NOT NULL DEFAULT '';

-- One that is sent again stays delivered, even if that fails.
ALTER TABLE deliveries ADD COLUMN was_delivered BIGINT NOT NULL DEFAULT 0;
-- `last_error` as a value, in JSON.
ALTER TABLE endpoint_health ADD COLUMN last_fault TEXT COLLATE "C";
