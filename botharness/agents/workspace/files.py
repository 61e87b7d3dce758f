"""The file tools: list, read, search, write and edit UTF-8 text inside a Workspace."""

import asyncio
import errno
import os
import secrets
import stat
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated

from attrs import frozen

from ...errors import Refused, invalid
from ...values.sessions import WorkspaceGrant
from ...values.text import TextPage, checked_int, clip, page_of, well_formed
from .base import Workspace, WorkspaceTool

MAX_FILE_BYTES = 8 << 20
LISTED_NAMES = 200
SHOWN_MATCHES = 50
SEARCH_SECONDS = 10

_BOM = "\ufeff"
# An edit reads and then replaces, and two agents may share a Workspace.
_changing = threading.Lock()


@frozen
class Listing:
    """One page of the names in a folder."""

    names: tuple[str, ...]
    next_offset: int | None


@frozen
class Matches:
    """The lines that a search found. `complete` is false if it stopped at its limit of matches or time."""

    matches: tuple[str, ...]
    complete: bool


@frozen
class Written:
    """The path and the size in bytes of a file that was written."""

    path: str
    size: int


class _FileTool(WorkspaceTool):
    """A tool that acts on one path in the Workspace, off the event loop."""

    __slots__ = ()
    path: str

    async def run(self, workspace: Workspace) -> object:
        try:
            return await asyncio.to_thread(lambda: self.apply(workspace, workspace.resolve(self.path)))
        except OSError as error:
            code = "not-found" if isinstance(error, FileNotFoundError) else "file-error"
            message = f"{clip(self.path, 200)!r}: {error.strerror}. list_files shows what is there."
            raise Refused(code, message) from error

    def apply(self, workspace: Workspace, target: Path) -> object:
        raise NotImplementedError


class _ChangingTool(_FileTool):
    """A file tool that needs a grant to write."""

    __slots__ = ()

    @staticmethod
    def allowed_by(grant: WorkspaceGrant) -> bool:
        return grant.write


@frozen
class ListFiles(_FileTool):
    """List a folder of your Workspace. Names of folders end in a slash."""

    path: str = "."
    offset: int = 0

    def apply(self, workspace: Workspace, target: Path) -> Listing:
        names = [well_formed(name) for name in _names(workspace, target)]
        end = checked_int("offset", self.offset, 0, len(names)) + LISTED_NAMES
        return Listing(tuple(names[self.offset : end]), end if end < len(names) else None)


@frozen
class ReadFile(_FileTool):
    """Read a text file of your Workspace, a page at a time."""

    path: str
    offset: Annotated[int, "`next_offset` of the page before."] = 0

    def apply(self, workspace: Workspace, target: Path) -> TextPage:
        return page_of(_read(workspace, target).removeprefix(_BOM), self.offset)


@frozen
class SearchFiles(_FileTool):
    """Find the lines that contain some exact text, in a file or under a folder of your Workspace."""

    text: str
    path: str = "."

    def apply(self, workspace: Workspace, target: Path) -> Matches:
        if not self.text or "\n" in self.text:
            raise invalid("text", "must be part of one line")
        target.stat()
        root, deadline = workspace.grant.folder, time.monotonic() + SEARCH_SECONDS
        waiting, found = [target], list[str]()
        while waiting and len(found) <= SHOWN_MATCHES and time.monotonic() < deadline:
            path = waiting.pop()
            # What is not text, or cannot be opened, holds no match.
            with suppress(OSError, Refused):
                if path.is_symlink():
                    continue
                if path.is_dir():
                    waiting += [path / name for name in reversed(_names(workspace, path)) if name != ".git/"]
                    continue
                for number, line in enumerate(_read(workspace, path).removeprefix(_BOM).split("\n"), 1):
                    if self.text in line and len(found) <= SHOWN_MATCHES:
                        found.append(well_formed(f"{path.relative_to(root)}:{number}: {clip(line.strip(), 200)}"))
        return Matches(tuple(found[:SHOWN_MATCHES]), not waiting and len(found) <= SHOWN_MATCHES)


@frozen
class WriteFile(_ChangingTool):
    """Create or replace a text file in your Workspace."""

    path: str
    text: str

    def apply(self, workspace: Workspace, target: Path) -> Written:
        with _changing:
            return Written(self.path, _replace(workspace, target, self.text))


@frozen
class EditFile(_ChangingTool):
    """Replace one passage in a text file of your Workspace."""

    path: str
    old: Annotated[str, "The exact text to replace. It must occur once."]
    new: str

    def apply(self, workspace: Workspace, target: Path) -> Written:
        with _changing:
            text, old, new = _read(workspace, target), self.old, self.new
            if 0 < text.count("\r\n") == text.count("\n"):
                old, new = (part.replace("\r\n", "\n").replace("\n", "\r\n") for part in (old, new))
            if not old or old not in text:
                raise invalid("old", "is not in the file. Read the file, and copy the passage exactly")
            if text.find(old) != text.rfind(old):
                raise invalid("old", "occurs more than once. Add the text around it")
            return Written(self.path, _replace(workspace, target, text.replace(old, new)))


def _names(workspace: Workspace, folder: Path) -> list[str]:
    profile = workspace.profile and workspace.profile.resolve()
    hidden = profile.name if profile and profile.parent == folder else None
    with workspace.opened_folder(folder) as descriptor, os.scandir(descriptor) as entries:
        return sorted(e.name + "/" * e.is_dir(follow_symlinks=False) for e in entries if e.name != hidden)


@contextmanager
def _parent(workspace: Workspace, file: Path, *, create: bool = False) -> Iterator[int]:
    if file == workspace.grant.folder:
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
    with workspace.opened_folder(file.parent, create=create) as descriptor:
        yield descriptor


def _read(workspace: Workspace, file: Path) -> str:
    with _parent(workspace, file) as parent:
        # Without O_NONBLOCK, opening a named pipe would wait for a writer.
        flags = os.O_NOFOLLOW | os.O_NONBLOCK
        with open(file.name, "rb", opener=lambda name, mode: os.open(name, mode | flags, dir_fd=parent)) as stream:
            status = os.fstat(stream.fileno())
            if not stat.S_ISREG(status.st_mode):
                raise Refused("not-text", f"{file.name!r} is not a regular file.")
            if status.st_size > MAX_FILE_BYTES:
                raise Refused("too-large", f"{file.name!r} is over {MAX_FILE_BYTES:,} bytes. A shell can read parts.")
            data = stream.read(status.st_size)
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        raise Refused("not-text", f"{file.name!r} is not UTF-8 text (byte {error.start}). Convert it first.") from None


def _replace(workspace: Workspace, file: Path, text: str) -> int:
    """Write beside the file and rename, so that a crash or a full disk leaves the old content."""
    data, draft = text.encode(), f".botharness-{secrets.token_hex(8)}"
    with _parent(workspace, file, create=True) as parent:
        try:
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=parent), "wb") as stream:
                with suppress(FileNotFoundError):
                    os.fchmod(stream.fileno(), os.stat(file.name, dir_fd=parent, follow_symlinks=False).st_mode & 0o777)
                stream.write(data)
                stream.flush()
                os.fsync(stream.fileno())
            os.replace(draft, file.name, src_dir_fd=parent, dst_dir_fd=parent)
            os.fsync(parent)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(draft, dir_fd=parent)
    return len(data)
