-- Times are microseconds since the Unix epoch; energy in a column that ends in _j is in joules.

-- What totals need of each job. It is kept narrow, so that a report scans it quickly, and is kept for good.
CREATE TABLE jobs (
    key        INTEGER PRIMARY KEY,
    origin     TEXT NOT NULL,
    id         INTEGER,             -- Slurm's raw id; NULL in a runs table
    parent     INTEGER,             -- the id of the array or heterogeneous job that this one belongs to
    start      INTEGER,
    end        INTEGER,
    user       TEXT NOT NULL,
    account    TEXT NOT NULL,
    partition  TEXT NOT NULL
) STRICT;
CREATE UNIQUE INDEX jobs_by_id ON jobs (id, start) WHERE id IS NOT NULL;
CREATE INDEX jobs_by_parent ON jobs (parent) WHERE parent IS NOT NULL;
CREATE INDEX jobs_by_end ON jobs (end);

-- The whole job as JSON. Retention deletes from here.
CREATE TABLE job_details (
    key INTEGER PRIMARY KEY,
    job TEXT NOT NULL
) STRICT;

-- The runs that compare with each other. `owner` is empty for a shared app and for runs imported without a user.
CREATE TABLE histories (
    id            INTEGER PRIMARY KEY,
    owner         TEXT NOT NULL,
    app           TEXT NOT NULL,
    unit          TEXT NOT NULL,
    revision      INTEGER NOT NULL,  -- rises across the table with each change, so that only changes are published
    reference     TEXT,              -- JSON: the run that `a` is measured against
    reference_key INTEGER,
    UNIQUE (app, owner, unit)
) STRICT;
CREATE INDEX histories_by_revision ON histories (revision);

-- The partitions on which a history has runs, each with its first good run: the reference for scalability.
CREATE TABLE places (
    history       INTEGER NOT NULL,
    partition     TEXT NOT NULL,
    reference     TEXT,
    reference_key INTEGER,
    PRIMARY KEY (history, partition)
) STRICT, WITHOUT ROWID;
CREATE INDEX places_by_partition ON places (partition);

-- What advice learns from. It outlives the retention of job_details.
CREATE TABLE evidence (
    key       INTEGER PRIMARY KEY,   -- the job's
    history   INTEGER NOT NULL,
    partition TEXT NOT NULL,
    end       INTEGER,
    boundary  TEXT NOT NULL,
    user      TEXT NOT NULL,
    array     INTEGER,               -- set for a task of an array that has no work tag
    work      REAL,
    seconds   REAL NOT NULL,
    energy_j  REAL NOT NULL,
    gpus      INTEGER NOT NULL,
    cores     INTEGER NOT NULL,
    nodes     INTEGER NOT NULL,
    accuracy  REAL,
    ra        REAL,                  -- NULL unless declared
    latency   REAL
) STRICT;
CREATE INDEX evidence_by_place ON evidence (history, partition, end);
CREATE INDEX evidence_by_array ON evidence (history, partition, array) WHERE array IS NOT NULL;
