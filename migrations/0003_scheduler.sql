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
