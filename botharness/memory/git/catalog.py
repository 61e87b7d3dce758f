"""The derived index of a repository: its files, their words, its commits and their operation keys.

All of it follows from HEAD, so it may be lost or deleted at any time. It lives inside `.git`, where Git ignores it.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from unicodedata import normalize

import apsw
from pygit2 import Blob, Commit, Repository
from pygit2.enums import SortMode

from ...errors import Refused
from ...tools.memory import Change, ChangeKind, FileEntry
from ...values.text import MAX_TEXT_BYTES, clip
from ..names import folded
from .objects import Delta, deltas_between, deltas_of, head_of, trailers_of
from .terms import indexed

# Raise it with any change to the tables or to `terms.indexed`: an index of another format is built again.
_FORMAT = 1
_SCHEMA = f"""
CREATE TABLE files (
    id INTEGER PRIMARY KEY, path TEXT NOT NULL UNIQUE, folded TEXT NOT NULL, blob TEXT NOT NULL, size INTEGER NOT NULL
) STRICT;
CREATE INDEX files_by_folded ON files (folded, path);
CREATE VIRTUAL TABLE words USING fts5 (
    path, body, content='', contentless_delete=1, tokenize="porter unicode61 categories 'L* N* M* Co'"
);
CREATE TABLE commits (
    seq INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, key TEXT, mainline INTEGER NOT NULL, change_count INTEGER
) STRICT;
CREATE INDEX commits_by_key ON commits (key) WHERE key IS NOT NULL;
CREATE INDEX commits_not_compared ON commits (seq) WHERE change_count IS NULL;
CREATE TABLE changes (
    seq INTEGER NOT NULL REFERENCES commits ON DELETE CASCADE, path TEXT NOT NULL, nfc TEXT NOT NULL,
    kind TEXT NOT NULL, PRIMARY KEY (seq, path)
) STRICT, WITHOUT ROWID;
CREATE INDEX changes_by_path ON changes (nfc, seq);
PRAGMA user_version = {_FORMAT};
"""
_LAST = "\U0010ffff"


class Catalog:
    """A SQLite index of one repository's files, words and commits."""

    def __init__(self, file: Path, repo: Repository) -> None:
        self._file = file
        self._repo = repo
        self._connection: apsw.Connection | None = None
        self._inode = 0

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def discard(self) -> None:
        self.close()
        for suffix in ("-wal", "-shm", ""):
            Path(f"{self._file}{suffix}").unlink(missing_ok=True)

    def follow(self) -> Commit | None:
        """Catch up with HEAD, whoever moved it and wherever to, and return it."""
        if not self._file.exists():
            self.discard()
        elif self._file.stat().st_ino != self._inode:
            self.close()
        head = head_of(self._repo)
        known = self._value("SELECT id FROM commits ORDER BY seq DESC LIMIT 1")
        if known == (str(head.id) if head else None):
            return head
        if known and known not in self._repo:
            self.discard()
            known = None
        with self._db:
            self._update_files(deltas_between(self._commit(known) if known else None, head))
            self._update_commits(head)
        return head

    def advance(self, commit: Commit, deltas: Sequence[Delta]) -> None:
        """Add a child of the commit last followed. Its changes are known, so no trees are compared."""
        with self._db:
            self._update_files(deltas)
            self._add_changes(self._add_commit(commit, mainline=True), deltas)

    def spellings(self, path: str) -> list[FileEntry]:
        """Return the files whose paths differ from `path` at most in case and in how accents are encoded."""
        rows = self._db.execute("SELECT path, blob, size FROM files WHERE folded = ?", (folded(path),))
        return [FileEntry(*row) for row in rows]

    def files(self, folder: str, after: str, limit: int) -> list[FileEntry]:
        low, high = _under(folder)
        rows = self._db.execute(
            "SELECT path, blob, size FROM files WHERE (folded, path) > (?, ?) AND folded < ?"
            " ORDER BY folded, path LIMIT ?",
            (*max((low, ""), (folded(after), after)), high, limit),
        )
        return [FileEntry(*row) for row in rows]

    def search(self, expression: str, folder: str, offset: int, limit: int) -> list[FileEntry]:
        # The plus keeps SQLite from running the match once for each file of the folder.
        within = "AND +rowid IN (SELECT id FROM files WHERE folded > ?4 AND folded < ?5)" if folder else ""
        rows = self._db.execute(
            f"""SELECT path, blob, size FROM (
                    SELECT rowid AS id, bm25(words, 4, 1) AS score FROM words WHERE words MATCH ?1 {within}
                    ORDER BY score, id LIMIT ?2 OFFSET ?3
                ) JOIN files USING (id) ORDER BY score, id""",
            (expression, limit, offset, *(_under(folder) if folder else ())),
        )
        return [FileEntry(*row) for row in rows]

    def keyed(self, key: str) -> Commit | None:
        found = self._value("SELECT id FROM commits WHERE key = ? ORDER BY seq LIMIT 1", key)
        return self._commit(found) if found else None

    def position(self, commit_id: str) -> int:
        if (seq := self._value("SELECT seq FROM commits WHERE id = ?", commit_id)) is None:
            raise Refused(
                "unknown-commit",
                f"{clip(commit_id, 64)!r} is not the full id of a commit in this Memory's history. "
                "List the history from its start; a Human may have rewritten it.",
            )
        return int(seq)

    def commits(self, path: str | None, beyond: str | None, limit: int, *, oldest_first: bool) -> list[Commit]:
        start = self.position(beyond) if beyond is not None else 1 << 62
        order = "seq > ? ORDER BY seq" if oldest_first else "seq < ? ORDER BY seq DESC"
        if path is None:
            rows = self._db.execute(f"SELECT id FROM commits WHERE {order} LIMIT ?", (start, limit))
        else:
            self._compare("TRUE")
            rows = self._db.execute(
                f"SELECT id FROM changes JOIN commits USING (seq) WHERE nfc = ? AND {order} LIMIT ?",
                (path, start, limit),
            )
        return [self._commit(commit_id) for (commit_id,) in rows]

    def changes(self, commit: Commit, limit: int) -> tuple[tuple[Change, ...], int]:
        """Return the first changes of a commit, and how many more it has."""
        seq = self.position(str(commit.id))
        self._compare("seq = ?", seq)
        rows = self._db.execute("SELECT path, kind FROM changes WHERE seq = ? ORDER BY path LIMIT ?", (seq, limit))
        changes = tuple(Change(path, ChangeKind(kind)) for path, kind in rows)
        return changes, self._value("SELECT change_count FROM commits WHERE seq = ?", seq) - len(changes)

    @property
    def _db(self) -> apsw.Connection:
        if self._connection is None:
            self._connection = db = apsw.Connection(str(self._file))
            self._inode = self._file.stat().st_ino
            try:
                # Another Provider checkpoints as it closes, without the lock.
                db.set_busy_timeout(5000)
                db.execute("PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; PRAGMA foreign_keys=ON").fetchall()
                if (found := db.pragma("user_version")) == 0:
                    with db:
                        db.execute(_SCHEMA)
                elif found != _FORMAT:
                    raise apsw.CorruptError(f"the index has format {found}")
            except BaseException:
                self.close()
                raise
        return self._connection

    def _value(self, sql: str, *bindings: str | int) -> Any:
        return self._db.execute(sql, bindings).get

    def _commit(self, commit_id: str) -> Commit:
        return self._repo[commit_id].peel(Commit)

    def _update_files(self, deltas: Sequence[Delta]) -> None:
        for delta in deltas:
            if (row := self._value("SELECT id FROM files WHERE path = ?", delta.path)) is not None:
                self._db.execute("DELETE FROM files WHERE id = ?; DELETE FROM words WHERE rowid = ?", (row, row))
            if delta.new is None:
                continue
            _, size = self._repo.odb.read_header(delta.new)
            self._db.execute(
                "INSERT INTO files (path, folded, blob, size) VALUES (?, ?, ?, ?)",
                (delta.path, folded(delta.path), str(delta.new), size),
            )
            name, body = delta.path.rpartition(".")[0], searchable_text(self._repo, str(delta.new), size)
            self._db.execute(
                "INSERT INTO words (rowid, path, body) VALUES (?, ?, ?)",
                (self._db.last_insert_rowid(), indexed(name), indexed(body)),
            )

    def _update_commits(self, head: Commit | None) -> None:
        """Number commits along first parents, each merge after what it brought in, so a rebuild keeps the order."""
        new, kept = [], None
        while head and not (kept := self._value("SELECT seq FROM commits WHERE id = ? AND mainline", str(head.id))):
            new.append(str(head.id))
            head = head.parents[0] if head.parent_ids else None
        self._db.execute("DELETE FROM commits WHERE seq > ?", (kept or 0,))
        for commit in map(self._commit, reversed(new)):
            for merged in self._merged_by(commit):
                self._add_commit(merged, mainline=False)
            self._add_commit(commit, mainline=True)

    def _merged_by(self, commit: Commit) -> Iterator[Commit]:
        if len(commit.parent_ids) > 1:
            walker = self._repo.walk(commit.id, SortMode.TOPOLOGICAL | SortMode.REVERSE)
            walker.hide(commit.parent_ids[0])
            yield from (merged for merged in walker if merged.id != commit.id)

    def _add_commit(self, commit: Commit, *, mainline: bool) -> int:
        self._db.execute(
            "INSERT OR IGNORE INTO commits (id, key, mainline) VALUES (?, ?, ?)",
            (str(commit.id), trailers_of(commit).origin.key, mainline),
        )
        return self._db.last_insert_rowid()

    def _compare(self, condition: str, *bindings: int) -> None:
        """Work out what commits changed only when history is asked for, so that adopting a long one is quick."""
        sql = f"SELECT seq, id FROM commits WHERE change_count IS NULL AND {condition}"
        with self._db:
            for seq, commit_id in list(self._db.execute(sql, bindings)):
                self._add_changes(seq, deltas_of(self._commit(commit_id)))

    def _add_changes(self, seq: int, deltas: Sequence[Delta]) -> None:
        rows = [(seq, delta.path, normalize("NFC", delta.path), delta.kind.value) for delta in deltas]
        self._db.executemany("INSERT INTO changes (seq, path, nfc, kind) VALUES (?, ?, ?, ?)", rows)
        self._db.execute("UPDATE commits SET change_count = ? WHERE seq = ?", (len(rows), seq))


def searchable_text(repo: Repository, blob_id: str, size: int) -> str:
    """Return the text to index, or none for a file that is too large. Such a file is still found by its name."""
    return "" if size > MAX_TEXT_BYTES else repo[blob_id].peel(Blob).data.decode("utf-8-sig", "replace")


def _under(folder: str) -> tuple[str, str]:
    prefix = f"{folded(folder)}/" if folder else ""
    return prefix, prefix + _LAST
