"""Bringing an application's tables to what its modules declare today, or refusing with the reason."""

import apsw
import attrs

from ...errors import Refused
from ...kernel.columns import Column, columns_of
from ...kernel.module import Module
from ...kernel.rows import OWN, Row
from ...store.database import STORAGE_ERRORS
from ...store.statements import describe
from ...store.store import Store

_BASE = "id INTEGER PRIMARY KEY, state TEXT NOT NULL, bot INTEGER NOT NULL, root INTEGER NOT NULL"
_WRITES = (apsw.SQLITE_INSERT, apsw.SQLITE_UPDATE, apsw.SQLITE_DELETE, apsw.SQLITE_DROP_TABLE)
_ON_TABLE = (apsw.SQLITE_ALTER_TABLE, apsw.SQLITE_CREATE_INDEX, apsw.SQLITE_DROP_INDEX, apsw.SQLITE_CREATE_TRIGGER)


def migrate(store: Store, module: type[Module], version: int | None) -> None:
    """Make or change a module's tables in the open transaction. `version` counts the migrations that it has had."""
    if version is not None:
        if version > len(module.migrations):
            raise _refusal(
                module,
                f"has {len(module.migrations)} migrations, and the profile has had {version}. Upgrade it",
            )
        for number, script in enumerate(module.migrations[version:], version + 1):
            _run(store, module, f"migration {number}", script)
    for row_type in module.rows:
        _fit_table(store, module, row_type)
    if version is None:
        _run(store, module, "schema", module.schema)


def check_invariants(store: Store, module: type[Module]) -> None:
    """Refuse a query that cannot run on the tables as they are. Nothing else would run it before `doctor` does."""
    for invariant in module.invariants:
        if isinstance(invariant.find, str):
            what = f"has an invariant, {invariant.problem!r}, whose query"
            try:
                writes = describe(store.connection, invariant.find, ()).writes
            except (apsw.SQLError, apsw.BindingsError, ValueError) as error:
                raise _refusal(module, f"{what} cannot run: {error}") from error
            if writes:
                raise _refusal(module, f"{what} changes {min(writes)}. It may only read")


def _run(store: Store, module: type[Module], what: str, script: str) -> None:
    trespasses = []

    def authorize(action: int, first: str | None, second: str | None, *_: object) -> int:
        table = (first if action in _WRITES else second if action in _ON_TABLE else OWN) or ""
        if action == apsw.SQLITE_TRANSACTION:
            trespasses.append("begins or ends a transaction, which the Host does for it")
        elif not table.lower().startswith((OWN, "sqlite_")):
            trespasses.append(f"changes {table}. A module's tables have names that begin with {OWN}")
        return apsw.SQLITE_DENY if trespasses else apsw.SQLITE_OK

    connection, before = store.connection, _foreign_names(store)
    connection.authorizer = authorize
    try:
        connection.execute(script, can_cache=False).fetchall()
    except STORAGE_ERRORS:
        raise
    except apsw.Error as error:
        raise _refusal(module, f"has a {what} that {trespasses[0] if trespasses else f'failed: {error}'}") from error
    finally:
        connection.authorizer = None
    if made := _foreign_names(store) - before:
        raise _refusal(module, f"has a {what} that makes {', '.join(sorted(made))}. Begin each name with {OWN}")


def _foreign_names(store: Store) -> set[str]:
    names = (str(name).lower() for (name,) in store.execute("SELECT name FROM sqlite_schema").fetchall())
    return {name for name in names if not name.startswith((OWN, "sqlite_"))}


def _fit_table(store: Store, module: type[Module], row_type: type[Row]) -> None:
    """Make the table, or add the columns of new fields. Any other change needs a migration."""
    table, name, columns = row_type.table_name, row_type.__name__, list(columns_of(row_type))
    sql = """SELECT name, type, "notnull", "notnull" AND dflt_value IS NULL FROM pragma_table_info(?)"""
    stored = {column: rest for column, *rest in store.execute(sql, (table,)).fetchall()}
    if not stored:
        store.execute(f"CREATE TABLE {table} ({', '.join([_BASE, *map(_definition, columns)])}) STRICT")
        store.execute(f"CREATE INDEX {table}_by_state ON {table} (state)")
        return
    for column in columns:
        if column.name not in stored:
            if column.default is attrs.NOTHING or isinstance(column.default, attrs.Factory):  # type: ignore[arg-type]
                raise _refusal(
                    module, f"has a new field, {name}.{column.name}. Give it a plain default, or a migration"
                )
            default = apsw.format_sql_value(column.checked(column.default))
            store.execute(f"ALTER TABLE {table} ADD COLUMN {_definition(column)} DEFAULT {default}")
        elif stored[column.name][:2] != [column.sql_type, not column.optional]:
            raise _refusal(
                module,
                f"has changed the type of {name}.{column.name}. Add a migration that makes it {_definition(column)}",
            )
    for gone in stored.keys() - attrs.fields_dict(row_type).keys():
        if stored[gone][2]:
            raise _refusal(module, f"no longer has the field {name}.{gone}. Add a migration that drops or renames it")
    for (state,) in store.execute(f"SELECT DISTINCT state FROM {table}").fetchall():
        if state not in row_type.lifecycle.states:
            raise _refusal(
                module, f"no longer has the state `{state}`, which some rows are in. Add a migration that moves them"
            )


def _definition(column: Column) -> str:
    return f'"{column.name}" {column.sql_type}{"" if column.optional else " NOT NULL"}'


def _refusal(module: type[Module], problem: str) -> Refused:
    return Refused("module-mismatch", f"The module {module.__name__} {problem}. Nothing was changed.")
