"""The derived index of a repository: its files, their words, its commits and their operation keys.

All of it follows from HEAD, so it may be lost or deleted at any time. It lives inside `.git`, where Git ignores it.
"""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any
from unicodedata import normalize

import apsw
from pygit2 import Blob, Commit, Repository
from pygit2.enums import SortMode

from ...errors import Refused
from ...tools.memory import Change, ChangeKind, FileEntry
from ...values.text import MAX_TEXT_BYTES, clip
from ..confinement import COMMON, Confinement, owner_of
from ..names import folded
from .objects import FORGET, Delta, deltas_between, deltas_of, head_of, only_path_of, paths_touched_by, trailers_of
from .terms import indexed

# Raise it with any change to the tables or to `terms.indexed`: an index of another format is built again.
_FORMAT = 2
_SCHEMA = f"""
CREATE TABLE files (
    id INTEGER PRIMARY KEY, path TEXT NOT NULL UNIQUE, folded TEXT NOT NULL, blob TEXT NOT NULL, size INTEGER NOT NULL,
    owner TEXT NOT NULL
) STRICT;
CREATE INDEX files_by_folded ON files (folded, path);
CREATE INDEX files_by_owner ON files (owner, folded, path);
CREATE VIRTUAL TABLE words USING fts5 (
    path, body, content='', contentless_delete=1, tokenize="porter unicode61 categories 'L* N* M* Co'"
);
CREATE TABLE commits (
    seq INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, key TEXT, mainline INTEGER NOT NULL, change_count INTEGER,
    owners_known INTEGER NOT NULL DEFAULT FALSE, forgets TEXT
) STRICT;
CREATE INDEX commits_by_key ON commits (key) WHERE key IS NOT NULL;
CREATE INDEX commits_not_compared ON commits (seq) WHERE change_count IS NULL;
CREATE INDEX commits_without_owners ON commits (seq) WHERE NOT owners_known;
CREATE INDEX commits_by_forgets ON commits (forgets, seq) WHERE forgets IS NOT NULL;
CREATE TABLE touched (
    seq INTEGER NOT NULL REFERENCES commits ON DELETE CASCADE, owner TEXT NOT NULL, PRIMARY KEY (seq, owner)
) STRICT, WITHOUT ROWID;
CREATE INDEX touched_by_owner ON touched (owner, seq);
CREATE TABLE changes (
    seq INTEGER NOT NULL REFERENCES commits ON DELETE CASCADE, path TEXT NOT NULL, nfc TEXT NOT NULL,
    kind TEXT NOT NULL, owner TEXT NOT NULL, PRIMARY KEY (seq, owner, path)
) STRICT, WITHOUT ROWID;
CREATE INDEX changes_by_path ON changes (nfc, seq);
PRAGMA user_version = {_FORMAT};
"""
_LAST = "\U0010ffff"

Span = tuple[str | None, str, str]
"""The files of one owner, or of any if that is None, whose folded paths lie between two bounds."""


class Catalog:
    """A SQLite index of one repository's files, words and commits.

    A query that is given a Confinement, `within`, finds only its owners' files and the commits that touch them.
    A conversation's own commits count only since it was last forgotten, as its name may since have gone to another.
    """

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
            seq = self._add_commit(commit, mainline=True)
            self._add_changes(seq, deltas)
            self._add_owners(seq, (delta.path for delta in deltas))

    def scrub(self, owner: str) -> None:
        """Leave no byte of an owner's deleted files in the index: no word, and no path until history is asked for."""
        theirs = "seq IN (SELECT seq FROM touched WHERE owner = ?)"
        self._find_owners("TRUE")
        with self._db:
            self._db.execute(f"DELETE FROM changes WHERE {theirs}", (owner,))
            self._db.execute(f"UPDATE commits SET change_count = NULL WHERE {theirs}", (owner,))
            # FTS5 only marks a row as deleted, until it merges the segments that hold its words.
            self._db.execute("INSERT INTO words (words) VALUES ('optimize')")
        self._db.execute("VACUUM")
        self._db.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE)

    def owned_by(self, owner: str) -> list[FileEntry]:
        rows = self._db.execute("SELECT path, blob, size FROM files WHERE owner = ?", (owner,))
        return [FileEntry(*row) for row in rows]

    def spellings(self, path: str) -> list[FileEntry]:
        """Return the files whose paths differ from `path` at most in case and in how accents are encoded."""
        rows = self._db.execute("SELECT path, blob, size FROM files WHERE folded = ?", (folded(path),))
        return [FileEntry(*row) for row in rows]

    def files(self, folder: str, after: str, limit: int, within: Confinement | None = None) -> list[FileEntry]:
        rows: list[Any] = []
        for owner, low, high in _spans(folder, within):
            rows += self._db.execute(
                f"SELECT folded, path, blob, size FROM files WHERE {_owned(owner)} AND (folded, path) > (?, ?)"
                " AND folded < ? ORDER BY folded, path LIMIT ?",
                (owner, *max((low, ""), (folded(after), after)), high, limit),
            )
        return [FileEntry(*row[1:]) for row in sorted(rows)[:limit]]

    def search(
        self, expression: str, folder: str, offset: int, limit: int, within: Confinement | None
    ) -> list[FileEntry]:
        spans = _spans(folder, within) if folder or within else []
        ids = " UNION ALL ".join(
            f"SELECT id FROM files WHERE {_owned(owner)} AND folded > ? AND folded < ?" for owner, _, _ in spans
        )
        # The plus keeps SQLite from running the match once for each file of the folder.
        among = f"AND +rowid IN ({ids})" if spans else ""
        rows = self._db.execute(
            f"""SELECT path, blob, size FROM (
                    SELECT rowid AS id, bm25(words, 4, 1) AS score FROM words WHERE words MATCH ? {among}
                    ORDER BY score, id LIMIT ? OFFSET ?
                ) JOIN files USING (id) ORDER BY score, id""",
            (expression, *(value for span in spans for value in span), limit, offset),
        )
        return [FileEntry(*row) for row in rows]

    def keyed(self, key: str) -> Commit | None:
        found = self._value("SELECT id FROM commits WHERE key = ? ORDER BY seq LIMIT 1", key)
        return self._commit(found) if found else None

    def position(self, commit_id: str, within: Confinement | None = None) -> int:
        seq = self._value("SELECT seq FROM commits WHERE id = ?", commit_id)
        if seq is None or (within and self._owners(seq).isdisjoint(self._as_of(seq, within).owners)):
            raise Refused(
                "unknown-commit",
                f"{clip(commit_id, 64)!r} is not the full id of a commit in this Memory's history. "
                "List the history from its start; a Human may have rewritten it.",
            )
        return int(seq)

    def commits(
        self, path: str | None, beyond: str | None, limit: int, within: Confinement | None, *, oldest_first: bool
    ) -> list[Commit]:
        start = self.position(beyond, within) if beyond is not None else 1 << 62
        later, order = ("seq > ?1", "ORDER BY seq") if oldest_first else ("seq < ?1", "ORDER BY seq DESC")
        if within:
            self._find_owners("TRUE")
        values: tuple[str | int, ...]
        if path is not None:
            if within is None:
                self._compare("TRUE")
            elif owner_of(path) in within.owners:
                self._compare("seq IN (SELECT seq FROM touched WHERE owner = ?)", owner_of(path))
            else:
                return []
            found = f"SELECT seq FROM changes WHERE {later} AND nfc = ?3 AND seq > ?4"
            values = path, self._forgotten_at(owner_of(path)) if within else 0
        elif within:
            touched = f"SELECT seq FROM touched WHERE {later}"
            found = f"{touched} AND owner = ?3 UNION {touched} AND owner = ?4 AND seq > ?5"
            values = *within.owners, self._forgotten_at(within.conversation)
        else:
            found, values = f"SELECT seq FROM commits WHERE {later}", ()
        rows = self._db.execute(
            f"SELECT id FROM ({found} {order} LIMIT ?2) JOIN commits USING (seq) {order}", (start, limit, *values)
        )
        return [self._commit(commit_id) for (commit_id,) in rows]

    def changes(self, commit: Commit, limit: int, within: Confinement | None) -> tuple[tuple[Change, ...], int]:
        """Return the first changes of a commit, and how many more it has."""
        seq = self.position(str(commit.id))
        self._compare("seq = ?", seq)
        shown, values = ("seq = ? AND owner IN (?, ?)", (seq, *within.owners)) if within else ("seq = ?", (seq,))
        rows = self._db.execute(f"SELECT path, kind FROM changes WHERE {shown} ORDER BY path LIMIT ?", (*values, limit))
        changes = tuple(Change(path, ChangeKind(kind)) for path, kind in rows)
        return changes, self._value(f"SELECT count(*) FROM changes WHERE {shown}", *values) - len(changes)

    def owners_touched_by(self, commit: Commit) -> set[str]:
        return self._owners(self.position(str(commit.id)))

    def as_of(self, commit_id: str, within: Confinement) -> Confinement:
        """Return what a conversation may see of a commit. Refuse one that is not in its history."""
        return self._as_of(self.position(commit_id, within), within)

    def has_history(self, conversation: str) -> bool:
        """Return whether any commit has touched this conversation's folder since it was last forgotten."""
        self._find_owners("TRUE")
        sql = "SELECT EXISTS (SELECT 1 FROM touched WHERE owner = ? AND seq > ?)"
        return bool(self._value(sql, conversation, self._forgotten_at(conversation)))

    def _as_of(self, seq: int, within: Confinement) -> Confinement:
        return within if seq > self._forgotten_at(within.conversation) else within.without_folder()

    def _forgotten_at(self, owner: str) -> int:
        return self._value("SELECT max(seq) FROM commits WHERE forgets = ?", owner) or 0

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
                "INSERT INTO files (path, folded, blob, size, owner) VALUES (?, ?, ?, ?, ?)",
                (delta.path, folded(delta.path), str(delta.new), size, owner_of(delta.path)),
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
        trailers = trailers_of(commit)
        forgets = owner_of(trailers.path or "") if trailers.operation == FORGET else None
        self._db.execute(
            "INSERT OR IGNORE INTO commits (id, key, mainline, forgets) VALUES (?, ?, ?, ?)",
            (str(commit.id), trailers.origin.key, mainline, forgets or None),
        )
        seq = self.position(str(commit.id))
        # This spares a rebuilt index from comparing the trees of every conversation's commits to show one's history.
        if path := only_path_of(commit, trailers):
            self._add_owners(seq, [path])
        return seq

    def _owners(self, seq: int) -> set[str]:
        self._find_owners("seq = ?", seq)
        return {owner for (owner,) in self._db.execute("SELECT owner FROM touched WHERE seq = ?", (seq,))}

    def _find_owners(self, condition: str, *bindings: int) -> None:
        sql = f"SELECT seq, id FROM commits WHERE NOT owners_known AND {condition}"
        with self._db:
            for seq, commit_id in list(self._db.execute(sql, bindings)):
                self._add_owners(seq, paths_touched_by(self._commit(commit_id)))

    def _add_owners(self, seq: int, paths: Iterable[str]) -> None:
        rows = [(seq, owner) for owner in set(map(owner_of, paths))]
        self._db.executemany("INSERT OR IGNORE INTO touched (seq, owner) VALUES (?, ?)", rows)
        self._db.execute("UPDATE commits SET owners_known = TRUE WHERE seq = ?", (seq,))

    def _compare(self, condition: str, *bindings: str | int) -> None:
        """Work out what commits changed only when history is asked for, so that adopting a long one is quick."""
        sql = f"SELECT seq, id FROM commits WHERE change_count IS NULL AND {condition}"
        with self._db:
            for seq, commit_id in list(self._db.execute(sql, bindings)):
                self._add_changes(seq, deltas_of(self._commit(commit_id)))

    def _add_changes(self, seq: int, deltas: Sequence[Delta]) -> None:
        rows = [(seq, each.path, normalize("NFC", each.path), each.kind.value, owner_of(each.path)) for each in deltas]
        self._db.executemany("INSERT INTO changes (seq, path, nfc, kind, owner) VALUES (?, ?, ?, ?, ?)", rows)
        self._db.execute("UPDATE commits SET change_count = ? WHERE seq = ?", (len(rows), seq))


def searchable_text(repo: Repository, blob_id: str, size: int) -> str:
    """Return the text to index, or none for a file that is too large. Such a file is still found by its name."""
    return "" if size > MAX_TEXT_BYTES else repo[blob_id].peel(Blob).data.decode("utf-8-sig", "replace")


def _under(folder: str) -> tuple[str, str]:
    prefix = f"{folded(folder)}/" if folder else ""
    return prefix, prefix + _LAST


def _spans(folder: str, within: Confinement | None) -> list[Span]:
    """Return where the files of `folder` are. For a conversation, that is also the folder of that name in its own."""
    if within is None:
        return [(None, *_under(folder))]
    folders = {COMMON: folder, within.conversation: folder and within.own(folder)}
    return [(owner, *_under(each)) for owner, each in folders.items()]


def _owned(owner: str | None) -> str:
    """Return the condition to which a Span's owner is bound."""
    return "? IS NULL" if owner is None else "owner = ?"
