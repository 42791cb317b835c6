-- Times are microseconds since the Unix epoch; energy in a column that ends in _j is in joules.

-- What totals need of each job. It is kept narrow, so that a report scans it quickly, and is kept for good.
CREATE TABLE jobs (
    key        INTEGER PRIMARY KEY,
    start      INTEGER,
    end        INTEGER,
    metered_j  REAL,                -- these three are NULL when the energy is unknown
    inferred_j REAL,
    assigned_j REAL,
    booked_j   REAL NOT NULL,       -- the part that the nodes' ledgers hold too
    overkill_j REAL NOT NULL,
    marks      INTEGER NOT NULL,    -- 1 did not complete, 2 partial, 4 may have shared a node
    boundary   TEXT NOT NULL,
    half_hours BLOB,                -- when it was used: little-endian pairs of an i32 half-hour and f64 joules
    core_hours REAL NOT NULL,
    user       TEXT NOT NULL,
    account    TEXT NOT NULL,
    partition  TEXT NOT NULL,
    app        TEXT,
    owner      TEXT,                -- with `app` and `unit`, the history within which `cr` compares
    unit       TEXT,
    cr         REAL,
    workflow   TEXT,
    rule       TEXT,                -- of the workflow
    origin     TEXT NOT NULL,
    id         INTEGER,             -- Slurm's raw id; NULL where it is not known
    parent     INTEGER,             -- the id of the array or heterogeneous job that this one belongs to
    task       INTEGER              -- its index in the array
) STRICT;
CREATE UNIQUE INDEX jobs_by_id ON jobs (id, start) WHERE id IS NOT NULL;
CREATE INDEX jobs_by_parent ON jobs (parent, task) WHERE parent IS NOT NULL;
CREATE INDEX jobs_by_end ON jobs (end);

-- The sums of `jobs`, so that /metrics costs the same however many there are.
CREATE TABLE job_totals (
    partition  TEXT NOT NULL,
    account    TEXT NOT NULL,
    jobs       INTEGER NOT NULL,
    unknown    INTEGER NOT NULL,
    metered_j  REAL NOT NULL,
    inferred_j REAL NOT NULL,
    assigned_j REAL NOT NULL,
    longest    INTEGER NOT NULL,    -- from a start to its end: how far past a period a report has to look
    PRIMARY KEY (partition, account)
) STRICT, WITHOUT ROWID;

-- Carbon, price and PUE. Rows are added, and never changed.
CREATE TABLE factors (
    number INTEGER PRIMARY KEY,
    factor TEXT NOT NULL            -- JSON: its kind, scope, source and date
) STRICT;
CREATE TABLE factor_values (
    number INTEGER NOT NULL,
    start  INTEGER NOT NULL,
    end    INTEGER NOT NULL,
    value  REAL NOT NULL,
    PRIMARY KEY (number, start)
) STRICT, WITHOUT ROWID;

-- The rows of runs tables, so that importing one again adds nothing. Equal rows of one table are numbered.
CREATE TABLE imported_runs (
    fingerprint BLOB NOT NULL,
    copy        INTEGER NOT NULL,
    PRIMARY KEY (fingerprint, copy)
) STRICT, WITHOUT ROWID;

-- The whole job as MessagePack, a third the size of its JSON. Retention deletes from here.
CREATE TABLE job_details (
    key INTEGER PRIMARY KEY,
    job BLOB NOT NULL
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

-- What nodes sent, as JSON. Retention deletes from here and from settlements.
CREATE TABLE receipts (
    key      INTEGER PRIMARY KEY AUTOINCREMENT,
    job      INTEGER NOT NULL,      -- Slurm's raw id
    node     TEXT NOT NULL,
    opened   INTEGER NOT NULL,
    received INTEGER NOT NULL,
    body     TEXT NOT NULL,
    UNIQUE (job, node, opened)
) STRICT;

-- The attempts and receipts that the service made a job from, as JSON.
CREATE TABLE settlements (
    key  INTEGER PRIMARY KEY,       -- of jobs
    body TEXT NOT NULL
) STRICT;

-- Each node's latest balance, as JSON, with the sums of all its periods. Energy in _uj is in microjoules.
CREATE TABLE nodes (
    node    TEXT PRIMARY KEY,
    contact INTEGER NOT NULL,
    latest  TEXT NOT NULL,
    metered_uj INTEGER NOT NULL DEFAULT 0, inferred_uj INTEGER NOT NULL DEFAULT 0, assigned_uj INTEGER NOT NULL DEFAULT 0,
    jobs_uj    INTEGER NOT NULL DEFAULT 0, idle_uj     INTEGER NOT NULL DEFAULT 0, system_uj   INTEGER NOT NULL DEFAULT 0
) STRICT, WITHOUT ROWID;

CREATE TABLE node_periods (
    half_hour INTEGER NOT NULL,
    node      TEXT NOT NULL,
    ledger    INTEGER NOT NULL,
    sequence  INTEGER NOT NULL,
    metered_uj INTEGER NOT NULL, inferred_uj INTEGER NOT NULL, assigned_uj INTEGER NOT NULL,
    jobs_uj    INTEGER NOT NULL, idle_uj     INTEGER NOT NULL, system_uj   INTEGER NOT NULL,
    PRIMARY KEY (half_hour, node, ledger)
) STRICT, WITHOUT ROWID;

-- node_periods summed over the nodes. It is kept for good.
CREATE TABLE cluster_periods (
    half_hour INTEGER PRIMARY KEY,
    metered_uj INTEGER NOT NULL DEFAULT 0, inferred_uj INTEGER NOT NULL DEFAULT 0, assigned_uj INTEGER NOT NULL DEFAULT 0,
    jobs_uj    INTEGER NOT NULL DEFAULT 0, idle_uj     INTEGER NOT NULL DEFAULT 0, system_uj   INTEGER NOT NULL DEFAULT 0
) STRICT;

-- The service's work to do: Slurm ids to score, and keys of jobs whose record is to be written or checked.
CREATE TABLE tasks (
    queue    TEXT NOT NULL,
    subject  INTEGER NOT NULL,
    since    INTEGER NOT NULL,
    due      INTEGER NOT NULL,
    round    INTEGER NOT NULL,      -- 0 until the work has been done once
    revision INTEGER NOT NULL,      -- rises when the task is queued again
    PRIMARY KEY (queue, subject)
) STRICT, WITHOUT ROWID;
CREATE INDEX tasks_by_due ON tasks (queue, due);

-- When the service first ran, and how far its sweeps have come.
CREATE TABLE marks (
    name TEXT PRIMARY KEY,
    at   INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
