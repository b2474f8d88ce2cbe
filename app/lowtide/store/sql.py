"""Plain SQL for one workload's rows. The ORM takes ten times as long to build these as to run them.

Tables, columns and conditions are the store's own text. Values go only in `params`.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

from django.db import connection

from lowtide.fleet.models import Workload

# Small rows come with their listing, which saves a query. Large ones are fetched one at a time.
IF_SMALL = "CASE WHEN length(packed) <= 50000 THEN packed END"
# Without the + 0, SQLite may walk an index of the whole organization's rows.
_OWN = "organization_id + 0 = %s AND workload_id = %s"
MAX_PARAMS = 5000  # SQLite bounds the parameters of a query.


def select(
    workload: Workload, table: str, columns: str, rest: str = "", *params: Any
) -> list[tuple[Any, ...]]:
    """`rest` has further conditions, each after an AND, then any order and limit."""
    with connection.cursor() as cursor:
        owner = (workload.organization_id, workload.pk)
        cursor.execute(f"SELECT {columns} FROM {table} WHERE {_OWN} {rest}", (*owner, *params))
        rows: list[tuple[Any, ...]] = cursor.fetchall()
    return rows


def insert(
    workload: Workload,
    table: str,
    columns: Sequence[str],
    rows: Iterable[Sequence[Any]],
    on_conflict: str = "",
) -> None:
    names = quoted(("organization_id", "workload_id", *columns))
    values = marks(range(len(columns) + 2))
    clause = on_conflict and f"ON CONFLICT {on_conflict}"
    if owned := [(workload.organization_id, workload.pk, *row) for row in rows]:
        with connection.cursor() as cursor:
            cursor.executemany(f"INSERT INTO {table} ({names}) VALUES {values} {clause}", owned)


def delete(workload: Workload, table: str, ids: Sequence[int]) -> None:
    for first in range(0, len(ids), MAX_PARAMS):
        some, owner = ids[first : first + MAX_PARAMS], (workload.organization_id, workload.pk)
        with connection.cursor() as cursor:
            cursor.execute(
                f"DELETE FROM {table} WHERE {_OWN} AND id IN {marks(some)}", (*owner, *some)
            )


def quoted(columns: Iterable[str]) -> str:
    return ", ".join(f'"{name}"' for name in columns)


def marks(values: Collection[Any]) -> str:
    return f"({', '.join(['%s'] * len(values)) or 'NULL'})"
