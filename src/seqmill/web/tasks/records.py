"""Tasks and their results in PostgreSQL. A task gets one outcome: whichever of finishing and cancelling comes first."""

import io
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.parquet as pq
from psycopg.types.json import Jsonb
from pyarrow import csv

from seqmill.web.errors import Conflict, NotFound
from seqmill.web.fields import PAGE_ROWS
from seqmill.web.sequences.results import SCHEMAS
from seqmill.web.store import Connection, Row, Store, next_stamp
from seqmill.web.tasks.folder import Folder
from seqmill.web.tasks.plan import SEQUENCES, Plan

_SUMMARY = """
    task, request, title, author, created, started, finished, place, estimated_seconds,
    coalesce(outcome, CASE
        WHEN status = 'doing' AND started IS NOT NULL THEN 'running'
        WHEN status IN ('todo', 'doing') THEN 'queued' ELSE 'failed'
    END) AS state"""
_WITH_QUEUE = "tasks LEFT JOIN procrastinate_jobs job ON job.id = queue_job"
_ORDER = {"hits": "rank", "domains": "query_start, query_end"}


def create(connection: Connection, plan: Plan) -> int:
    number = connection.execute(
        "INSERT INTO tasks (request, title, author, estimated_seconds) VALUES (%s, %s, %s, %s) RETURNING task",
        [Jsonb(plan.request), plan.title, plan.author, plan.seconds],
    ).fetchall()[0]["task"]
    _copy(connection, "task_sequences", number, plan.sequences.to_batches(5000))
    return number


def finish(connection: Connection, number: int, folder: Folder, succeeded: bool) -> None:
    """Store what the folder holds. Call it inside a transaction."""
    task = connection.execute(
        """UPDATE tasks SET outcome = %s, finished = clock_timestamp(), log = %s
        WHERE task = %s AND outcome IS NULL RETURNING request""",
        ["done" if succeeded else "failed", folder.log_tail(), number],
    ).fetchone()
    if not (task and succeeded):
        return
    if task["request"]["kind"] != "search":
        connection.execute("UPDATE tasks SET result = %s WHERE task = %s", [folder.result.read_bytes(), number])
        return
    with pq.ParquetFile(folder.result) as result:
        _copy(connection, "domains" if "model" in result.schema_arrow.names else "hits", number, result.iter_batches())
    connection.execute(
        """INSERT INTO searched SELECT query_id, %s, task, md5(sequence), %s FROM task_sequences WHERE task = %s
        ON CONFLICT (query_id, search) DO UPDATE
        SET task = excluded.task, sequence_md5 = excluded.sequence_md5, stamp = excluded.stamp""",
        [task["request"]["search"], next_stamp(connection), number],
    )


def cancel(store: Store, number: int) -> None:
    """Its worker sees the outcome, and ends the process or the cluster's job."""
    cancelled = (
        "UPDATE tasks SET outcome = 'cancelled', finished = now() WHERE task = %s AND outcome IS NULL RETURNING 1"
    )
    if not store.rows(cancelled, number):
        raise Conflict(f"task {number} has ended already: it is {one(store, number)['state']}")


def one(store: Store, number: int) -> Row:
    for task in store.rows(f"SELECT {_SUMMARY}, log FROM {_WITH_QUEUE} WHERE task = %s", number):
        return task
    raise NotFound(f"there is no task {number}")


def latest(store: Store, page: int = 1, query_id: str | None = None) -> list[Row]:
    """All, or those on one sequence."""
    return store.rows(
        f"""SELECT {_SUMMARY} FROM {_WITH_QUEUE}
        WHERE %s OR task IN (SELECT task FROM task_sequences WHERE query_id = %s)
        ORDER BY task DESC LIMIT {PAGE_ROWS} OFFSET %s""",
        query_id is None,
        query_id,
        (page - 1) * PAGE_ROWS,
    )


def sequences(store: Store, number: int) -> pa.Table:
    return store.table(
        SEQUENCES, "SELECT number, query_id, sequence FROM task_sequences WHERE task = %s ORDER BY 1", number
    )


def result(store: Store, task: Row, page: int | None = None) -> tuple[str, pa.Table, int]:
    """What the rows are, one page of them or all, and how many there are."""
    number, kind = task["task"], task["request"]["kind"]
    if task["state"] != "done":
        raise Conflict(f"task {number} has no result: it is {task['state']}")
    skip, size = ((page - 1) * PAGE_ROWS, PAGE_ROWS) if page else (0, None)
    if kind != "search":
        stored = store.rows("SELECT result FROM tasks WHERE task = %s", number)[0]["result"]
        table = pq.ParquetFile(io.BytesIO(stored)).read()
        return {"align": "alignment", "pileup": "pileup"}[kind], table.slice(skip, size), len(table)
    name = "domains" if store.rows("SELECT 1 FROM domains WHERE task = %s LIMIT 1", number) else "hits"
    found = f"""SELECT {", ".join(SCHEMAS[name].names)} FROM {name} JOIN task_sequences USING (task, query_id)
        WHERE task = %s ORDER BY number, {_ORDER[name]} LIMIT %s OFFSET %s"""
    total = store.rows(f"SELECT count(*) FROM {name} WHERE task = %s", number)[0]["count"]
    return name, store.table(SCHEMAS[name], found, number, size, skip), total


def _copy(connection: Connection, table: str, number: int, batches: Iterable[pa.RecordBatch]) -> None:
    for batch in batches:
        rows, text = batch.append_column("task", pa.repeat(number, len(batch))), io.BytesIO()
        csv.write_csv(rows, text, csv.WriteOptions(include_header=False))
        with connection.cursor().copy(f"COPY {table} ({', '.join(rows.schema.names)}) FROM STDIN (FORMAT csv)") as copy:
            copy.write(text.getbuffer())
