"""The Git Provider. Each call locks the repository, repairs what a crash left, and catches up with HEAD first."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import apsw

from ...errors import Refused
from ...tools.base import Tool
from ...tools.memory import ABSENT, Committed, MemoryHistory, MemoryList, MemoryRead, MemorySearch, Mutation
from ..confinement import Confinement
from ..protocol import CommitOrigin, MemoryOutcome, MemoryRepository
from .catalog import Catalog
from .checkout import Checkout
from .disk import Layout, storage_refusals
from .forgetting import forget
from .mutations import Planner
from .objects import Trailers, trailers_of
from .queries import Queries

Result = TypeVar("Result")

log = logging.getLogger(__name__)

_QUERIES: dict[type, Callable[[Queries, Any], object]] = {
    MemoryRead: Queries.read,
    MemoryList: Queries.files,
    MemorySearch: Queries.search,
    MemoryHistory: Queries.history,
}


class GitProvider:
    """A `ConfiningProvider` on Git, which opens at its first call. Many, in any processes, may share a repository."""

    def __init__(self, repository: MemoryRepository) -> None:
        self.repository = repository
        self._layout = Layout(repository.folder)
        self._open: tuple[Checkout, Catalog] | None = None

    def query(self, tool: Tool[Any]) -> object:
        return self._locked(lambda checkout, catalog: _QUERIES[type(tool)](Queries(checkout, catalog), tool))

    def query_within(self, tool: Tool[Any], confinement: Confinement) -> object:
        answer = _QUERIES[type(tool)]
        return self._locked(lambda checkout, catalog: answer(Queries(checkout, catalog, confinement), tool))

    def first_existing(self, paths: Sequence[str], commit: str | None) -> str | None:
        def find(checkout: Checkout, catalog: Catalog) -> str | None:
            return next((path for path in paths if Queries(checkout, catalog).exists(path, commit)), None)

        return self._locked(find)

    def forget(self, conversation: str, origin: CommitOrigin, dry_run: bool) -> int:
        if dry_run:
            return self._locked(lambda _, catalog: len(catalog.owned_by(conversation)))
        return self._locked(lambda checkout, catalog: forget(self._layout, checkout, catalog, conversation, origin))

    def earlier_result(self, origin: CommitOrigin) -> Committed | None:
        return self._locked(lambda _, catalog: _earlier_result(catalog, origin))

    def mutate(self, tool: Mutation, origin: CommitOrigin) -> tuple[Committed, MemoryOutcome]:
        return self._locked(lambda checkout, catalog: _mutate(checkout, catalog, tool, origin))

    def reindex(self) -> None:
        self._locked(lambda *_: None, afresh=True)

    def close(self) -> None:
        if self._open:
            checkout, catalog = self._open
            catalog.close()
            checkout.repo.free()
            self._open = None

    def _locked(self, work: Callable[[Checkout, Catalog], Result], *, afresh: bool = False) -> Result:
        with storage_refusals(self._layout.folder):
            self._layout.require(self.repository.id)
            with self._layout.lock():
                if self._open is None:
                    checkout = Checkout(self._layout)
                    self._open = checkout, Catalog(self._layout.catalog, checkout.repo)
                checkout, catalog = self._open
                # Queries need only the commits. A mutation tries again, and reports the failure.
                with suppress(OSError, Refused):
                    checkout.recover()
                if not afresh:
                    try:
                        catalog.follow()
                        return work(checkout, catalog)
                    except (apsw.CorruptError, apsw.NotADBError, apsw.SQLError) as error:
                        log.warning("Rebuilding the index of the Memory in %s: %s", self._layout.folder, error)
                catalog.discard()
                catalog.follow()
                return work(checkout, catalog)


def _earlier_result(catalog: Catalog, origin: CommitOrigin) -> Committed | None:
    commit = catalog.keyed(origin.key) if origin.key else None
    if commit is None:
        return None
    trailers = trailers_of(commit)
    if trailers.origin.call != origin.call:
        raise Refused("key-reused", f"This operation key made commit {commit.id} for a different call. Use a new key.")
    return Committed(trailers.path or "", trailers.version or ABSENT, str(commit.id))


def _mutate(
    checkout: Checkout, catalog: Catalog, tool: Mutation, origin: CommitOrigin
) -> tuple[Committed, MemoryOutcome]:
    checkout.recover()
    with checkout.writing():
        head = catalog.follow()
        if first := _earlier_result(catalog, origin):
            return first, MemoryOutcome.REPLAYED
        plan = Planner(checkout, catalog, head).plan(tool)
        path, version = plan.deltas[-1].path, str(plan.deltas[-1].new or ABSENT)
        # A write of the same text is still a commit: its key must be in history, or a replay could undo a later write.
        deltas = [delta for delta in plan.deltas if delta.old != delta.new]
        commit = checkout.commit(head, deltas, plan.subject, Trailers(origin, tool.tool_name, path, version))
    # The commit stands whatever happens to the index, which the next call brings up to date.
    with suppress(apsw.Error):
        catalog.advance(commit, deltas)
    return Committed(path, version, str(commit.id)), MemoryOutcome.SUCCEEDED
