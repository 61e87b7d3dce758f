"""One SQLite file of a known format: checked before it is touched, and fully durable."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import apsw
from attrs import frozen

from ..errors import Refused

LOCK_WAIT_MS = 30_000
STORAGE_ERRORS = (
    apsw.FullError,
    apsw.IOError,
    apsw.BusyError,
    apsw.CorruptError,
    apsw.NotADBError,
    apsw.CantOpenError,
    apsw.ReadOnlyError,
)


@frozen
class Format:
    """What a file holds. Script n of `generations` takes it from Schema Generation n to n + 1.

    A new file is made from `schema`, if that is given: one script that comes to the same as all of those.
    """

    application_id: int
    generations: tuple[str, ...]
    schema: str | None = None

    def scripts(self, source: int, dest: int) -> tuple[str, ...]:
        """The scripts that take a file from one generation to another."""
        is_new = self.schema is not None and (source, dest) == (0, len(self.generations))
        return (self.schema or "",) if is_new else self.generations[source:dest]


def generation_1(name: str) -> str:
    """The released schema of `botharness.db` or of `sessions.db`."""
    return (Path(__file__).with_name("generation_1") / name).with_suffix(".sql").read_text("utf-8")


class Database:
    """A connection to a file of one `Format`. With `path` None it is in memory, for the model checker.

    A reader may not migrate a file. It reads one of an older generation through a migrated temporary copy.
    """

    def __init__(self, path: Path | None, format: Format, *, readonly: bool = False) -> None:
        self.path = path
        self._original: apsw.Connection | None = None
        try:
            generation = _inspect(path, format, readonly) if path else 0
            if readonly and not generation:
                raise Refused("profile-not-ready", f"{path} is missing or empty. Open a Host on it first.")
            if path and not readonly and not path.exists():
                create_private(path)
            self.connection = _connect(path, readonly=readonly)
            if readonly and generation < len(format.generations):
                self._original, self.connection = self.connection, apsw.Connection("")
        except (OSError, *STORAGE_ERRORS) as error:
            raise storage_refusal(error, path) from error
        self._format = format
        self._copied_version = None
        self._cursor = self.connection.cursor()
        self.execute = self._cursor.execute
        """Runs a statement as it is. One that returns rows must have them fetched."""
        self.execute_many = self._cursor.executemany
        self._changes_at_begin = 0
        try:
            if readonly:
                self.refresh()
            else:
                self._prepare(generation)
        except BaseException as error:
            self.close()
            if isinstance(error, (OSError, *STORAGE_ERRORS)):
                raise storage_refusal(error, path) from error
            raise

    def _prepare(self, generation: int) -> None:
        # A commit touches a row or two on each of a dozen pages, so small pages halve what it writes.
        # Without cache spill, only COMMIT writes to the disk, and COMMIT runs off the event loop.
        # Without secure_delete from the start, page splits leave copies of text that pruning could not reach.
        self.execute(
            "PRAGMA page_size=2048; PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA fullfsync=ON;"
            "PRAGMA cache_spill=OFF; PRAGMA temp_store=MEMORY; PRAGMA cache_size=-16000;"
            "PRAGMA journal_size_limit=16000000; PRAGMA secure_delete=ON",
            can_cache=False,
        ).fetchall()
        if self.path and 0 < generation < len(self._format.generations):
            self.copy_to(self.path.with_name(f"{self.path.name}.generation-{generation}"))
        self._migrate(generation)
        self.connection.set_busy_timeout(0)

    def _migrate(self, generation: int) -> None:
        newest = len(self._format.generations)
        if generation < newest:
            with self.connection:
                for script in self._format.scripts(generation, newest):
                    self.execute(script, can_cache=False).fetchall()
                self.connection.pragma("application_id", self._format.application_id)
                self.connection.pragma("user_version", newest)

    def refresh(self) -> None:
        """If this is a reader's migrated copy, and the file has changed since it was made, make it again."""
        if self._original and (version := self._original.pragma("data_version")) != self._copied_version:
            with self.connection.backup("main", self._original, "main") as backup:
                backup.step()
            self._migrate(self.connection.pragma("user_version"))
            self._copied_version = version

    def all(self, sql: str, args: Sequence[Any] = ()) -> list[Any]:
        """Run a statement, and return its rows."""
        return self.execute(sql, args).fetchall()

    def value(self, sql: str, args: Sequence[Any] = ()) -> Any:
        """The first column of the first row, or None."""
        rows = self.all(sql, args)
        return rows[0][0] if rows else None

    def writes(self, sql: str, args: Sequence[Any] = ()) -> bool:
        """Run a statement, and say whether it changed a row."""
        self.all(sql, args)
        return self.connection.changes() > 0

    def begin(self) -> None:
        """Take the write lock, or raise `apsw.BusyError` at once."""
        self.execute("BEGIN IMMEDIATE")
        self._changes_at_begin = self.connection.total_changes()

    def begin_patiently(self) -> None:
        self.connection.set_busy_timeout(LOCK_WAIT_MS)
        try:
            self.begin()
        finally:
            self.connection.set_busy_timeout(0)

    def flush(self) -> None:
        """Write any change that has been held back. Here, none is."""

    def mark(self) -> int:
        """A number that changes whenever anything is written."""
        return self.connection.total_changes()

    @property
    def changed(self) -> bool:
        """Whether the open transaction has anything to write."""
        return self.connection.total_changes() != self._changes_at_begin

    def commit(self) -> None:
        self.execute("COMMIT")

    def rollback(self) -> None:
        if self.connection.in_transaction:
            self.execute("ROLLBACK")

    def damage(self, limit: int) -> list[str]:
        """What SQLite's own check finds wrong with the file."""
        return [str(text) for (text,) in self.execute(f"PRAGMA integrity_check({limit:d})").fetchall() if text != "ok"]

    def data_version(self) -> int:
        """A number that changes when another connection commits."""
        version: int = (self._original or self.connection).pragma("data_version")
        return version

    def begin_snapshot(self) -> None:
        """Fix what a reader's open transaction sees, which SQLite otherwise does at its first read."""
        self.connection.pragma("schema_version")

    def copy_to(self, path: Path) -> None:
        """Write one consistent snapshot to `path`, also beside a writer."""
        create_private(path)
        with closing(_connect(path)) as copy, copy.backup("main", self.connection, "main") as backup:
            backup.step()

    def close(self) -> None:
        self.connection.close()
        if self._original:
            self._original.close()


def create_private(path: Path) -> None:
    """Make sure that `path` exists, for its owner alone. SQLite gives its side files the same mode."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not path.exists():
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))


@contextmanager
def refusing(path: Path | None) -> Iterator[None]:
    """Turn a fault of the disk or of SQLite into the refusal that explains it."""
    try:
        yield
    except (OSError, *STORAGE_ERRORS) as error:
        raise storage_refusal(error, path) from error


def storage_refusal(error: BaseException, path: Path | None) -> Refused:
    match error:
        case apsw.FullError():
            return Refused("storage-full", f"No room to write {path}. Nothing was stored; free some and retry.", True)
        case apsw.BusyError():
            return Refused("storage-busy", f"Another program keeps {path} locked. Close it and retry.", True)
        case apsw.CorruptError() | apsw.NotADBError():
            return Refused("profile-damaged", f"{path} is damaged or not a database ({error}). Restore a backup.")
    return Refused("storage-failed", f"Could not use {path} ({error}). Check the disk and the path, and retry.", True)


def _connect(path: Path | None, *, readonly: bool = False) -> apsw.Connection:
    flags = apsw.SQLITE_OPEN_READONLY if readonly else apsw.SQLITE_OPEN_READWRITE
    connection = apsw.Connection(str(path.absolute()) if path else ":memory:", flags, statementcachesize=200)
    connection.set_busy_timeout(LOCK_WAIT_MS)
    # Else SQLite compiles some statements again for each new value that is bound to them.
    connection.config(apsw.SQLITE_DBCONFIG_ENABLE_QPSG, 1)
    return connection


def _inspect(path: Path, format: Format, readonly: bool) -> int:
    """The file's Schema Generation, or 0 if it is yet to be made. It only reads, so a refused file is untouched."""
    if not path.exists():
        return 0
    # A writer opens it for writing all the same, so that SQLite can undo a creation that power loss cut off.
    with closing(_connect(path, readonly=readonly)) as connection, connection:
        connection.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
        application_id, generation = connection.pragma("application_id"), connection.pragma("user_version")
        objects = _objects(connection)
    if not (objects or application_id or generation):
        return 0
    if application_id != format.application_id:
        raise Refused("foreign-database", f"{path} is another program's database. Choose another folder.")
    if generation > len(format.generations):
        raise Refused(
            "newer-generation",
            f"{path} has Schema Generation {generation}, and this release knows {len(format.generations)}. "
            "Upgrade botharness.",
        )
    if wrong := _expected(format.scripts(0, max(generation, 1))) - objects:
        names = ", ".join(sorted({name for name, *_ in wrong}))
        raise Refused("profile-damaged", f"The schema of {path} is damaged at {names}. Restore a backup.")
    return int(generation)


def _objects(connection: apsw.Connection) -> set[Any]:
    """Each table and index with its columns, and each trigger.

    How the SQL that made them was spelled does not count.
    """
    return set(
        connection.execute(
            """WITH tables AS NOT MATERIALIZED (SELECT name FROM sqlite_schema WHERE type = 'table')
            SELECT tables.name, c.name, c.type, c."notnull", c.pk FROM tables, pragma_table_xinfo(tables.name) c
            UNION ALL SELECT i.name, c.name, c.seqno, i."unique", i.partial
            FROM tables, pragma_index_list(tables.name) i, pragma_index_info(i.name) c
            UNION ALL SELECT name, tbl_name, type, NULL, NULL FROM sqlite_schema WHERE type = 'trigger'"""
        )
    )


@cache
def _expected(scripts: tuple[str, ...]) -> set[Any]:
    with closing(_connect(None)) as connection:
        for script in scripts:
            connection.execute(script).fetchall()
        return _objects(connection)
