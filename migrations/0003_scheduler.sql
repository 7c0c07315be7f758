-- The version at which a project's keys, domains or endpoints last changed, so that a node reads only those again.
CREATE TABLE directory_changes (
    project_id INTEGER NOT NULL,
    kind TEXT NOT NULL,
    version INTEGER NOT NULL,
    PRIMARY KEY (project_id, kind)
) WITHOUT ROWID;
CREATE INDEX directory_changes_by_version ON directory_changes (version);
CREATE INDEX api_keys_by_project ON api_keys (project_id, id);
CREATE INDEX endpoints_by_project ON endpoints (project_id, id);

DROP INDEX mail_queue_by_lane;
CREATE INDEX mail_queue_by_backlog ON mail_queue (owner, lane, project_id, class, due_at, email_id, position);
-- For the longest wait of mail without a list. The odd condition keeps other queries off it.
CREATE INDEX mail_queue_urgent ON mail_queue (project_id, due_at) WHERE class + 0 = 0;
