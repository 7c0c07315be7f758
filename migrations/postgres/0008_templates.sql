CREATE TABLE templates (
    id BIGINT PRIMARY KEY,
    project_id BIGINT NOT NULL,
    name TEXT COLLATE "C" NOT NULL,
    alias TEXT COLLATE "C",
    -- New with every change.
    revision BIGINT NOT NULL,
    -- The version that is sent, if it has been published.
    version_id BIGINT,
    has_unpublished_changes BIGINT NOT NULL,
    -- The aliases that this version includes, each between spaces.
    partials TEXT COLLATE "C" NOT NULL,
    -- JSON: the editor's sample values, and the content.
    samples TEXT COLLATE "C" NOT NULL,
    draft TEXT COLLATE "C" NOT NULL,
    UNIQUE (project_id, alias)
);

-- A row never changes.
CREATE TABLE template_versions (
    id BIGINT PRIMARY KEY,
    project_id BIGINT NOT NULL,
    template_id BIGINT NOT NULL,
    content TEXT COLLATE "C" NOT NULL
);
CREATE INDEX template_versions_by_template ON template_versions (project_id, template_id, id);

ALTER TABLE emails ADD COLUMN template_id BIGINT;
ALTER TABLE emails ADD COLUMN template_version_id BIGINT;

-- `list` in lower case, where that differs.
ALTER TABLE emails ADD COLUMN list_key TEXT COLLATE "C";
-- SQL knows the case of ASCII only, so `store/list_names.rs` does this part of the upgrade.
ALTER TABLE installation ADD COLUMN has_folded_list_names BIGINT NOT NULL DEFAULT 0;
