"""Ridding a database's files of all that was deleted from it, while its writer goes on.

`secure_delete` zeroes a row where it lies, but not the copies that moving it between pages has left behind, and the WAL
holds old pages whole. So the file is written anew, and the WAL is emptied.
"""

import asyncio
from functools import partial
from time import monotonic

import apsw

from .database import LOCK_WAIT_MS, Database, refusing, storage_refusal
from .writer import Writer

_READER_WAIT_MS = 50
"""How long at a time the writer stands still for a reader whose snapshot holds the WAL."""


async def scrub(database: Database, writer: Writer) -> None:
    """Work that comes meanwhile waits in the writer's queue, so none of it fails on a lock."""
    with refusing(database.path):
        await writer.between_commits(partial(_rewrite, database.connection))
        deadline = monotonic() + LOCK_WAIT_MS / 1000
        while not await writer.between_commits(partial(_empty_wal, database.connection)):
            if monotonic() > deadline:
                raise storage_refusal(apsw.BusyError(), database.path)
            await asyncio.sleep(_READER_WAIT_MS / 1000)


def _rewrite(connection: apsw.Connection) -> None:
    # With the writer's own settings, VACUUM would hold two copies of the database in memory.
    connection.execute("PRAGMA temp_store=FILE; PRAGMA cache_spill=ON", can_cache=False).fetchall()
    connection.set_busy_timeout(LOCK_WAIT_MS)
    try:
        connection.execute("VACUUM", can_cache=False)
    finally:
        connection.set_busy_timeout(0)
        connection.execute("PRAGMA temp_store=MEMORY; PRAGMA cache_spill=OFF", can_cache=False).fetchall()


def _empty_wal(connection: apsw.Connection) -> bool:
    connection.set_busy_timeout(_READER_WAIT_MS)
    try:
        connection.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE)
    except apsw.BusyError:
        return False
    finally:
        connection.set_busy_timeout(0)
    return True
