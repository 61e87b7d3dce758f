"""The queries of a Memory (read, list, search and history), all answered from what is committed."""

from collections.abc import Callable, Sequence
from typing import TypeVar
from unicodedata import normalize

from pygit2 import Commit, Oid, Tree

from ...errors import Refused, invalid
from ...tools.memory import (
    FileEntry,
    FileText,
    Hit,
    MemoryCommit,
    MemoryHistory,
    MemoryList,
    MemoryRead,
    MemorySearch,
)
from ...values.cursors import Page
from ...values.text import MAX_TEXT_BYTES, page_of
from ..markdown import text_of
from .catalog import Catalog, searchable_text
from .checkout import Checkout
from .objects import FILE_MODES, summary_of, trailers_of
from .terms import SearchQuery

Found = TypeVar("Found")
Shown = TypeVar("Shown")

MAX_CHANGES_SHOWN = 20


class Queries:
    """The reader of one repository, with a method for each query."""

    def __init__(self, checkout: Checkout, catalog: Catalog) -> None:
        self._checkout = checkout
        self._catalog = catalog

    def find(self, path: str) -> FileEntry | None:
        """Return the file at a canonical path, however Git has its accents encoded."""
        found = [entry for entry in self._catalog.spellings(path) if normalize("NFC", entry.path) == path]
        if len(found) > 1:
            raise Refused(
                "path-conflict",
                f"Two files are named {path!r}, with accents encoded differently. A Human must rename one.",
            )
        return found[0] if found else None

    def require(self, path: str) -> FileEntry:
        if entry := self.find(path):
            return entry
        if others := self._catalog.spellings(path):
            advice = f"Did you mean {others[0].path!r}?"
        elif not self._checkout.obstacle(path) and not self._checkout.has_content(path, None):
            advice = "A Human has saved one, and must commit it first."
        else:
            advice = "List or search the Memory to see what it has."
        raise Refused("file-not-found", f"The Memory has no file {path!r}. {advice}")

    def content(self, entry: FileEntry) -> bytes:
        require_size(entry.path, entry.size)
        return self._checkout.blob(Oid(hex=entry.version))

    def read(self, tool: MemoryRead) -> FileText:
        entry = self.require(tool.path) if tool.commit is None else self._earlier(tool.path, tool.commit)
        page = page_of(text_of(entry.path, self.content(entry)), tool.offset)
        return FileText(
            path=entry.path,
            text=page.text,
            next_offset=page.next_offset,
            version=entry.version,
            uncommitted=tool.commit is None and not self._checkout.has_content(entry.path, Oid(hex=entry.version)),
        )

    def files(self, tool: MemoryList) -> Page[FileEntry]:
        entries = self._catalog.files(tool.folder or "", tool.cursor or "", tool.limit + 1)
        return _page(entries, tool.limit, lambda entry: entry, lambda last: last.path)

    def search(self, tool: MemorySearch) -> Page[Hit]:
        cursor, folder, query = tool.cursor or "0", tool.folder or "", SearchQuery(tool.query)
        if not cursor.isdecimal() or len(cursor) > 9:
            raise invalid("cursor", "must be the `cursor` of the page before")
        if not query.every:
            raise invalid("query", "must have a letter or a digit")
        offset = int(cursor)
        entries = self._catalog.search(query.every, folder, offset, tool.limit + 1)
        partial = not entries and not (offset and self._catalog.search(query.every, folder, 0, 1))
        if partial:
            entries = self._catalog.search(query.some, folder, offset, tool.limit + 1)

        def hit(entry: FileEntry) -> Hit:
            line, snippet = query.snippet(searchable_text(self._checkout.repo, entry.version, entry.size))
            return Hit(path=entry.path, version=entry.version, line=line, snippet=snippet, partial=partial)

        return _page(entries, tool.limit, hit, lambda _: str(offset + tool.limit))

    def history(self, tool: MemoryHistory) -> Page[MemoryCommit]:
        beyond = tool.cursor or tool.after
        commits = self._catalog.commits(tool.path, beyond, tool.limit + 1, oldest_first=tool.after is not None)
        return _page(commits, tool.limit, self._revision, lambda last: str(last.id))

    def _revision(self, commit: Commit) -> MemoryCommit:
        trailers = trailers_of(commit)
        changes, more = self._catalog.changes(commit, MAX_CHANGES_SHOWN)
        return MemoryCommit(
            commit=str(commit.id),
            at=float(commit.commit_time),
            summary=summary_of(commit),
            operation=trailers.operation,
            actor=trailers.origin.actor,
            cause=trailers.origin.cause,
            notes=dict(trailers.origin.notes),
            changes=changes,
            more_changes=more,
        )

    def _earlier(self, path: str, commit_id: str) -> FileEntry:
        self._catalog.position(commit_id)
        repo = self._checkout.repo
        node, names = repo[commit_id].peel(Tree), []
        for name in path.split("/"):
            found = next((node[form] for form in (name, normalize("NFD", name)) if form in node), None)
            if found is None:
                break
            names.append(found.name or name)
            if isinstance(found, Tree):
                node = found
            elif len(names) > path.count("/") and found.filemode in FILE_MODES:
                return FileEntry("/".join(names), str(found.id), repo.odb.read_header(found.id)[1])
            else:
                break
        raise Refused("file-not-found", f"The Memory had no file {path!r} at {commit_id}. See the file's history.")


def require_size(path: str, size: int) -> None:
    if size > MAX_TEXT_BYTES:
        raise Refused(
            "too-large",
            f"At {size:,} bytes, {path!r} is over the limit of {MAX_TEXT_BYTES:,}. Split it into smaller files.",
            details={"limit": MAX_TEXT_BYTES},
        )


def _page(
    rows: Sequence[Found], limit: int, show: Callable[[Found], Shown], cursor: Callable[[Found], str]
) -> Page[Shown]:
    """Make a page of `rows`, which has one more than `limit` if there is a next page."""
    return Page(tuple(map(show, rows[:limit])), cursor(rows[limit - 1]) if len(rows) > limit else None)
