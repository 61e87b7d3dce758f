"""The removal of a conversation's folder from the working folder, the branch and the index, in that order.

Each step looks for itself at what is left to do, so a second call finishes one that was cut off anywhere.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from pygit2 import Commit, Oid, Tree

from ..confinement import COMMON, Confinement, is_folder_of, owner_of
from ..protocol import CommitOrigin
from .catalog import Catalog
from .checkout import Checkout
from .disk import Layout
from .objects import FORGET, Delta, Trailers


def forget(layout: Layout, checkout: Checkout, catalog: Catalog, conversation: str, origin: CommitOrigin) -> int:
    """Remove the folder, however a Human has spelled it and whatever they keep in it. Count its Memory files."""
    checkout.recover()
    with checkout.writing():
        head = catalog.follow()
        files = catalog.owned_by(conversation)
        checkout.erase(partial(is_folder_of, conversation), list(_on_disk(layout.folder, conversation)))
        folders = list(_in_commit(head, conversation)) if head else []
        # Also with no file left: the commit marks where the history that this name may read begins.
        if folders or catalog.has_history(conversation):
            folder = Confinement(conversation).folder
            commit = checkout.commit(head, folders, f"Forget {folder}", Trailers(origin, FORGET, f"{folder}/"))
            catalog.advance(commit, [Delta(file.path, Oid(hex=file.version), None) for file in files])
    catalog.scrub(conversation)
    return len(files)


def _on_disk(root: Path, conversation: str) -> Iterator[Path]:
    for top in root.iterdir():
        if owner_of(top.name) != COMMON and top.is_dir() and not top.is_symlink():
            yield from (each for each in top.iterdir() if is_folder_of(conversation, f"{top.name}/{each.name}"))


def _in_commit(commit: Commit, conversation: str) -> Iterator[Delta]:
    for top in commit.tree:
        if isinstance(top, Tree) and owner_of(top.name or "") != COMMON:
            for each in top:
                if is_folder_of(conversation, path := f"{top.name}/{each.name}"):
                    yield Delta(path, each.id, None)
