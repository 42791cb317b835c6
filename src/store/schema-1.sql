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
