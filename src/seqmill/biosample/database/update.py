"""Merging a load with the live tables. A record is known by its id or accession, and its latest update wins."""

import psycopg
import pyarrow as pa

from seqmill.biosample.database.layout import ATTRIBUTES, STORED_AS, TEXTS, VALUES, Generation
from seqmill.biosample.database.rows import first_value_id
from seqmill.biosample.tables import KINDS, SAMPLES, WIDE, Kind


def outdated(connection: psycopg.Connection, kind: Kind, records: pa.Table, live: Generation) -> pa.Array:
    """The ids of those `records` of which the live tables have a later update."""
    later = f"SELECT FROM {live[kind.main]} old WHERE old.last_update > coalesce(new.last_update, '-infinity')"
    found = connection.execute(
        "SELECT id FROM unnest(%b::int8[], %b::text[], %b::timestamp[]) new (id, accession, last_update) "
        f"WHERE EXISTS ({later} AND old.{kind.key} = new.id) OR EXISTS ({later} AND old.accession = new.accession)",
        [records[name].to_pylist() for name in (kind.key, "accession", "last_update")],
    )
    return pa.array([number for (number,) in found], pa.int64())


def carry_over(connection: psycopg.Connection, live: Generation, new: Generation) -> dict[str, int]:
    """Copy the live records that the load does not replace, within a transaction. Gives the rows for each table."""
    execute, carried = connection.execute, {}
    for kind in KINDS:
        absent = f"NOT EXISTS (SELECT FROM {new[kind.main]} new WHERE"
        execute(f"ANALYZE {new[kind.main]}")
        execute(
            f"CREATE TEMPORARY TABLE kept AS SELECT {kind.key} FROM {live[kind.main]} old "
            f"WHERE {absent} new.{kind.key} = old.{kind.key}) AND {absent} new.accession = old.accession)"
        )
        execute("ANALYZE kept")
        is_kept = f"{kind.key} IN (SELECT {kind.key} FROM kept)"
        for table in [*kind.tables, WIDE] if kind is SAMPLES else kind.tables:
            stored = STORED_AS.get(table, table)
            carried[table] = execute(f"INSERT INTO {new[stored]} SELECT * FROM {live[stored]} WHERE {is_kept}").rowcount
        if kind is SAMPLES:
            execute(f"ANALYZE {new[ATTRIBUTES]}")
            execute(
                f"INSERT INTO {new[VALUES]} SELECT * FROM {live[VALUES]} WHERE value_id IN "
                f"(SELECT value_id FROM {new[ATTRIBUTES]} WHERE value_id < {first_value_id(new.number)})"
            )
            execute(
                f"INSERT INTO {new[TEXTS]} SELECT field, text, ids FROM {live[TEXTS]} texts JOIN ("
                f"SELECT old.ctid AS place, array_agg(raw_id) AS ids FROM {live[TEXTS]} old, unnest(raw_ids) raw_id "
                f"WHERE {is_kept} GROUP BY 1) remaining ON texts.ctid = place"
            )
        execute("DROP TABLE pg_temp.kept")
    return carried
