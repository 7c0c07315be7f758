ALTER TABLE domains ADD COLUMN return_path_label TEXT COLLATE "C" NOT NULL DEFAULT 'bounces';
ALTER TABLE domains ADD COLUMN tracking_label TEXT COLLATE "C";
ALTER TABLE domains ADD COLUMN tracking_dns TEXT COLLATE "C" NOT NULL DEFAULT 'pending';
-- The DKIM key that takes over once a check finds it.
ALTER TABLE domains ADD COLUMN next_selector TEXT COLLATE "C";
ALTER TABLE domains ADD COLUMN next_public_key TEXT COLLATE "C";
ALTER TABLE domains ADD COLUMN sealed_next_key BYTEA;
ALTER TABLE domains ADD COLUMN retired_selector TEXT COLLATE "C";
ALTER TABLE domains ADD COLUMN retired_at BIGINT;

-- Each host that links may have been sent with. It outlives its domain's settings, as those links do.
CREATE TABLE tracking_hosts (
    project_id BIGINT NOT NULL,
    name TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (project_id, name)
);
CREATE INDEX tracking_hosts_by_name ON tracking_hosts (name);

-- Grows with every change of a certificate that the nodes must load.
ALTER TABLE installation ADD COLUMN certificates_revision BIGINT NOT NULL DEFAULT 0;
CREATE TABLE certificates (
    id BIGINT PRIMARY KEY,
    name TEXT COLLATE "C" NOT NULL UNIQUE,
    is_tracking_host BIGINT NOT NULL,
    revision BIGINT NOT NULL,
    -- The chain and its key, as PEM.
    sealed_pem BYTEA,
    -- The directory of the authority that issued it.
    issuer TEXT COLLATE "C",
    expires_at BIGINT,
    due_at BIGINT NOT NULL,
    -- The node that is ordering it, and the digest that every node shows the authority meanwhile.
    owner BIGINT NOT NULL,
    challenge BYTEA,
    failures BIGINT NOT NULL,
    last_error TEXT COLLATE "C"
);
CREATE INDEX certificates_by_revision ON certificates (revision);
CREATE INDEX certificates_by_due_time ON certificates (due_at);

CREATE TABLE acme_accounts (
    id BIGINT PRIMARY KEY,
    directory TEXT COLLATE "C" NOT NULL UNIQUE,
    sealed_credentials BYTEA NOT NULL
);

-- The data keys, under each secret key that opens the database. Empty until the first secret key is replaced.
CREATE TABLE wrapped_keys (
    id BIGINT PRIMARY KEY,
    wrapped BYTEA NOT NULL
);
