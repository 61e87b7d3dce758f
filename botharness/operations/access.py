"""Reaching a profile from outside its Host, without ever making one by mistake."""

import getpass
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import apsw

from ..errors import Refused
from ..kernel.kernel import DATABASE, Kernel
from ..profile import Reader
from ..store.database import refusing
from ..store.lease import LOCK
from ..values.text import checked_path

Folder = str | os.PathLike[str]


def existing(folder: Folder) -> Path:
    path = checked_path("profile", folder).absolute()
    with refusing(path):
        if not (path / DATABASE).is_file():
            raise Refused("profile-not-found", f"{path} holds no profile. Name the folder that has {DATABASE} in it.")
    return path


@contextmanager
def reading(folder: Folder) -> Iterator[Kernel]:
    """The kernel's queries on one committed state."""
    path = existing(folder)
    with refusing(path / DATABASE), closing(Reader(path)) as reader, reader.snapshot() as kernel:
        yield kernel


def is_leased(folder: Path) -> bool:
    """Whether a living process holds the folder's `Lease`. Asking does not take it."""
    try:
        with closing(apsw.Connection(str(folder / LOCK), apsw.SQLITE_OPEN_READONLY)) as lock:
            lock.pragma("schema_version")
    except apsw.BusyError:
        return True
    except apsw.CantOpenError:
        pass
    return False


def whoami() -> str:
    """The actor when none is named: the user who runs this process."""
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return "operator"
