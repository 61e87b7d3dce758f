"""How a change reaches a profile: under its lease if no Host runs, and otherwise through the Host's control API.

A Host that serves that API leaves its address and token in the profile, where only the owner can
read them. It holds a lease on that note, so one left by a killed process is never believed.
"""

import asyncio
import json
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, closing, contextmanager
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any

from attrs import asdict, field, frozen

from ..errors import Refused
from ..host import Host
from ..modules.forgetting import Forgotten
from ..store.database import create_private, refusing
from ..store.lease import Lease
from ..values.wire import converter, dumps
from .access import Folder, existing, is_leased, reading
from .changes import Forget, HumanChange
from .files import MANIFEST
from .forget import StoredLogs
from .prune import Progress, Pruned, Retention, prune

LOOPBACK = "127.0.0.1"
_CONTROL, _NOTE = "control", "address.json"
_PATIENCE_SECONDS = 600.0


@frozen
class Address:
    """Where a running Host takes commands, and the token that it asks for."""

    port: int
    token: str = field(repr=False)

    @property
    def url(self) -> str:
        """The inspector's page. A browser sends the fragment to no server."""
        return f"http://{LOOPBACK}:{self.port}/#token={self.token}"


@frozen
class Done:
    """A change that was made.

    `id` is that of what the change made. If not `live`, no Host runs, and what follows waits for one.
    """

    id: str | None
    live: bool


@contextmanager
def announced(folder: Path, address: Address) -> Iterator[None]:
    note = folder / _CONTROL / _NOTE
    with closing(Lease(note.parent)):
        with refusing(note):
            draft = note.with_suffix(".new")
            create_private(draft)
            draft.write_text(dumps(asdict(address)), "utf-8")
            draft.replace(note)
        try:
            yield
        finally:
            note.unlink(missing_ok=True)


def served_at(folder: Path) -> Address | None:
    try:
        if is_leased(folder / _CONTROL):
            return converter.structure(json.loads((folder / _CONTROL / _NOTE).read_bytes()), Address)
    except FileNotFoundError:
        pass
    return None


async def submit(folder: Folder, change: HumanChange) -> Done:
    async def here(host: Host) -> Done:
        return Done(await change.apply(host), live=False)

    def there(address: Address) -> Done:
        [answer] = _post(address, f"changes/{type(change).__name__}", asdict(change))
        return Done(answer["id"], live=True)

    done: Done = await _either(existing(folder), here, there)
    return done


async def submit_prune(folder: Folder, retention: Retention, actor: str, progress: Progress) -> Pruned:
    def there(address: Address) -> Pruned:
        for line in _post(address, "prune", {"actor": actor, **asdict(retention)}):
            if "pruned" in line:
                return converter.structure(line["pruned"], Pruned)
            progress(line["done"], line["total"])
        raise _lost("it closed")

    pruned: Pruned = await _either(
        existing(folder), lambda host: prune(host, retention, actor=actor, progress=progress), there
    )
    return pruned


async def submit_forget(folder: Folder, sender: str, actor: str) -> Forgotten:
    done = await submit(folder, Forget(actor, sender))
    return converter.structure(json.loads(done.id or "{}"), Forgotten)


async def _either(folder: Path, here: Callable[[Host], Awaitable[Any]], there: Callable[[Address], Any]) -> Any:
    if address := served_at(folder):
        return await asyncio.to_thread(there, address)
    if (folder / MANIFEST).exists():
        message = (
            f"{folder} is a backup, which any change would spoil. Make a profile of it with `botharness restore`, "
            f"or delete its {MANIFEST} to give it up as a backup."
        )
        raise Refused("is-a-backup", message)
    with reading(folder):  # It refuses an empty file, of which the writer would make a new profile.
        pass
    async with AsyncExitStack() as stack:
        try:
            host = await stack.enter_async_context(Host.unattended(folder, StoredLogs(folder)))
        except Refused as refusal:
            if refusal.code != "profile-locked":
                raise
            message = (
                f"A Host has {folder} open, and takes no commands from outside. Make the change in that program, "
                "close it and try again, or run it with `botharness serve`."
            )
            raise Refused(refusal.code, message, True) from None
        return await here(host)


def _post(address: Address, path: str, arguments: dict[str, Any]) -> Iterator[Any]:
    """Each line of the answer, as it comes. `http.client` heeds no proxy setting, so the token stays here."""
    headers = {"Authorization": f"Bearer {address.token}", "Content-Type": "application/json"}
    try:
        with closing(HTTPConnection(LOOPBACK, address.port, timeout=_PATIENCE_SECONDS)) as connection:
            connection.request("POST", f"/api/{path}", dumps(arguments), headers)
            for line in map(json.loads, connection.getresponse()):
                if line.get("ok") is False:
                    raise Refused(line["code"], line["message"], line["retryable"], line["details"])
                yield line
    except (OSError, HTTPException, ValueError) as error:
        raise _lost(str(error)) from error


def _lost(why: str) -> Refused:
    return Refused("host-unreachable", f"The Host did not answer ({why}). See whether the change was made.", True)
