-- Once released, a file here is never edited: a change is a new file with the next number.

CREATE TABLE about (
    format int NOT NULL,            -- the number of the last file here that was applied
    queue_format text NOT NULL,     -- the name of procrastinate's
    project text NOT NULL,
    folder text NOT NULL,
    stamp bigint NOT NULL DEFAULT 0 -- rises with each change to what the list of sequences shows
);

-- A null field has its automatic value.
CREATE TABLE corrections (
    query_id text PRIMARY KEY,
    version int NOT NULL,
    name text,
    description text,
    best_homolog text,
    rating int CHECK (rating BETWEEN 1 AND 5),
    tags text[] NOT NULL,
    reviewed boolean NOT NULL,
    reviewed_annotation jsonb,      -- the automatic annotation that was reviewed, which stays
    sequence_md5 text NOT NULL,
    stamp bigint NOT NULL
);
CREATE INDEX ON corrections (stamp);

CREATE TABLE history (
    change bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    query_id text NOT NULL REFERENCES corrections,
    version int NOT NULL,
    at timestamptz NOT NULL DEFAULT now(),
    author text NOT NULL,
    before jsonb NOT NULL,          -- these two hold only the fields that changed
    after jsonb NOT NULL,
    undoes bigint UNIQUE REFERENCES history,
    UNIQUE (query_id, version)
);

CREATE TABLE tasks (
    task bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    request jsonb NOT NULL,
    title text NOT NULL,
    author text NOT NULL,
    estimated_seconds float8 NOT NULL,
    created timestamptz NOT NULL DEFAULT now(),
    started timestamptz,
    finished timestamptz,
    outcome text CHECK (outcome IN ('done', 'failed', 'cancelled')),
    queue_job bigint,
    place text,
    cluster_job jsonb,
    log text NOT NULL DEFAULT '',
    result bytea                    -- an alignment or a pileup, as a Parquet file
);

-- From here on, `task` is no foreign key: checking each of a million rows would take longer than writing them.
CREATE TABLE task_sequences (
    task bigint,
    number bigint,
    query_id text NOT NULL,
    sequence text NOT NULL,
    PRIMARY KEY (task, number)
);
CREATE INDEX ON task_sequences (query_id);

-- The latest finished task for each sequence and search, whether or not it found anything.
CREATE TABLE searched (
    query_id text,
    search text,
    task bigint NOT NULL,
    sequence_md5 text NOT NULL,
    stamp bigint NOT NULL,
    PRIMARY KEY (query_id, search)
);
CREATE INDEX ON searched (stamp);

-- These two have the columns of the workflow's tables.
CREATE TABLE hits (
    task bigint NOT NULL, search text, query_id text, rank int, subject_id text, subject_description text,
    evalue float8, bitscore float8, percent_identity float8, percent_positive float8, alignment_length int,
    identities int, mismatches int, gap_opens int, query_start int, query_end int, query_length int,
    subject_start bigint, subject_end bigint, subject_length bigint
);
CREATE INDEX ON hits (task, query_id);

CREATE TABLE domains (
    task bigint NOT NULL, search text, query_id text, model text, accession text, description text,
    evalue float8, score float8, bias float8, domain_number int, domain_count int, c_evalue float8, i_evalue float8,
    domain_score float8, domain_bias float8, query_start int, query_end int, envelope_start int, envelope_end int,
    query_length int, model_start int, model_end int, model_length int, accuracy float8
);
CREATE INDEX ON domains (task, query_id);
