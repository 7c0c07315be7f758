CREATE TABLE directory_changes (
    project_id BIGINT NOT NULL,
    kind TEXT COLLATE "C" NOT NULL,
    version BIGINT NOT NULL,
    PRIMARY KEY (project_id, kind)
);
CREATE INDEX directory_changes_by_version ON directory_changes (version);
CREATE INDEX api_keys_by_project ON api_keys (project_id, id);
CREATE INDEX endpoints_by_project ON endpoints (project_id, id);
DROP INDEX mail_queue_by_lane;
CREATE INDEX mail_queue_by_backlog ON mail_queue (owner, lane, project_id, class, due_at, email_id, position);
CREATE INDEX mail_queue_urgent ON mail_queue (project_id, due_at) WHERE class + 0 = 0;
