"""The tools for a Memory Repository, and their results. A Session has them only while Memory is attached."""

from enum import StrEnum
from typing import Annotated, Any

from attrs import field, frozen

from ..values.cursors import Page
from ..values.items import Actor
from .base import Tool

ABSENT = "absent"
"""The version of a file that does not exist."""

FilePath = Annotated[str, "A Markdown file, relative to the Memory, such as people/sam.md."]
Expected = Annotated[str | None, "The `version` that you read. The call is refused if the file has changed since."]
Reason = Annotated[str | None, "Why, in a few words, for the history."]
Folder = Annotated[str | None, "Only the files under this folder."]


class ChangeKind(StrEnum):
    """What a commit did to a file."""

    ADDED = "added"
    MODIFIED = "modified"
    DELETED = "deleted"


@frozen(kw_only=True)
class FileText:
    """A page of a file as committed. `uncommitted` says that a Human's copy in the folder differs."""

    path: str
    text: str
    next_offset: int | None
    version: str
    uncommitted: bool


@frozen
class FileEntry:
    """One file in a listing. `size` is in bytes."""

    path: str
    version: str
    size: int


@frozen(kw_only=True)
class Hit:
    """A file that a search found. `partial` says that no file had every term of the query, and this one has some."""

    path: str
    version: str
    line: int
    snippet: str
    partial: bool


@frozen
class Committed:
    """A durable mutation. `version` is the file's new one."""

    path: str
    version: str
    commit: str


@frozen
class Change:
    """One file that a commit changed."""

    path: str
    kind: ChangeKind


@frozen(kw_only=True)
class MemoryCommit:
    """A commit. A Human's own has no `operation`. `more_changes` counts those left out of `changes`."""

    commit: str
    at: float
    summary: str
    operation: str | None
    actor: Actor
    cause: str | None
    notes: dict[str, str]
    changes: tuple[Change, ...]
    more_changes: int


@frozen
class MemoryRead(Tool[FileText]):
    """Read a file of your Memory, a page at a time."""

    path: FilePath
    offset: Annotated[int, "`next_offset` of the page before."] = field(default=0, kw_only=True)
    commit: Annotated[str | None, "Read the file as it was at this commit of the history."] = field(
        default=None, kw_only=True
    )


@frozen(kw_only=True)
class MemoryList(Tool[Page[FileEntry]]):
    """List the files of your Memory by path."""

    folder: Folder = None
    limit: int = 50
    cursor: str | None = None


@frozen
class MemorySearch(Tool[Page[Hit]]):
    """Find files of your Memory by the words in their text or path, best match first."""

    query: Annotated[str, "Plain words in any language. There are no operators."]
    folder: Folder = field(default=None, kw_only=True)
    limit: int = field(default=10, kw_only=True)
    cursor: str | None = field(default=None, kw_only=True)


@frozen(kw_only=True)
class MemoryHistory(Tool[Page[MemoryCommit]]):
    """List who changed your Memory, when and why, newest first."""

    path: Annotated[str | None, "Only the commits that changed this file."] = None
    after: Annotated[str | None, "Only the commits after this one, and oldest first."] = None
    limit: int = 20
    cursor: str | None = None


@frozen
class MemoryWrite(Tool[Committed]):
    """Create a file in your Memory, or replace its whole text. To only create, expect the version "absent"."""

    path: FilePath
    text: str
    expected_version: Expected = field(default=None, kw_only=True)
    reason: Reason = field(default=None, kw_only=True)


@frozen
class MemoryEdit(Tool[Committed]):
    """Replace one passage in a file of your Memory."""

    path: FilePath
    old: Annotated[str, "The passage. It must occur exactly once."]
    new: str
    expected_version: Expected = field(default=None, kw_only=True)
    reason: Reason = field(default=None, kw_only=True)


@frozen
class MemoryRename(Tool[Committed]):
    """Move a file of your Memory to a path that is free."""

    path: FilePath
    to: FilePath
    expected_version: Expected = field(default=None, kw_only=True)
    reason: Reason = field(default=None, kw_only=True)


@frozen
class MemoryDelete(Tool[Committed]):
    """Delete a file of your Memory. Its history stays."""

    path: FilePath
    expected_version: Expected = field(default=None, kw_only=True)
    reason: Reason = field(default=None, kw_only=True)


Mutation = MemoryWrite | MemoryEdit | MemoryRename | MemoryDelete

QUERIES: tuple[type[Tool[Any]], ...] = (MemoryRead, MemoryList, MemorySearch, MemoryHistory)
MUTATIONS: tuple[type[Tool[Any]], ...] = (MemoryWrite, MemoryEdit, MemoryRename, MemoryDelete)
MEMORY_TOOLS = QUERIES + MUTATIONS
