"""The files that the Provider keeps inside `.git`, and the locks and flushes that make them safe.

libgit2 can flush for itself, but pygit2 would hold the GIL meanwhile and a slow disk would freeze the event loop.
"""

import fcntl
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import apsw
import pygit2

from ...errors import Refused

LOCK_SECONDS = 30.0
GIT_LOCK_SECONDS = 2.0


class Layout:
    """The paths of one repository's own files, and the lock that its Providers share."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.git = folder / ".git"
        self.identity = self.git / "botharness-memory-id"
        self.private = self.git / "botharness"
        self.catalog = self.private / "catalog.db"
        self.scratch = self.private / "write"

    def stored_id(self) -> str | None:
        try:
            return self.identity.read_text().strip()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def require(self, repository_id: str) -> None:
        if self.stored_id() != repository_id:
            raise Refused(
                "not-a-memory-repository",
                f"{str(self.folder)!r} is not the Memory Repository {repository_id}. "
                "If that has moved, adopt it where it is now.",
            )

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Exclude every other Provider of this repository. The kernel ends the lock with its process."""
        with _opened(self.git) as descriptor:
            _retry(
                lambda: fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB),
                LOCK_SECONDS,
                "Another process has held this Memory for too long. Try again later.",
            )
            self.private.mkdir(mode=0o700, exist_ok=True)
            yield


@contextmanager
def storage_refusals(folder: Path) -> Iterator[None]:
    try:
        yield
    # pygit2 raises KeyError for a missing object, and ValueError for some damaged ones.
    except (OSError, KeyError, ValueError, pygit2.GitError, apsw.Error) as error:
        raise Refused(
            "memory-unavailable",
            f"The Memory in {str(folder)!r} cannot be used: {error}. Check its disk, its permissions and `git fsck`.",
            retryable=True,
        ) from error


def take_git_lock(lock: Path, claim: Path) -> None:
    """Create one of Git's lock files as a hard link to `claim`, which proves after a crash whose it is."""
    _retry(
        lambda: os.link(claim, lock),
        GIT_LOCK_SECONDS,
        f"Git is at work in this Memory. Try again later; if no git is running, a Human must remove {str(lock)!r}.",
    )


def release_git_lock(lock: Path, claim: Path) -> None:
    with suppress(FileNotFoundError):
        if lock.samefile(claim):
            lock.unlink()


def flush(path: Path) -> None:
    """Make a file's content, or a folder's names, durable."""
    with _opened(path) as descriptor:
        os.fsync(descriptor)


def write_flushed(path: Path, data: bytes) -> None:
    path.write_bytes(data)
    flush(path)


@contextmanager
def _opened(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _retry(attempt: Callable[[], None], seconds: float, busy: str) -> None:
    deadline = time.monotonic() + seconds
    while True:
        try:
            return attempt()
        except (BlockingIOError, FileExistsError):
            if time.monotonic() > deadline:
                raise Refused("memory-busy", busy, retryable=True) from None
            time.sleep(0.001)
