"""The functions that create, adopt and delete Memory Repositories. Attaching one to a bot is the Host's business."""

import asyncio
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from uuid import uuid4

import pygit2

from ...errors import Refused, invalid
from ...values.items import Actor, ActorKind
from ...values.text import MAX_TEXT_BYTES
from ..names import is_memory_file
from ..protocol import CommitOrigin, MemoryRepository
from .checkout import Checkout
from .disk import Layout, flush, storage_refusals, write_flushed
from .mutations import is_filtered
from .objects import Delta, Trailers

Folder = str | os.PathLike[str]


async def create(folder: Folder) -> MemoryRepository:
    """Make a repository in a folder that is empty or does not exist."""
    return await _at(folder, _create)


async def adopt(folder: Folder) -> MemoryRepository:
    """Take a Git repository as it is, or commit the Markdown files of a plain folder. An identity that it has stays."""
    return await _at(folder, _adopt)


async def create_or_adopt(folder: Folder) -> MemoryRepository:
    return await _at(folder, lambda layout: _adopt(_made(layout)))


async def delete(repository: MemoryRepository, *, force: bool = False) -> None:
    """Remove the folder with all its history. Without `force`, anything uncommitted in it is a reason to refuse."""
    await _at(repository.folder, lambda layout: _delete(layout, repository, force))


async def _at(folder: Folder, work: Callable[[Layout], MemoryRepository]) -> MemoryRepository:
    if not os.fspath(folder):
        raise invalid("folder", "must not be empty")

    def run() -> MemoryRepository:
        with storage_refusals(Path(folder)):
            return work(Layout(Path(folder).expanduser().resolve()))

    return await asyncio.to_thread(run)


def _made(layout: Layout) -> Layout:
    if not layout.folder.exists():
        layout.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        flush(layout.folder.parent)
    return layout


def _create(layout: Layout) -> MemoryRepository:
    if not _made(layout).folder.is_dir() or any(layout.folder.iterdir()):
        raise Refused("folder-not-empty", f"{str(layout.folder)!r} is in use. Adopt it, or name a new folder.")
    return _adopt(layout)


def _adopt(layout: Layout) -> MemoryRepository:
    folder = layout.folder
    is_git_dir = ".git" in folder.parts or ((folder / "HEAD").is_file() and (folder / "objects").is_dir())
    if not folder.is_dir() or is_git_dir or layout.git.is_file() or layout.git.is_symlink():
        raise Refused(
            "cannot-adopt",
            f"{str(folder)!r} is not a plain folder or an ordinary Git checkout. "
            "Name one that exists and is no bare repository, linked worktree or submodule.",
        )
    layout.git.mkdir(exist_ok=True)
    with layout.lock():
        if repository_id := layout.stored_id():
            return MemoryRepository(repository_id, folder)
        if not (layout.git / "HEAD").exists():
            pygit2.init_repository(folder, initial_head="main")
            for name in ("HEAD", "config", "refs", ".", ".."):
                flush(layout.git / name)
        checkout = Checkout(layout)
        checkout.recover()
        if checkout.repo.head_is_unborn:
            _commit_existing_files(layout, checkout)
        # Last, so that an interrupted adoption is simply done again.
        repository_id, new = f"mem_{uuid4().hex}", layout.private / "id"
        write_flushed(new, f"{repository_id}\n".encode())
        new.rename(layout.identity)
        flush(layout.git)
        return MemoryRepository(repository_id, folder)


def _commit_existing_files(layout: Layout, checkout: Checkout) -> None:
    with checkout.writing():
        deltas = [
            Delta(path, None, checkout.repo.create_blob((layout.folder / path).read_bytes()), _mode(layout, path))
            for path in _markdown_files(layout, checkout)
        ]
        if deltas:
            trailers = Trailers(CommitOrigin(actor=Actor("adoption", ActorKind.SYSTEM)), "adopt")
            checkout.commit(None, deltas, "Adopt the folder's Markdown files", trailers)


def _mode(layout: Layout, path: str) -> pygit2.enums.FileMode:
    executable = (layout.folder / path).stat().st_mode & 0o100
    return pygit2.enums.FileMode.BLOB_EXECUTABLE if executable else pygit2.enums.FileMode.BLOB


def _markdown_files(layout: Layout, checkout: Checkout) -> Iterator[str]:
    for parent, folders, names in os.walk(layout.folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        for file in (Path(parent, name) for name in names):
            path = file.relative_to(layout.folder).as_posix()
            if not is_memory_file(path) or checkout.obstacle(path) or file.stat().st_size > MAX_TEXT_BYTES:
                continue
            if not checkout.repo.path_is_ignored(path) and not is_filtered(checkout, path):
                yield path


def _delete(layout: Layout, repository: MemoryRepository, force: bool) -> MemoryRepository:
    layout.require(repository.id)
    with layout.lock():
        if not force:
            checkout = Checkout(layout)
            checkout.recover()
            if unsaved := sorted(checkout.repo.status(ignored=True)):
                raise Refused(
                    "uncommitted-edit",
                    f"{str(layout.folder)!r} has {len(unsaved):,} uncommitted or ignored paths, such as "
                    f"{unsaved[0]!r}. Move them away, or delete with force=True.",
                )
        shutil.rmtree(layout.folder)
    return repository
