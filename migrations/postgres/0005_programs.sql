ALTER TABLE endpoints ADD COLUMN format TEXT COLLATE "C" NOT NULL DEFAULT 'synapsea';

-- For an imported entry: when it was first made elsewhere. Otherwise that is the time in its id.
ALTER TABLE suppressions ADD COLUMN listed_at BIGINT;
