CREATE TABLE templates (
    id INTEGER PRIMARY KEY,
    project_id INTEGER NOT NULL,
    name TEXT NOT NULL,
    alias TEXT,
    -- New with every change.
    revision INTEGER NOT NULL,
    -- The version that is sent, if it has been published.
    version_id INTEGER,
    has_unpublished_changes INTEGER NOT NULL,
    -- The aliases that this version includes, each between spaces.
    partials TEXT NOT NULL,
    -- JSON: the editor's sample values, and the content.
    samples TEXT NOT NULL,
    draft TEXT NOT NULL,
    UNIQUE (project_id, alias)
);

-- A row never changes.
CREATE TABLE template_versions (
    id INTEGER PRIMARY KEY,
    project_id INTEGER NOT NULL,
    template_id INTEGER NOT NULL,
    content TEXT NOT NULL
);
CREATE INDEX template_versions_by_template ON template_versions (project_id, template_id, id);

ALTER TABLE emails ADD COLUMN template_id INTEGER;
ALTER TABLE emails ADD COLUMN template_version_id INTEGER;

-- `list` in lower case, where that differs.
ALTER TABLE emails ADD COLUMN list_key TEXT;
-- SQL knows the case of ASCII only, so `store/list_names.rs` does this part of the upgrade.
ALTER TABLE installation ADD COLUMN has_folded_list_names INTEGER NOT NULL DEFAULT 0;
