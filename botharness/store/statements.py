"""What a statement reads and writes, as SQLite's authorizer tells it. It sees through views, triggers and spelling."""

from collections.abc import Sequence
from typing import Any

import apsw
from attrs import Factory, frozen

_WRITES = (apsw.SQLITE_INSERT, apsw.SQLITE_UPDATE, apsw.SQLITE_DELETE)
_CONTROL = (apsw.SQLITE_TRANSACTION, apsw.SQLITE_SAVEPOINT)


@frozen
class Statement:
    """The tables that a statement uses, those that it `writes`, and those that it `fills` by INSERT or UPDATE."""

    tables: set[str] = Factory(set)
    writes: set[str] = Factory(set)
    fills: set[str] = Factory(set)


def describe(connection: apsw.Connection, sql: str, args: Sequence[Any]) -> Statement:
    """Compile a statement without running it. Raises `ValueError` if it is several, or would end the transaction."""
    statement, problems = Statement(), []

    def note(action: int, table: str | None, *_: object) -> int:
        if table and (action == apsw.SQLITE_READ or action in _WRITES) and not table.startswith("sqlite_"):
            statement.tables.add(name := table.lower())
            if action in _WRITES:
                statement.writes.add(name)
            if action in (apsw.SQLITE_INSERT, apsw.SQLITE_UPDATE):
                statement.fills.add(name)
        elif action in _CONTROL:
            problems.append("The Host alone begins and ends transactions")
        return apsw.SQLITE_OK

    def stop(cursor: apsw.Cursor, first: str, bindings: object) -> bool:
        if sql.removeprefix(first).strip("; \t\r\n"):
            problems.append("Run one statement at a time")
        return False

    cursor = connection.cursor()
    cursor.exec_trace, connection.authorizer = stop, note
    try:
        cursor.execute(sql, args, can_cache=False)
    except apsw.ExecTraceAbort:
        pass
    finally:
        connection.authorizer = None
    if problems:
        raise ValueError(f"{problems[0]}: {sql}")
    return statement
