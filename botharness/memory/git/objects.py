"""The Git trees and commits behind a Memory: what a commit changes, and who made it and why."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from urllib.parse import parse_qsl, quote, unquote, urlencode

from attrs import frozen
from pygit2 import Commit, DiffDelta, Oid, Repository, Signature, Tree
from pygit2.enums import FileMode

from ...tools.memory import ChangeKind, MemoryRename
from ...values.items import Actor, ActorKind
from ...values.text import MAX_NAME_CHARS, clip, printable
from ..names import is_memory_file
from ..protocol import CommitOrigin

FILE_MODES = (FileMode.BLOB, FileMode.BLOB_EXECUTABLE)

FORGET = "forget"
"""The operation of the commit that removes a conversation's folder."""

_EMAIL = "memory@botharness.invalid"
_TRAILER = re.compile(r"^Memory-(\w+): (.*)$", re.MULTILINE)


@frozen
class Delta:
    """A change to one file, as its blob before and after. None is no file."""

    path: str
    old: Oid | None
    new: Oid | None
    mode: FileMode = FileMode.BLOB

    @property
    def kind(self) -> ChangeKind:
        return ChangeKind.DELETED if self.new is None else ChangeKind.ADDED if self.old is None else ChangeKind.MODIFIED


@frozen
class Trailers:
    """The `Memory-*` trailers of a commit. `path` and `version` are the result that its caller was given."""

    origin: CommitOrigin
    operation: str | None = None
    path: str | None = None
    version: str | None = None


def head_of(repo: Repository) -> Commit | None:
    return None if repo.head_is_unborn else repo.head.peel(Commit)


def deltas_between(old: Commit | None, new: Commit | None) -> list[Delta]:
    """Return the Memory files that differ. Links, submodules and files that no tool can name count as absent."""
    deltas = []
    for delta in _diff(old, new):
        before, after = (file.id if file.mode in FILE_MODES else None for file in (delta.old_file, delta.new_file))
        path = (delta.new_file.raw_path or b"").decode(errors="surrogateescape")
        if before != after and is_memory_file(path):
            deltas.append(Delta(path, before, after, FileMode(delta.new_file.mode)))
    return deltas


def deltas_of(commit: Commit) -> list[Delta]:
    return deltas_between(commit.parents[0] if commit.parent_ids else None, commit)


def paths_touched_by(commit: Commit) -> list[str]:
    """Return every path that a commit changes, a Memory file or not: its message may speak of any of them."""
    diff = _diff(commit.parents[0] if commit.parent_ids else None, commit)
    return [(delta.new_file.raw_path or b"").decode(errors="replace") for delta in diff]


def only_path_of(commit: Commit, trailers: Trailers) -> str | None:
    """Return the one path that a commit is about, if its trailers can tell. Amending one changes its committer."""
    as_written = commit.committer.raw_email == _EMAIL.encode()
    return trailers.path if as_written and trailers.operation != MemoryRename.tool_name else None


def write_commit(
    repo: Repository, parent: Commit | None, deltas: Sequence[Delta], subject: str, trailers: Trailers
) -> Commit:
    """Store a commit that no branch has yet."""
    tree = _write_tree(repo, parent.tree if parent else None, {delta.path: delta for delta in deltas})
    actor = trailers.origin.actor
    author = Signature(f"{actor.kind} {_escaped(actor.id)}", _EMAIL)
    message = f"{printable(' '.join(subject.split()))}\n\n{_format_trailers(trailers)}"
    parents = [parent.id] if parent else []
    oid = repo.create_commit(None, author, author, message, tree or repo.TreeBuilder().write(), parents)
    return repo[oid].peel(Commit)


def trailers_of(commit: Commit) -> Trailers:
    found = dict(_TRAILER.findall(_message(commit)))
    notes = dict(parse_qsl(found.get("Notes", "")))
    found = {name: unquote(value) for name, value in found.items()}
    kind, _, name = found.get("Actor", "").partition(":")
    if kind not in tuple(ActorKind):
        author = (commit.author.raw_email or commit.author.raw_name).decode(errors="replace")
        return Trailers(CommitOrigin(actor=Actor(clip(author, MAX_NAME_CHARS), ActorKind.HUMAN)))
    origin = CommitOrigin(
        actor=Actor(name, ActorKind(kind)),
        cause=found.get("Cause"),
        notes=notes,
        key=found.get("Key"),
        call=found.get("Call"),
    )
    return Trailers(origin, found.get("Operation"), found.get("Path"), found.get("Version"))


def summary_of(commit: Commit) -> str:
    return clip(_message(commit).partition("\n")[0], MAX_NAME_CHARS)


def _diff(old: Commit | None, new: Commit | None) -> Iterable[DiffDelta]:
    if old is not None and new is not None:
        return old.tree.diff_to_tree(new.tree).deltas
    only = old or new
    return only.tree.diff_to_tree(swap=old is None).deltas if only else ()


def _message(commit: Commit) -> str:
    return commit.raw_message.decode(errors="replace")


def _format_trailers(trailers: Trailers) -> str:
    origin = trailers.origin
    values = {
        "Actor": f"{origin.actor.kind}:{origin.actor.id}",
        "Cause": origin.cause,
        "Operation": trailers.operation,
        "Path": trailers.path,
        "Version": trailers.version,
        "Key": origin.key,
        "Call": origin.call,
    }
    lines = [f"Memory-{name}: {_escaped(value)}\n" for name, value in values.items() if value is not None]
    if origin.notes:
        lines.append(f"Memory-Notes: {urlencode(origin.notes)}\n")
    return "".join(lines)


def _escaped(value: str) -> str:
    """Escape `value` so that it is one line, safe in a signature, and still readable in any script."""
    return "".join(c if c.isprintable() and c not in "%<>" else quote(c) for c in value)


def _write_tree(repo: Repository, tree: Tree | None, deltas: Mapping[str, Delta]) -> Oid | None:
    """Rewrite only the trees on the way to the changed files. An empty tree is None, as Git keeps no empty folder."""
    builder = repo.TreeBuilder() if tree is None else repo.TreeBuilder(tree)
    below: dict[str, dict[str, Delta]] = defaultdict(dict)
    entries: dict[str, tuple[Oid | None, FileMode]] = {}
    for path, delta in deltas.items():
        name, _, rest = path.partition("/")
        if rest:
            below[name][rest] = delta
        else:
            entries[name] = delta.new, delta.mode
    for name, inner in below.items():
        subtree = tree[name].peel(Tree) if tree is not None and name in tree else None
        entries[name] = _write_tree(repo, subtree, inner), FileMode.TREE
    for name, (oid, mode) in entries.items():
        if oid is None:
            builder.remove(name)
        else:
            builder.insert(name, oid, mode)
    return builder.write() if len(builder) else None
