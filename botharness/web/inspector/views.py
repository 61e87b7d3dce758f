"""What the page can ask for. Queries run on a thread and a connection of their own, and never hold up the Host."""

import asyncio
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files
from pathlib import Path
from typing import Any, Self

from ...diagrams import picture_of
from ...diagrams.page import summary_of
from ...errors import Refused
from ...kernel.kernel import Kernel
from ...machines import MACHINES
from ...modules.registry.conversations import Conversations, Place
from ...operations import listings
from ...operations.access import is_leased, whoami
from ...operations.census import Census
from ...operations.status import status
from ...operations.trace import recent, trace
from ...operations.usage import subagents, token_use
from ...operations.values import as_json
from ...profile import Reader
from ...store.database import refusing
from ...values import ids
from ...values.cursors import Page
from ...values.wire import dumps

Query = Mapping[str, str]
_TREE_ASSIGNMENTS = 8
_TREE_BOTS = 50
_REPAIRS = 200
_RECENT = 12


class Views:
    """The inspector's queries, by name. They run on a thread of their own."""

    def __init__(self, folder: Path, *, writable: bool) -> None:
        self._folder = folder
        self._writable = writable
        self._census = Census()
        self._thread = ThreadPoolExecutor(1, "botharness-inspector")
        self._views: dict[str, Callable[[Kernel, Query], object]] = {
            "about": self._about,
            "pulse": self._pulse,
            "status": lambda kernel, query: status(kernel, folder),
            "census": lambda kernel, query: self._census.take(kernel),
            "tree": _tree,
            "recent": lambda kernel, query: recent(kernel, _RECENT),
            "assignments": _assignments,
            "asks": lambda kernel, query: listings.asks(kernel, limit=20, cursor=query.get("cursor")),
            "repairs": lambda kernel, query: kernel.repairs()[:_REPAIRS],
            "grants": lambda kernel, query: listings.grants(kernel),
            "conversations": lambda kernel, query: listings.conversations(kernel, cursor=query.get("list")),
            "messages": _messages,
            "tokens": lambda kernel, query: token_use(kernel),
            "trace": lambda kernel, query: trace(kernel, query.get("id", "")),
        }

    async def __aenter__(self) -> Self:
        self._reader = await asyncio.wrap_future(self._thread.submit(Reader, self._folder))
        return self

    async def __aexit__(self, *_: object) -> None:
        closed = self._thread.submit(self._reader.close)
        self._thread.shutdown(wait=False)
        await asyncio.wrap_future(closed)

    async def show(self, name: str, query: Query) -> str:
        """A view as JSON."""
        if name not in self._views:
            raise Refused("not-found", f"There is no such view. Choose from: {', '.join(self._views)}.")
        return await asyncio.wrap_future(self._thread.submit(self._show, name, query))

    def _show(self, name: str, query: Query) -> str:
        with refusing(self._folder), self._reader.snapshot() as kernel:
            return dumps(as_json(self._views[name](kernel, query)))

    def _about(self, kernel: Kernel, query: Query) -> object:
        machines = [_machine(name) for name in MACHINES if name in kernel.tables]
        return {"writable": self._writable, "user": whoami(), "machines": machines}

    def _pulse(self, kernel: Kernel, query: Query) -> object:
        """It differs whenever there is something new to show."""
        return f"{kernel.store.data_version()} {is_leased(self._folder)}"


def drawing(machine: str) -> str:
    """A machine's SVG. `drawings` is the repository's diagrams/, shipped so that the inspector needs no Graphviz."""
    return (files(__package__) / "drawings" / f"{machine}.svg").read_text("utf-8")


def _machine(name: str) -> dict[str, Any]:
    picture = picture_of(name)
    return {
        "name": name,
        "summary": summary_of(MACHINES[name]).partition("\n")[0],
        "final": MACHINES[name].final,
        "svg": drawing(name),
        "states": {node.state: node.id for node in picture.nodes},
        "moves": {f"{m.source} {m.trigger} {m.dest}": arrow.id for arrow in picture.arrows for m in arrow.moves},
    }


def _tree(kernel: Kernel, query: Query) -> object:
    """Each bot's latest unfinished Assignments, with their subagents."""
    return {
        name: [
            {"assignment": row, "subagents": subagents(kernel, row.session_id)}
            for row in listings.assignments(kernel, bot=name, limit=_TREE_ASSIGNMENTS).items
        ]
        for name in kernel.bots.names()[:_TREE_BOTS]
    }


def _assignments(kernel: Kernel, query: Query) -> object:
    return listings.assignments(
        kernel,
        bot=query.get("bot"),
        history="history" in query,
        liveness=query.get("liveness"),
        cursor=query.get("cursor"),
    )


def _messages(kernel: Kernel, query: Query) -> object:
    """A conversation by its `id`, or the DM of a `bot` and a `human`, which may be yet to begin."""
    id = ids.number(ids.CONVERSATION, query.get("id"))
    if "id" not in query:
        bot = kernel.bots.named(query["bot"]).id if "bot" in query else 0
        if not (place := kernel[Conversations].find(Place.DM, bot, query.get("human", ""))):
            return {"about": None, "page": Page((), None)}
        id = place.id
    about = listings.conversation(kernel, id)
    return {"about": about, "page": listings.messages(kernel, id, cursor=query.get("cursor"))}
