"""The code that commits into a working folder which a Human shares, so that a crash at any point loses nothing.

A write prepares everything in a scratch folder: objects, files, Git's index, and a record of its commit. Moving the
branch is the one step that decides. After it come only renames, which whoever finds the scratch folder can redo.
The write keeps Git's `index.lock` throughout, so a Human's `git commit` never sees the new branch with the old index.
"""

import logging
import os
import shutil
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from pygit2 import Blob, Commit, Index, IndexEntry, OdbBackendLoose, Oid, Repository
from pygit2.enums import RepositoryOpenFlag, RepositoryState

from ...errors import Refused
from .disk import Layout, flush, release_git_lock, take_git_lock, write_flushed
from .objects import Delta, Trailers, deltas_of, head_of, write_commit

log = logging.getLogger(__name__)

Moves = list[tuple[Delta, Path | None]]
"""For each file to bring up to date, its prepared content; None removes it."""


class Checkout:
    """A repository's working folder, Git index and branch. Call every method inside `Layout.lock`."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._index_lock = layout.git / "index.lock"
        self._claim = layout.scratch / "claim"
        self._record = layout.scratch / "commit"
        self._new_ref = layout.scratch / "ref"
        self._new_index = layout.scratch / "index"
        self._new_objects = layout.scratch / "objects"
        self._unsettled = False
        self.repo = Repository(layout.git, RepositoryOpenFlag.NO_SEARCH)
        # Objects get their real names only once flushed, so a power cut cannot leave an empty one to be trusted later.
        self.repo.odb.add_backend(OdbBackendLoose(str(self._new_objects), 1, False), 10)

    def blob(self, oid: Oid) -> bytes:
        return self.repo[oid].peel(Blob).data

    def has_content(self, path: str, oid: Oid | None) -> bool:
        """Return whether the folder has this content at `path` (None: no file), whatever its line ends."""
        target = self._layout.folder / path
        if self.obstacle(path):
            return False
        if oid is None or not target.exists():
            return oid is None and not target.exists()
        data = self.blob(oid)
        if target.stat().st_size > 2 * len(data):
            return False
        return target.read_bytes().replace(b"\r\n", b"\n") == data.replace(b"\r\n", b"\n")

    def obstacle(self, path: str) -> str | None:
        """Return the part of `path` that is neither a plain folder nor, at its end, a plain file."""
        names = path.split("/")
        for depth in range(1, len(names) + 1):
            part = "/".join(names[:depth])
            try:
                mode = (self._layout.folder / part).lstat().st_mode
            except FileNotFoundError:
                return None
            is_folder = stat.S_ISDIR(mode) and not os.path.lexists(self._layout.folder / part / ".git")
            if not (stat.S_ISREG(mode) if part == path else is_folder):
                return part
        return None

    def recover(self) -> None:
        """Finish the write that a dead process had committed, or forget the one that it had not."""
        if not self._layout.scratch.exists():
            return
        commit_id, _, branch = (self._record.read_text("utf-8") if self._record.exists() else "").partition(" ")
        if branch:
            release_git_lock(self._layout.git / f"{branch}.lock", self._new_ref)
        release_git_lock(self._index_lock, self._claim)
        # A retry will find the dead write's objects already in place, and so will not flush their names.
        for group in self._new_objects.glob("??"):
            with suppress(FileNotFoundError):
                flush(self._layout.git / "objects" / group.name)
        head = head_of(self.repo)
        if branch and head and str(head.id) == commit_id:
            self._flush_branch(branch)
            self._claim.touch()
            take_git_lock(self._index_lock, self._claim)
            try:
                deltas = deltas_of(head)
                self._apply(self._prepare(self._copy_of_index(), deltas))
            finally:
                release_git_lock(self._index_lock, self._claim)
        shutil.rmtree(self._layout.scratch)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Keep Git out, and make room for new objects."""
        self._unsettled = False
        self._new_objects.mkdir(parents=True)
        try:
            self._claim.touch()
            take_git_lock(self._index_lock, self._claim)
            if self.repo.head_is_detached or self.repo.state() != RepositoryState.NONE:
                raise Refused(
                    "memory-busy",
                    "A Human is merging, rebasing or on no branch in this Memory. Try again when that is finished.",
                    retryable=True,
                )
            yield
        finally:
            release_git_lock(self._index_lock, self._claim)
            if not self._unsettled:
                shutil.rmtree(self._layout.scratch, ignore_errors=True)

    def commit(self, parent: Commit | None, deltas: Sequence[Delta], subject: str, trailers: Trailers) -> Commit:
        """Commit `deltas` and nothing else, durably. Call it while `writing`."""
        index = self._copy_of_index()
        for delta in deltas:
            self._require_untouched(index, delta)
        commit = write_commit(self.repo, parent, deltas, subject, trailers)
        moves = self._prepare(index, deltas)
        self._publish_objects()
        self._move_branch(parent, commit)
        try:
            self._append_reflog(parent, commit)
            self._apply(moves)
            self._unsettled = False
        except OSError:
            log.exception("Memory commit %s is durable, but the folder lags behind it until the next call.", commit.id)
        return commit

    def erase(self, is_doomed: Callable[[str], bool], folders: Sequence[Path]) -> None:
        """Unstage the doomed paths and remove `folders`, with all that is not committed. Call it while `writing`."""
        index = self._copy_of_index()
        if staged := list(filter(is_doomed, (str(entry.path) for entry in index))):
            for path in staged:
                index.remove(path)
            self._apply(self._prepare(index, ()))
        for folder in folders:
            if folder.is_symlink() or not folder.is_dir():
                folder.unlink()
            else:
                shutil.rmtree(folder)
            flush(folder.parent)

    def _require_untouched(self, index: Index, delta: Delta) -> None:
        # A copy that already has the new content loses nothing, whoever wrote it.
        in_folder = self.has_content(delta.path, delta.old) or self.has_content(delta.path, delta.new)
        if not in_folder or index.conflicts is not None or _staged(index, delta.path) not in (delta.old, delta.new):
            raise Refused(
                "uncommitted-edit",
                f"A Human has an uncommitted change that writing {delta.path!r} would overwrite. "
                "Ask them to commit or discard it, or use another path.",
                retryable=True,
                details={"path": delta.path},
            )
        folder = next(parent for parent in (self._layout.folder / delta.path).parents if parent.exists())
        if not os.access(folder, os.W_OK):
            raise PermissionError(f"{str(folder)!r} is not writable")

    def _copy_of_index(self) -> Index:
        for leftover in (self._new_index, self._new_index.with_suffix(".lock")):
            leftover.unlink(missing_ok=True)
        with suppress(FileNotFoundError):
            os.link(self._layout.git / "index", self._new_index)
        return Index(str(self._new_index))

    def _prepare(self, index: Index, deltas: Sequence[Delta]) -> Moves:
        moves: Moves = []
        for number, delta in enumerate(deltas):
            if _staged(index, delta.path) == delta.old:
                if delta.new is None:
                    index.remove(delta.path)
                else:
                    index.add(IndexEntry(delta.path, delta.new, delta.mode))
            if delta.new is None:
                moves.append((delta, None))
            elif not self.has_content(delta.path, delta.new):
                content = self._layout.scratch / f"file-{number}"
                content.unlink(missing_ok=True)
                write_flushed(content, self.blob(delta.new))
                # The file that it replaces or, in a rename, comes from: a private note stays private.
                for source in (self._layout.folder / each.path for each in deltas if each.old is not None):
                    with suppress(FileNotFoundError, NotADirectoryError):
                        shutil.copymode(source, content)
                moves.append((delta, content))
        before = self._new_index.stat() if self._new_index.exists() else None
        index.write()
        if before:
            # Git trusts the cached times of files older than its index. A newer index could hide a Human's edit.
            os.utime(self._new_index, ns=(before.st_atime_ns, before.st_mtime_ns))
        flush(self._new_index)
        return moves

    def _publish_objects(self) -> None:
        objects = self._layout.git / "objects"
        for group in list(self._new_objects.iterdir()):
            (objects / group.name).mkdir(exist_ok=True)
            for new in list(group.iterdir()):
                flush(new)
                new.rename(objects / group.name / new.name)
            flush(objects / group.name)
        flush(objects)

    def _branch(self) -> str:
        return str(self.repo.references["HEAD"].target)

    def _move_branch(self, parent: Commit | None, commit: Commit) -> None:
        branch = self._branch()
        ref, lock = self._layout.git / branch, self._layout.git / f"{branch}.lock"
        write_flushed(self._record, f"{commit.id} {branch}".encode())
        write_flushed(self._new_ref, f"{commit.id}\n".encode())
        flush(self._layout.scratch)
        flush(self._layout.private)
        ref.parent.mkdir(parents=True, exist_ok=True)
        take_git_lock(lock, self._new_ref)
        try:
            if head_of(self.repo) != parent:
                raise Refused("memory-busy", "A Human committed at the same moment. Try again.", retryable=True)
            lock.rename(ref)
            self._unsettled = True
        finally:
            release_git_lock(lock, self._new_ref)
        self._flush_branch(branch)

    def _flush_branch(self, branch: str) -> None:
        for folder in Path(branch).parents[:-2]:
            with suppress(FileNotFoundError):  # `git gc` has packed it
                flush(self._layout.git / folder)

    def _append_reflog(self, parent: Commit | None, commit: Commit) -> None:
        who = f"{commit.author.name} <{commit.author.email}> {commit.commit_time} +0000"
        line = f"{parent.id if parent else '0' * len(str(commit.id))} {commit.id} {who}\tcommit: {commit.message}"
        for name in ("HEAD", self._branch()):
            reflog = self._layout.git / "logs" / name
            with suppress(OSError):  # A convenience for Humans, which must not hold up the files.
                reflog.parent.mkdir(parents=True, exist_ok=True)
                with reflog.open("ab") as file:
                    file.write(line.partition("\n")[0].encode() + b"\n")

    def _apply(self, moves: Moves) -> None:
        top = self._layout.folder
        for delta, content in moves:
            # Asked again at the last moment: what a Human saved meanwhile stays, as an uncommitted edit.
            if not self.has_content(delta.path, delta.old):
                continue
            target = top / delta.path
            folders = [top / folder for folder in Path(delta.path).parents]
            if content is None:
                target.unlink()
                with suppress(OSError):
                    for folder in folders[:-1]:
                        folder.rmdir()
            else:
                target.parent.mkdir(parents=True, exist_ok=True)
                content.rename(target)
            for folder in filter(Path.exists, folders):
                flush(folder)
        self._new_index.rename(self._layout.git / "index")
        flush(self._layout.git)


def _staged(index: Index, path: str) -> Oid | None:
    return index[path].id if path in index else None
