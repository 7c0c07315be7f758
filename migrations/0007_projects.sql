-- JSON: the pause and the limits that an owner has set.
ALTER TABLE projects ADD COLUMN controls TEXT NOT NULL DEFAULT '{}';
-- Under a daily limit: the recipients accepted on this day (UTC).
ALTER TABLE projects ADD COLUMN day INTEGER NOT NULL DEFAULT 0;
ALTER TABLE projects ADD COLUMN accepted INTEGER NOT NULL DEFAULT 0;

-- Deleted projects whose data is still being removed.
CREATE TABLE deleted_projects (
    id INTEGER PRIMARY KEY,
    deleted_at INTEGER NOT NULL
);

-- The only domain that it may send from.
ALTER TABLE api_keys ADD COLUMN domain_id INTEGER;
-- A member's address, or 'operator'. Format 0001 did not record it.
ALTER TABLE api_keys ADD COLUMN created_by TEXT;
ALTER TABLE api_keys ADD COLUMN last_used_at INTEGER;

ALTER TABLE memberships ADD COLUMN role TEXT NOT NULL DEFAULT 'member';

CREATE TABLE audit_log (
    id INTEGER PRIMARY KEY,
    -- 0 for what belongs to the installation.
    project_id INTEGER NOT NULL,
    actor TEXT NOT NULL,
    -- The names are copies, since a member or an object may be gone by the time that this is read.
    actor_name TEXT,
    action TEXT NOT NULL,
    target TEXT NOT NULL,
    target_name TEXT NOT NULL,
    -- The names of the fields that changed, with commas between. Never their values.
    fields TEXT NOT NULL
);
CREATE INDEX audit_log_by_project ON audit_log (project_id, id);

-- Once the first project is deleted, the oldest may be a customer's.
ALTER TABLE installation ADD COLUMN has_lost_first_project INTEGER NOT NULL DEFAULT 0;
