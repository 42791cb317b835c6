ALTER TABLE jobs ADD COLUMN idle_cores_j REAL NOT NULL DEFAULT 0;
ALTER TABLE jobs ADD COLUMN idle_gpus_j  REAL NOT NULL DEFAULT 0;
ALTER TABLE jobs ADD COLUMN project      TEXT;
ALTER TABLE jobs ADD COLUMN node_list    TEXT;
ALTER TABLE jobs ADD COLUMN node_seconds REAL;
ALTER TABLE jobs ADD COLUMN tune_asked   TEXT; -- one of the site's list, such as 250W; NULL on untouched hardware
ALTER TABLE jobs ADD COLUMN tune         TEXT; -- as it was in force, or `mixed`
ALTER TABLE jobs ADD COLUMN moved_from   TEXT; -- the partition that `part:auto` took it from
CREATE INDEX jobs_by_user ON jobs (user, end);
CREATE INDEX jobs_tuned ON jobs (app, owner, partition, end) WHERE tune IS NOT NULL;
CREATE INDEX jobs_moved ON jobs (end) WHERE moved_from IS NOT NULL;

ALTER TABLE job_totals ADD COLUMN failed_j     REAL NOT NULL DEFAULT 0;
ALTER TABLE job_totals ADD COLUMN idle_cores_j REAL NOT NULL DEFAULT 0;
ALTER TABLE job_totals ADD COLUMN idle_gpus_j  REAL NOT NULL DEFAULT 0;
ALTER TABLE job_totals ADD COLUMN overkill_j   REAL NOT NULL DEFAULT 0;
UPDATE job_totals SET failed_j = old.failed_j, overkill_j = old.overkill_j FROM (
    SELECT partition, account, total((marks & 1) * (metered_j + inferred_j + assigned_j)) AS failed_j,
        total(overkill_j) AS overkill_j
    FROM jobs GROUP BY partition, account
) AS old WHERE (job_totals.partition, job_totals.account) = (old.partition, old.account);

-- What job_records needs beyond `jobs`, which stays narrow for the sake of reports. It is kept for good.
CREATE TABLE job_labels (
    key     INTEGER PRIMARY KEY,    -- of jobs
    job     TEXT,
    name    TEXT,
    state   TEXT COLLATE NOCASE,
    seconds REAL,
    tries   INTEGER,
    cr      REAL,
    ra      REAL,
    cf      REAL,
    src     TEXT,
    rule    TEXT,                   -- of attribution
    cpu_use    REAL,
    gpu_use    REAL,
    memory_use REAL
) STRICT;

-- A job's receipts summed by node, over all attempts. Retention deletes from here.
CREATE TABLE job_parts (
    key      INTEGER NOT NULL,      -- of jobs
    node     TEXT NOT NULL,
    partial  INTEGER NOT NULL,
    start    INTEGER,               -- this and the rest are NULL where the node measured nothing
    end      INTEGER,
    seconds  REAL,
    meter    TEXT,
    meter_j  REAL,
    job_j    REAL,
    boundary TEXT,
    src      TEXT,
    rule     TEXT,
    PRIMARY KEY (key, node)
) STRICT, WITHOUT ROWID;

-- As `evidence`, for the runs that had a setting throughout. Advice on partitions never sees them.
CREATE TABLE tuned_evidence (
    key       INTEGER PRIMARY KEY,  -- of jobs
    history   INTEGER NOT NULL,
    partition TEXT NOT NULL,
    end       INTEGER,
    boundary  TEXT NOT NULL,
    user      TEXT NOT NULL,
    array     INTEGER,
    work      REAL,
    seconds   REAL NOT NULL,
    energy_j  REAL NOT NULL,
    gpus      INTEGER NOT NULL,
    cores     INTEGER NOT NULL,
    nodes     INTEGER NOT NULL,
    accuracy  REAL,
    ra        REAL,
    latency   REAL
) STRICT;
CREATE INDEX tuned_evidence_by_place ON tuned_evidence (history, partition, end);
CREATE INDEX tuned_evidence_by_array ON tuned_evidence (history, partition, array) WHERE array IS NOT NULL;

-- A user's failed runs of an app, until a later one completes on the same partition.
CREATE TABLE failures (
    key       INTEGER PRIMARY KEY,  -- of jobs
    app       TEXT NOT NULL,
    user      TEXT NOT NULL,
    partition TEXT NOT NULL,
    end       INTEGER NOT NULL,
    seconds   REAL NOT NULL,
    energy_j  REAL,
    whole     INTEGER NOT NULL      -- energy_j is all of the job's energy
) STRICT;
CREATE INDEX failures_by_app ON failures (app, user, partition, end);

-- A user's latest completed run of an app, on any partition.
CREATE TABLE completions (
    app  TEXT NOT NULL,
    user TEXT NOT NULL,
    end  INTEGER NOT NULL,
    key  INTEGER NOT NULL,          -- of jobs; it orders those that ended in the same second
    PRIMARY KEY (app, user)
) STRICT, WITHOUT ROWID;

-- Slurm's tree of accounts. A row holds until the account's next one.
CREATE TABLE account_parents (
    account TEXT NOT NULL,
    since   INTEGER NOT NULL,
    parent  TEXT NOT NULL,
    PRIMARY KEY (account, since)
) STRICT, WITHOUT ROWID;

-- Those of one account do not overlap.
CREATE TABLE budgets (
    account TEXT NOT NULL,
    since   INTEGER NOT NULL,
    until   INTEGER NOT NULL,
    kwh     REAL,
    co2e_kg REAL,
    contact TEXT NOT NULL,
    PRIMARY KEY (account, since)
) STRICT, WITHOUT ROWID;

-- The views are public: their columns are added to, and never renamed. They use only what SQLite 3.37 has.
-- A time is cast to text so that `start >= 2025` compares as `start >= '2025'` does.

CREATE VIEW job_records AS SELECT
    labels.job,
    labels.name,
    nullif(jobs.user, '') AS user,
    nullif(jobs.account, '') AS account,
    nullif(jobs.partition, '') AS "partition",
    jobs.app,
    labels.state,
    CAST(strftime('%Y-%m-%dT%H:%M:%SZ', jobs.start / 1000000, 'unixepoch') AS TEXT) AS start,
    CAST(strftime('%Y-%m-%dT%H:%M:%SZ', jobs.end / 1000000, 'unixepoch') AS TEXT) AS "end",
    jobs.metered_j + jobs.inferred_j + jobs.assigned_j AS joules,
    labels.cr,
    labels.ra,
    labels.cf,
    nullif(jobs.boundary, '') AS box,
    labels.src,
    labels.rule,
    jobs.metered_j,
    jobs.inferred_j,
    jobs.assigned_j,
    jobs.marks & 2 != 0 AS partial,
    jobs.marks & 4 != 0 AS maybe_shared,
    labels.seconds,
    labels.tries,
    jobs.origin,
    jobs.id AS raw_id,
    jobs.key,
    jobs.project,
    labels.cpu_use,
    labels.gpu_use,
    labels.memory_use,
    (jobs.marks & 1) * (jobs.metered_j + jobs.inferred_j + jobs.assigned_j)
        + jobs.overkill_j + jobs.idle_cores_j + jobs.idle_gpus_j AS wasted_j,
    jobs.node_list,
    jobs.node_seconds,
    jobs.tune,
    jobs.moved_from
FROM jobs LEFT JOIN job_labels AS labels USING (key);

CREATE VIEW job_nodes AS SELECT
    labels.job,
    parts.node,
    parts.meter_j,
    parts.job_j,
    parts.boundary AS box,
    parts.rule,
    parts.src,
    parts.meter,
    CAST(strftime('%Y-%m-%dT%H:%M:%SZ', parts.start / 1000000, 'unixepoch') AS TEXT) AS start,
    CAST(strftime('%Y-%m-%dT%H:%M:%SZ', parts.end / 1000000, 'unixepoch') AS TEXT) AS "end",
    parts.seconds,
    parts.partial,
    parts.key
FROM job_parts AS parts LEFT JOIN job_labels AS labels USING (key);

-- A half-hour in which a node began a new ledger has a row for each, and retention may be midway between them.
CREATE VIEW node_half_hours AS SELECT
    node,
    CAST(strftime('%Y-%m-%dT%H:%M:%SZ', half_hour * 1800, 'unixepoch') AS TEXT) AS start,
    sum(metered_uj + inferred_uj + assigned_uj) / 1e6 AS meter_j,
    sum(jobs_uj) / 1e6 AS jobs_j,
    sum(idle_uj) / 1e6 AS idle_j,
    sum(system_uj) / 1e6 AS system_j,
    sum(metered_uj) / 1e6 AS metered_j,
    sum(inferred_uj) / 1e6 AS inferred_j,
    sum(assigned_uj) / 1e6 AS assigned_j,
    half_hour
FROM node_periods
WHERE NOT EXISTS (SELECT 1 FROM marks WHERE name = 'pruned' AND half_hour < at / 1800000000)
GROUP BY half_hour, node;
