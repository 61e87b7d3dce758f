"""The Profile Writer Lease: one writer for a profile, for as long as its process lives."""

from pathlib import Path

import apsw

from ..errors import Refused
from .database import STORAGE_ERRORS, create_private, storage_refusal

LOCK = "botharness.lock"


class Lease:
    """SQLite's own lock on an empty file: portable, not inherited by a fork, and gone with the process."""

    def __init__(self, folder: Path) -> None:
        path = folder.absolute() / LOCK
        try:
            create_private(path)
            self._connection = apsw.Connection(str(path))
            try:
                self._connection.set_busy_timeout(100)  # `status` reads this file, for an instant.
                self._connection.execute("PRAGMA journal_mode=OFF; BEGIN EXCLUSIVE").fetchall()
            except BaseException:
                self._connection.close()
                raise
        except apsw.BusyError:
            raise Refused(
                "profile-locked", f"Another Host has the profile {folder} open. Close it, or use another folder.", True
            ) from None
        except (OSError, *STORAGE_ERRORS) as error:
            raise storage_refusal(error, folder) from error

    def close(self) -> None:
        self._connection.close()
