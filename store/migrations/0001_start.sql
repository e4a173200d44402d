-- One schema for both engines: words in braces are replaced for each (see
-- dialect). Times are milliseconds since 1970 by the database's clock. JSON is
-- kept as bytes, so that it comes back exactly as it was given.

CREATE TABLE runs (
    seq         {serial},
    id          TEXT NOT NULL UNIQUE,
    unique_key  TEXT UNIQUE,
    kind        TEXT NOT NULL,
    repo        TEXT NOT NULL,
    parent      TEXT REFERENCES runs (id) ON DELETE CASCADE,
    root        TEXT NOT NULL,
    title       TEXT NOT NULL,
    status      TEXT NOT NULL,
    stage       TEXT NOT NULL DEFAULT '',
    created     BIGINT NOT NULL,
    updated     BIGINT NOT NULL,
    finished    BIGINT,
    tokens      BIGINT NOT NULL DEFAULT 0,
    usd         DOUBLE PRECISION,
    epoch       BIGINT NOT NULL DEFAULT 0,
    holder      TEXT NOT NULL DEFAULT '',
    lease_until BIGINT NOT NULL DEFAULT 0,
    cancelling  BOOLEAN NOT NULL DEFAULT FALSE,
    summary     {bytes},
    input       {bytes},
    result      {bytes}
);
-- Each carries the other columns of a Filter, so that whichever the planner
-- picks, runs that do not match are passed over without reading their rows.
CREATE INDEX runs_by_repo ON runs (repo, seq, kind, parent, status);
CREATE INDEX runs_by_kind ON runs (kind, seq, repo, parent, status);
CREATE INDEX runs_by_parent ON runs (parent, seq, repo, kind, status);
CREATE INDEX runs_by_status ON runs (status, seq, repo, kind, parent);
CREATE INDEX runs_by_root ON runs (root);

CREATE TABLE steps (
    seq     {serial},
    scope   TEXT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
    hash    TEXT NOT NULL,
    run     TEXT NOT NULL,
    name    TEXT NOT NULL,
    round   BIGINT NOT NULL,
    sample  BIGINT NOT NULL,
    elapsed BIGINT NOT NULL, -- nanoseconds
    saved   BIGINT NOT NULL,
    output  {bytes},
    input   {bytes},
    UNIQUE (scope, hash)
);

-- The steps that each run made or reused, in order.
CREATE TABLE run_steps (
    seq  {serial},
    run  TEXT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
    step BIGINT NOT NULL REFERENCES steps (seq) ON DELETE CASCADE,
    UNIQUE (run, step)
);
CREATE INDEX run_steps_by_step ON run_steps (step);

CREATE TABLE trials (
    study  TEXT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
    number BIGINT NOT NULL,
    state  TEXT NOT NULL,
    params {bytes},
    result {bytes},
    PRIMARY KEY (study, number)
);

CREATE TABLE checkpoints (
    study TEXT PRIMARY KEY REFERENCES runs (id) ON DELETE CASCADE,
    data  {bytes} NOT NULL
);

CREATE TABLE documents (
    scope TEXT NOT NULL,
    name  TEXT NOT NULL,
    data  {bytes} NOT NULL,
    PRIMARY KEY (scope, name)
);

CREATE TABLE blobs (
    digest TEXT NOT NULL,
    run    TEXT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
    data   {bytes} NOT NULL,
    PRIMARY KEY (digest, run)
);
CREATE INDEX blobs_by_run ON blobs (run);

CREATE TABLE accounts (
    name   TEXT PRIMARY KEY,
    usd    DOUBLE PRECISION NOT NULL,
    tokens BIGINT NOT NULL
);

-- Whatever counts only until it expires: reservations, slots, requests, workers.
CREATE TABLE holds (
    id      TEXT PRIMARY KEY,
    kind    TEXT NOT NULL,
    name    TEXT NOT NULL,
    usd     DOUBLE PRECISION NOT NULL,
    tokens  BIGINT NOT NULL,
    created BIGINT NOT NULL,
    expires BIGINT NOT NULL
);
CREATE INDEX holds_by_name ON holds (kind, name);
