"""The queries of a Memory (read, list, search and history), all answered from what is committed."""

from collections.abc import Callable, Sequence
from contextlib import suppress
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
from ..confinement import Confinement, owner_of
from ..markdown import text_of
from ..names import file_not_found
from .catalog import Catalog, searchable_text
from .checkout import Checkout
from .objects import FILE_MODES, summary_of, trailers_of
from .terms import SearchQuery

Found = TypeVar("Found")
Shown = TypeVar("Shown")

MAX_CHANGES_SHOWN = 20


class Queries:
    """The reader of one repository, with a method for each query. `within` narrows what they find."""

    def __init__(self, checkout: Checkout, catalog: Catalog, within: Confinement | None = None) -> None:
        self._within = within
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

    def exists(self, path: str, commit: str | None) -> bool:
        if commit is None:
            return any(normalize("NFC", entry.path) == path for entry in self._catalog.spellings(path))
        with suppress(Refused):
            return bool(self._earlier(path, commit))
        return False

    def require(self, path: str) -> FileEntry:
        if entry := self.find(path):
            return entry
        if others := self._catalog.spellings(path):
            raise file_not_found(path, f"Did you mean {others[0].path!r}?")
        if not self._checkout.obstacle(path) and not self._checkout.has_content(path, None):
            raise file_not_found(path, "A Human has saved one, and must commit it first.")
        raise file_not_found(path)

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
        entries = self._catalog.files(tool.folder or "", tool.cursor or "", tool.limit + 1, self._within)
        return _page(entries, tool.limit, lambda entry: entry, lambda last: last.path)

    def search(self, tool: MemorySearch) -> Page[Hit]:
        cursor, folder, query = tool.cursor or "0", tool.folder or "", SearchQuery(tool.query)
        if not cursor.isdecimal() or len(cursor) > 9:
            raise invalid("cursor", "must be the `cursor` of the page before")
        if not query.every:
            raise invalid("query", "must have a letter or a digit")
        offset = int(cursor)
        entries = self._catalog.search(query.every, folder, offset, tool.limit + 1, self._within)
        partial = not entries and not (offset and self._catalog.search(query.every, folder, 0, 1, self._within))
        if partial:
            entries = self._catalog.search(query.some, folder, offset, tool.limit + 1, self._within)

        def hit(entry: FileEntry) -> Hit:
            line, snippet = query.snippet(searchable_text(self._checkout.repo, entry.version, entry.size))
            return Hit(path=entry.path, version=entry.version, line=line, snippet=snippet, partial=partial)

        return _page(entries, tool.limit, hit, lambda _: str(offset + tool.limit))

    def history(self, tool: MemoryHistory) -> Page[MemoryCommit]:
        beyond, oldest_first = tool.cursor or tool.after, tool.after is not None
        commits = self._catalog.commits(tool.path, beyond, tool.limit + 1, self._within, oldest_first=oldest_first)
        return _page(commits, tool.limit, self._revision, lambda last: str(last.id))

    def _revision(self, commit: Commit) -> MemoryCommit:
        trailers = trailers_of(commit)
        within = self._within and self._catalog.as_of(str(commit.id), self._within)
        changes, more = self._catalog.changes(commit, MAX_CHANGES_SHOWN, within)
        whole = MemoryCommit(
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
        return within.redacted(whole, self._catalog.owners_touched_by(commit)) if within else whole

    def _earlier(self, path: str, commit_id: str) -> FileEntry:
        self._catalog.position(commit_id)
        missing = Refused("file-not-found", f"The Memory had no file {path!r} at {commit_id}. See the file's history.")
        if self._within and owner_of(path) not in self._catalog.as_of(commit_id, self._within).owners:
            raise missing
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
        raise missing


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
