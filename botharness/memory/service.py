"""The Memory Service: checks a call, passes it through the listeners, authorizes it and runs it off the event loop."""

import asyncio
import inspect
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from hashlib import sha256
from typing import Any, Self, TypeVar, cast

from attrs import evolve

from ..errors import Refused, invalid
from ..tools import TOOLS
from ..tools.assignments import MemoryAccess
from ..tools.base import Tool, checked_choice, parse_tool
from ..tools.memory import (
    ABSENT,
    MEMORY_TOOLS,
    QUERIES,
    Committed,
    FileEntry,
    FileText,
    Hit,
    MemoryCommit,
    MemoryDelete,
    MemoryEdit,
    MemoryHistory,
    MemoryList,
    MemoryRead,
    MemoryRename,
    MemorySearch,
    MemoryWrite,
    Mutation,
)
from ..values.cursors import Page
from ..values.items import Actor, ActorKind
from ..values.text import checked_int, checked_name, clip
from ..values.wire import dumps
from .confinement import COMMON, Confinement, checked_conversation, paths_of
from .names import MAX_PATH_BYTES, PERSONA_PATH, file_path, folder_path
from .protocol import (
    AfterListener,
    BeforeListener,
    Caller,
    CommitOrigin,
    ConfiningProvider,
    MemoryOutcome,
    MemoryProvider,
    Operation,
    OperationEvent,
)

Result = TypeVar("Result")

MAX_PAGE_ITEMS = 100
MAX_NOTES = 16
APPLICATION = Caller(Actor("application", ActorKind.SYSTEM), access=MemoryAccess.READ_WRITE)

log = logging.getLogger(__name__)


def tools_for(access: MemoryAccess | None) -> tuple[type[Tool[Any]], ...]:
    """Return the tools that `access` allows."""
    return MEMORY_TOOLS if access == MemoryAccess.READ_WRITE else QUERIES if access == MemoryAccess.READ else ()


class Memory:
    """One Memory Repository, open for calls. Making one touches no file."""

    def __init__(self, provider: MemoryProvider) -> None:
        self.repository = provider.repository
        self._provider = provider
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="botharness-memory")
        self._before: list[BeforeListener] = []
        self._after: list[AfterListener] = []
        self._running: set[asyncio.Task[Any]] = set()
        self._closing: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def before(self, listener: BeforeListener) -> Callable[[], None]:
        """Add a listener that returns a changed Operation or None, or raises `Refused`. Return its remover."""
        self._before.append(listener)
        return lambda: self._before.remove(listener)

    def after(self, listener: AfterListener) -> Callable[[], None]:
        """Add a listener that hears how each operation ended, before its caller does. Return its remover."""
        self._after.append(listener)
        return lambda: self._after.remove(listener)

    async def call(self, tool: Tool[Result], caller: Caller) -> Result:
        """Run a Memory tool. If the caller is cancelled, the operation still ends and is announced."""
        self._require_open()
        task = asyncio.create_task(self._operate(Operation(self.repository.id, tool, caller)))
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        outcome = await asyncio.shield(task)
        if isinstance(outcome, Refused):
            raise outcome
        return cast(Result, outcome)

    async def read(self, path: str, *, caller: Caller = APPLICATION, **options: Any) -> FileText:
        return await self.call(MemoryRead(path, **options), caller)

    async def files(self, *, caller: Caller = APPLICATION, **options: Any) -> Page[FileEntry]:
        return await self.call(MemoryList(**options), caller)

    async def search(self, query: str, *, caller: Caller = APPLICATION, **options: Any) -> Page[Hit]:
        return await self.call(MemorySearch(query, **options), caller)

    async def history(self, *, caller: Caller = APPLICATION, **options: Any) -> Page[MemoryCommit]:
        return await self.call(MemoryHistory(**options), caller)

    async def write(self, path: str, text: str, *, caller: Caller = APPLICATION, **options: Any) -> Committed:
        return await self.call(MemoryWrite(path, text, **options), caller)

    async def edit(self, path: str, old: str, new: str, *, caller: Caller = APPLICATION, **options: Any) -> Committed:
        return await self.call(MemoryEdit(path, old, new, **options), caller)

    async def rename(self, path: str, to: str, *, caller: Caller = APPLICATION, **options: Any) -> Committed:
        return await self.call(MemoryRename(path, to, **options), caller)

    async def delete(self, path: str, *, caller: Caller = APPLICATION, **options: Any) -> Committed:
        return await self.call(MemoryDelete(path, **options), caller)

    async def persona(self, *, caller: Caller = APPLICATION) -> str | None:
        """Return the whole of one committed version of `persona.md`, or None if there is no such file."""
        try:
            pages = [await self.read(PERSONA_PATH, caller=caller)]
            if pages[0].next_offset is not None:
                # A write between two pages must not splice two personas.
                commit = (await self.history(limit=1, caller=caller)).items[0].commit
                pages = [await self.read(PERSONA_PATH, commit=commit, caller=caller)]
                while (offset := pages[-1].next_offset) is not None:
                    pages.append(await self.read(PERSONA_PATH, commit=commit, offset=offset, caller=caller))
        except Refused as refusal:
            if refusal.code != "file-not-found":
                raise
            return None
        return "".join(page.text for page in pages)

    async def ensure_persona(self, text: str, *, caller: Caller = APPLICATION) -> Committed | None:
        """Create `persona.md`. If there is one, leave it and return None."""
        self._require_open()
        # Look first, past the listeners: a write that is not needed could be refused for a rebase, or by one of them.
        with suppress(Refused):
            await self._off_loop(self._provider.query, MemoryRead(PERSONA_PATH))
            return None
        try:
            return await self.write(PERSONA_PATH, text, expected_version=ABSENT, caller=caller)
        except Refused as refusal:
            if refusal.code == "uncommitted-edit":
                message = f"{self.repository.folder / PERSONA_PATH} has a change that is not committed. Commit it."
                raise Refused(refusal.code, message, refusal.retryable, refusal.details) from None
            if refusal.code != "version-conflict":
                raise
            return None

    async def forget(self, conversation: str, *, dry_run: bool = False) -> int:
        """Remove a conversation's folder in one commit, and return the number of its files. A dry run only counts.

        Their text leaves the working folder and the index, and stays in Git's history. It is safe to call again, which
        also finishes a call that was cut off. No listener is told.
        """
        self._require_open()
        origin = CommitOrigin(actor=APPLICATION.actor)
        return await self._off_loop(self._confining.forget, checked_conversation(conversation), origin, dry_run)

    async def recover(self) -> None:
        """Finish or forget a write that a crash cut off. Any call does that too; this one tells no listener."""
        await self._off_loop(self._provider.query, MemoryList(limit=1))

    async def reindex(self) -> None:
        """Build the derived index again from Git."""
        self._require_open()
        await self._off_loop(self._provider.reindex)

    async def close(self) -> None:
        """Wait for the calls under way, and release the repository. Nothing is deleted."""
        self._closing = self._closing or asyncio.create_task(self._close())
        await asyncio.shield(self._closing)

    async def _close(self) -> None:
        await asyncio.gather(*self._running, return_exceptions=True)
        await self._off_loop(self._provider.close)
        self._thread.shutdown(wait=False)

    def _require_open(self) -> None:
        if self._closing:
            raise Refused("memory-closed", "This Memory is closed. Open or attach it again.")

    @cached_property
    def _confining(self) -> ConfiningProvider:
        if not isinstance(self._provider, ConfiningProvider):
            raise Refused(
                "cannot-confine",
                f"{type(self._provider).__name__} cannot keep conversations apart. Make it a ConfiningProvider.",
            )
        return self._provider

    async def _off_loop(self, work: Callable[..., Result], *arguments: object) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work, *arguments)

    async def _operate(self, operation: Operation) -> object:
        """Run an operation. A refusal is returned like a result, as the caller may not be there to catch it."""
        result: object
        try:
            operation = _checked(operation)
            origin = _origin(operation)
            # Asked first, so that a listener cannot now reject what has already happened.
            if origin.key and (result := await self._off_loop(self._provider.earlier_result, origin)):
                outcome = MemoryOutcome.REPLAYED
            else:
                operation = await self._resolved(operation)
                for listener in tuple(self._before):
                    changed = await _passed_through(listener, operation)
                    operation = changed if changed.tool == operation.tool else await self._resolved(changed)
                result, outcome = await self._run(operation, evolve(origin, notes=operation.notes))
        except Refused as refusal:
            result, outcome = _fit_for(operation.caller, refusal), MemoryOutcome.FAILED
        await self._announce(_event(operation, outcome, result))
        return result

    async def _resolved(self, operation: Operation) -> Operation:
        """Give a confined caller's paths their real names: its own copy, else the common file, else its own folder."""
        tool, conversation = operation.tool, operation.caller.conversation
        if conversation is None:
            return operation
        arguments = tool.arguments()
        for name, path in paths_of(tool).items():
            candidates, found = Confinement(conversation).candidates(path), None
            if len(candidates) > 1:
                found = await self._off_loop(self._confining.first_existing, candidates, arguments.get("commit"))
            # Checked again, as the folder's name can take a path over the limits.
            arguments[name] = file_path(name, found or candidates[0])
        return operation.rewrite(type(tool)(**arguments))

    async def _run(self, operation: Operation, origin: CommitOrigin) -> tuple[object, MemoryOutcome]:
        tool, access = operation.tool, operation.caller.access
        if type(tool) not in tools_for(access):
            raise Refused(
                "memory-access-denied",
                f"{tool.tool_name} is not allowed with {access or 'no'} access to Memory. Ask the Orchestrator.",
            )
        if operation.caller.conversation is not None:
            provider, confinement = self._confining, Confinement(operation.caller.conversation)
            confinement.authorize(tool)
            if not isinstance(tool, Mutation):
                return await self._off_loop(provider.query_within, tool, confinement), MemoryOutcome.SUCCEEDED
        if isinstance(tool, Mutation):
            return await self._off_loop(self._provider.mutate, tool, origin)
        return await self._off_loop(self._provider.query, tool), MemoryOutcome.SUCCEEDED

    async def _announce(self, event: OperationEvent) -> None:
        for listener in tuple(self._after):
            try:
                await _call_listener(listener, event)
            except (Exception, asyncio.CancelledError) as error:
                _reraise_own_cancellation(error)
                log.exception("A Memory after-listener failed on %s; the operation stands.", event.operation)


async def _call_listener(listener: Callable[[Any], object], value: object) -> object:
    answer = listener(value)
    return await answer if inspect.isawaitable(answer) else answer


def _reraise_own_cancellation(error: BaseException) -> None:
    """Raise `error` if this task is being cancelled. A listener that awaits a cancelled future has merely failed."""
    if (task := asyncio.current_task()) and task.cancelling():
        raise error


async def _passed_through(listener: BeforeListener, operation: Operation) -> Operation:
    try:
        changed = cast(Operation | None, await _call_listener(listener, operation))
        # Only the tool and the notes are taken, so no listener can change who calls or with what access.
        return operation if changed is None else _checked(evolve(operation, tool=changed.tool, notes=changed.notes))
    except Refused:
        raise
    except (Exception, asyncio.CancelledError) as error:
        _reraise_own_cancellation(error)
        log.exception("A Memory before-listener failed on %s.", operation.tool.tool_name)
        raise Refused(
            "listener-failed", f"A Memory listener raised {type(error).__name__}, so nothing was done. See the log."
        ) from error


def _checked(operation: Operation) -> Operation:
    tool, caller = operation.tool, operation.caller
    if type(tool) not in MEMORY_TOOLS:
        raise Refused("unknown-tool", f"{type(tool).__name__} is not a Memory tool. Use one of the memory_ tools.")
    arguments = parse_tool(tool.tool_name, tool.arguments(), TOOLS).arguments()
    for name, check in _ARGUMENT_CHECKS.items():
        if arguments.get(name) is not None:
            arguments[name] = check(name, arguments[name])
    if len(operation.notes) > MAX_NOTES:
        raise invalid("notes", f"must be at most {MAX_NOTES}")
    notes = {checked_name("note name", name): checked_name("note", text) for name, text in operation.notes.items()}
    actor = Actor(checked_name("actor", caller.actor.id), checked_choice("actor", caller.actor.kind, ActorKind))
    if caller.conversation is not None and caller.conversation != COMMON:
        checked_conversation(caller.conversation)
    cause = None if caller.cause is None else checked_name("cause", caller.cause)
    return evolve(operation, tool=type(tool)(**arguments), notes=notes, caller=evolve(caller, actor=actor, cause=cause))


_ARGUMENT_CHECKS: dict[str, Callable[[str, Any], object]] = {
    "path": file_path,
    "to": file_path,
    "folder": folder_path,
    "query": checked_name,
    "limit": lambda name, value: checked_int(name, value, 1, MAX_PAGE_ITEMS),
}


def _origin(operation: Operation) -> CommitOrigin:
    tool, caller = operation.tool, operation.caller
    origin = CommitOrigin(actor=caller.actor, cause=caller.cause)
    if caller.key is None or not isinstance(tool, Mutation) or caller.access != MemoryAccess.READ_WRITE:
        return origin
    # A bot is the same actor in all its conversations, and one must not be given another's result.
    scope = () if caller.conversation is None else (caller.conversation,)
    key = _digest(caller.actor.kind, caller.actor.id, checked_name("key", caller.key), *scope)
    given = {name: value for name, value in tool.arguments().items() if value is not None}
    return evolve(origin, key=key, call=_digest(tool.tool_name, given))


def _digest(*parts: object) -> str:
    return sha256(dumps(parts).encode()).hexdigest()[:32]


def _fit_for(caller: Caller, refusal: Refused) -> Refused:
    """Keep a disk's or Git's own words from a confined caller, since they may name any conversation's file."""
    if caller.conversation is None or refusal.code != "memory-unavailable":
        return refusal
    log.error("%s", refusal)
    return Refused(refusal.code, "The Memory cannot be used now. Try again later; the log says why.", refusal.retryable)


def _event(operation: Operation, outcome: MemoryOutcome, result: object) -> OperationEvent:
    return OperationEvent(
        repository_id=operation.repository_id,
        operation=getattr(operation.tool, "tool_name", "unknown"),
        actor=operation.caller.actor,
        cause=operation.caller.cause,
        paths=tuple(clip(path, MAX_PATH_BYTES) for path in paths_of(operation.tool).values()),
        notes=operation.notes,
        outcome=outcome,
        commit=result.commit if isinstance(result, Committed) else None,
        code=result.code if isinstance(result, Refused) else None,
    )
