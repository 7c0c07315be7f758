ALTER TABLE domains ADD COLUMN return_path_label TEXT NOT NULL DEFAULT 'bounces';
ALTER TABLE domains ADD COLUMN tracking_label TEXT;
ALTER TABLE domains ADD COLUMN tracking_dns TEXT NOT NULL DEFAULT 'pending';
-- The DKIM key that takes over once a check finds it.
ALTER TABLE domains ADD COLUMN next_selector TEXT;
ALTER TABLE domains ADD COLUMN next_public_key TEXT;
ALTER TABLE domains ADD COLUMN sealed_next_key BLOB;
ALTER TABLE domains ADD COLUMN retired_selector TEXT;
ALTER TABLE domains ADD COLUMN retired_at INTEGER;

-- Each host that links may have been sent with. It outlives its domain's settings, as those links do.
CREATE TABLE tracking_hosts (
    project_id INTEGER NOT NULL,
    name TEXT NOT NULL,
    PRIMARY KEY (project_id, name)
) WITHOUT ROWID;
CREATE INDEX tracking_hosts_by_name ON tracking_hosts (name);

-- Grows with every change of a certificate that the nodes must load.
ALTER TABLE installation ADD COLUMN certificates_revision INTEGER NOT NULL DEFAULT 0;
CREATE TABLE certificates (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    is_tracking_host INTEGER NOT NULL,
    revision INTEGER NOT NULL,
    -- The chain and its key, as PEM.
    sealed_pem BLOB,
    -- The directory of the authority that issued it.
    issuer TEXT,
    expires_at INTEGER,
    due_at INTEGER NOT NULL,
    -- The node that is ordering it, and the digest that every node shows the authority meanwhile.
    owner INTEGER NOT NULL,
    challenge BLOB,
    failures INTEGER NOT NULL,
    last_error TEXT
);
CREATE INDEX certificates_by_revision ON certificates (revision);
CREATE INDEX certificates_by_due_time ON certificates (due_at);

CREATE TABLE acme_accounts (
    id INTEGER PRIMARY KEY,
    directory TEXT NOT NULL UNIQUE,
    sealed_credentials BLOB NOT NULL
);

-- The data keys, under each secret key that opens the database. Empty until the first secret key is replaced.
CREATE TABLE wrapped_keys (
    id INTEGER PRIMARY KEY,
    wrapped BLOB NOT NULL
);
