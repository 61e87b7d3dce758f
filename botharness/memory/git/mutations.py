"""The planning of a write, edit, rename or delete: what it changes in a commit's tree, or why it may not."""

from unicodedata import normalize

from attrs import frozen
from pygit2 import Commit, Oid, Tree
from pygit2.enums import FileMode

from ...errors import Refused
from ...tools.memory import ABSENT, FileEntry, MemoryDelete, MemoryEdit, MemoryRename, MemoryWrite, Mutation
from ...values.text import MAX_NAME_CHARS, clip
from ..markdown import edited, rewritten
from .catalog import Catalog
from .checkout import Checkout
from .objects import Delta
from .queries import Queries, require_size


@frozen
class CommitPlan:
    """The subject and the changes of a commit to be made. The last delta is the file that the result names."""

    subject: str
    deltas: tuple[Delta, ...]


class Planner:
    """The planner of one mutation on top of `head`. It stores blobs, so the checkout must be `writing`."""

    def __init__(self, checkout: Checkout, catalog: Catalog, head: Commit | None) -> None:
        self._checkout = checkout
        self._catalog = catalog
        self._queries = Queries(checkout, catalog)
        self._tree = head.tree if head else None

    def plan(self, tool: Mutation) -> CommitPlan:
        find = self._queries.find if isinstance(tool, MemoryWrite) else self._queries.require
        entry = find(tool.path)
        _require_version(tool, entry)
        path = entry.path if entry else self._free(tool.path)
        self._require_plain(path)
        old = Oid(hex=entry.version) if entry else None
        mode = FileMode(self._tree[path].filemode) if entry and self._tree is not None else FileMode.BLOB
        data = self._queries.content(entry) if entry and isinstance(tool, MemoryWrite | MemoryEdit) else b""
        deltas: tuple[Delta, ...]
        match tool:
            case MemoryWrite():
                new = self._store(path, rewritten(data, tool.text))
                subject, deltas = f"Write {path}", (Delta(path, old, new, mode),)
            case MemoryEdit():
                new = self._store(path, edited(path, data, tool.old, tool.new))
                subject, deltas = f"Edit {path}", (Delta(path, old, new, mode),)
            case MemoryRename():
                to = self._free(tool.to, leaving=path)
                self._require_plain(to)
                subject, deltas = f"Rename {path} to {to}", (Delta(path, old, None), Delta(to, None, old, mode))
            case MemoryDelete():
                subject, deltas = f"Delete {path}", (Delta(path, old, None),)
        return CommitPlan(f"{subject}: {clip(tool.reason, MAX_NAME_CHARS)}" if tool.reason else subject, deltas)

    def _store(self, path: str, data: bytes) -> Oid:
        repo = self._checkout.repo
        if b"\r\n" in data and (repo.get_attr(path, "text") is True or repo.get_attr(path, "eol")):
            data = data.replace(b"\r\n", b"\n")
        require_size(path, len(data))
        return repo.create_blob(data)

    def _free(self, path: str, leaving: str | None = None) -> str:
        """Return a new file's path, spelled as its folders are. Refuse one that would clash on any file system."""
        for other in self._catalog.spellings(path):
            if other.path != leaving or normalize("NFC", other.path) == path:
                raise _conflict(path, f"{other.path!r} exists")
        names = path.split("/")
        for depth in range(1, len(names)):
            folders = {
                entry.path.split("/")[depth - 1] for entry in self._catalog.files("/".join(names[:depth]), "", 1)
            }
            for spelling in folders:
                if normalize("NFC", spelling) == names[depth - 1]:
                    names[depth - 1] = spelling
                elif self._tree is not None and "/".join(names[:depth]) not in self._tree:
                    raise _conflict(path, f"that folder is spelled {spelling!r}")
        for depth in range(1, len(names) + 1):
            part = "/".join(names[:depth])
            if self._tree is None or part not in self._tree:
                break
            if depth == len(names) or not isinstance(self._tree[part], Tree):
                raise _conflict(path, f"{part!r} is in the way")
        return "/".join(names)

    def _require_plain(self, path: str) -> None:
        if part := self._checkout.obstacle(path):
            raise _conflict(path, f"{part!r} is a link, another repository or otherwise in the way")
        if is_filtered(self._checkout, path):
            raise _conflict(path, "Git is set to filter or re-encode it, which Memory cannot do")


def is_filtered(checkout: Checkout, path: str) -> bool:
    """Return whether Git filters this path. libgit2 runs no filters, so it would commit git-crypt's files in clear."""
    return any(checkout.repo.get_attr(path, name) for name in ("filter", "working-tree-encoding"))


def _conflict(path: str, reason: str) -> Refused:
    return Refused("path-conflict", f"{path!r} cannot be used: {reason}. Choose another path.")


def _require_version(tool: Mutation, entry: FileEntry | None) -> None:
    if tool.expected_version not in (None, entry.version if entry else ABSENT):
        raise Refused(
            "version-conflict",
            f"{tool.path!r} is not at the version that you expected. Read it again, and redo your change on that text.",
            details={"path": tool.path},
        )
