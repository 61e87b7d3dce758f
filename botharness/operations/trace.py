"""The story of anything with an id: what led to it, what followed from it, and what is still awaited.

The journal is indexed by root. A message from one bot is the root of the next bot's work, so a
story is found by walking up through causes and down through messages.
"""

from collections.abc import Iterable, Iterator

from attrs import frozen

from ..errors import Refused
from ..kernel.columns import columns_of
from ..kernel.events import Kind, SourceEvent
from ..kernel.journal import EVENT, JournalRow
from ..kernel.kernel import Kernel
from ..kernel.module import MAX_STORY_ROWS
from ..kernel.rows import Row
from ..modules.assignments.directory import Directory
from ..modules.assignments.runtime import Assignments
from ..modules.orchestrator.orchestrator import Orchestrator
from ..modules.registry.conversations import Conversations, Place
from ..modules.registry.usage import Tokens, Usage
from ..tools.assignments import AssignmentInfo
from ..values import ids
from ..values.items import ActorKind
from ..values.text import clip
from .listings import SHOWN_CHARS, title_of
from .usage import Subagent, subagents

MAX_ROOTS = 20
"""A Session's story goes back this many root messages."""


@frozen
class Party:
    """Who speaks or is spoken to. `kind` is an `ActorKind`, or `place` for a Channel or a chat."""

    kind: str
    name: str


@frozen(kw_only=True)
class Said:
    """A Source Event. `label` is a report's state, a request's mode, or a notice's or a revision's kind."""

    seq: int
    at: float
    id: str
    kind: str
    label: str | None
    sender: Party
    recipient: Party
    text: str
    session_id: str | None
    cause_id: str | None
    about_id: str | None


@frozen
class Moved:
    """A transition. It is `routine` if it belongs to the ordinary course, and a reader can do without it."""

    seq: int
    at: float
    machine: str
    subject_id: str
    trigger: str
    source: str
    dest: str
    routine: bool


@frozen
class Subject:
    """A machine's row as it is now. `awaits` is None if nothing is due; `reason` is why it failed, if it did."""

    id: str
    machine: str
    state: str
    event_id: str | None
    awaits: str | None
    reason: str | None


@frozen(kw_only=True)
class Story:
    """All that a trace tells.

    `text` is the whole text of what was traced. If `cut`, there is more than is told here.
    """

    id: str
    kind: str
    text: str
    lines: tuple[Said | Moved, ...]
    subjects: tuple[Subject, ...]
    tokens: Tokens
    assignment: AssignmentInfo | None
    subagents: tuple[Subagent, ...]
    cut: bool


def trace(kernel: Kernel, id: str) -> Story:
    kind, text, roots = _start(kernel, id)
    rows, seen, cut = _walk(kernel, roots[:MAX_ROOTS])
    used = [kernel[Usage].of_root(root) for root in seen]
    assignment = kernel[Assignments].assignments.get(ids.number(ids.SESSION, id))
    return Story(
        id=id,
        kind=kind,
        text=text,
        lines=tuple(_said(kernel, row) if row.machine == EVENT else _moved(kernel, row) for row in rows),
        subjects=tuple(_subjects(kernel, rows, id, seen)),
        tokens=Tokens(sum(each.input_tokens for each in used), sum(each.output_tokens for each in used)),
        assignment=kernel[Directory].info(assignment) if assignment else None,
        subagents=subagents(kernel, id),
        cut=cut or len(roots) > MAX_ROOTS,
    )


def recent(kernel: Kernel, limit: int) -> list[Said]:
    """The latest Source Events, the newest first."""
    return [_said(kernel, row) for row in kernel.journal.latest_events(limit)]


def _start(kernel: Kernel, id: str) -> tuple[str, str, list[int]]:
    """What `id` is, its text, and the roots that it belongs to, the latest first."""
    if event := kernel.events.get(ids.number(ids.EVENT, id) or ids.number(ids.CHAIN, id)):
        return event.kind, event.text, [event.root]
    for kind, text, roots in filter(None, (module.story_of(id) for module in kernel.modules)):
        return kind, text, list(dict.fromkeys(roots))
    if row := kernel.row(id):
        if event := kernel.events.get(row.born_with):
            return row.lifecycle.name, event.text, [event.root]
        fields = ", ".join(f"{column.name}={getattr(row, column.name)!r}" for column in columns_of(type(row)))
        return row.lifecycle.name, fields, [row.root or 0]
    raise Refused(
        "not-found",
        f"Nothing here has the id {clip(id, 80)!r}, or it was pruned. "
        "Give the id of a message or an ask (e12), a Session (s7) or a repair, as the listings show them.",
    )


def _walk(kernel: Kernel, starts: Iterable[int]) -> tuple[list[JournalRow], list[int], bool]:
    """The journal's rows for these roots and all that is linked to them, the roots, and whether some are left out."""
    rows: list[JournalRow] = []
    roots = list(starts)
    known = set(roots)
    for count, root in enumerate(roots):
        found = kernel.journal.of_root(root, MAX_STORY_ROWS + 1 - len(rows))
        rows += found
        if len(rows) > MAX_STORY_ROWS:
            return sorted(rows[:MAX_STORY_ROWS]), roots[: count + 1], True
        linked = [row.subject for row in found if row.machine == EVENT and row.trigger == Kind.MESSAGE]
        if first := kernel.events.get(root):
            cause = kernel.events.get(first.cause or 0)
            linked += [first.root, cause.root if cause else root]
        roots += [other for other in dict.fromkeys(linked) if other not in known]
        known.update(linked)
    return sorted(rows), roots, False


def _said(kernel: Kernel, row: JournalRow) -> Said:
    event = kernel.events[row.subject]
    sender = Party(event.actor_kind, event.sender)
    return Said(
        seq=row.seq,
        at=event.at,
        id=f"{ids.EVENT}{event.id}",
        kind=event.kind,
        label=None if event.kind == Kind.MESSAGE else event.label,
        sender=sender,
        recipient=_recipient(kernel, event, sender),
        text=clip(event.text, SHOWN_CHARS),
        session_id=ids.public(ids.SESSION, event.session),
        cause_id=ids.public(ids.EVENT, event.cause),
        about_id=ids.public(ids.EVENT, event.about),
    )


def _moved(kernel: Kernel, row: JournalRow) -> Moved:
    row_type = kernel.tables[row.machine].row_type
    routine = row_type.outline.is_routine(row.trigger, row.source, row.dest)
    return Moved(
        row.seq, row.at, row.machine, f"{row_type.prefix}{row.subject}", row.trigger, row.source, row.dest, routine
    )


def _recipient(kernel: Kernel, event: SourceEvent, sender: Party) -> Party:
    if event.kind == Kind.REQUEST:
        return Party(ActorKind.ASSIGNMENT, f"{ids.SESSION}{event.session}")
    if event.conversation is None:
        return Party(ActorKind.BOT, kernel.bots[event.bot or 0].name)
    place = kernel[Conversations][event.conversation]
    if place.kind not in (Place.DM, Place.PEERS):
        return Party("place", title_of(kernel, place))
    one = Party(ActorKind.BOT, kernel.bots[place.owner].name)
    if sender != one:
        return one
    return (
        Party(ActorKind.HUMAN, place.name)
        if place.kind == Place.DM
        else Party(one.kind, kernel.bots[int(place.name)].name)
    )


def _subjects(kernel: Kernel, lines: list[JournalRow], traced: str, roots: list[int]) -> Iterator[Subject]:
    """Each row that the lines name, and each that is still in its first state and so has no line."""
    rows: list[Row | None] = []
    for line in lines:
        if line.machine == EVENT:
            rows += [
                row for module in reversed(kernel.modules) for row in module.born_with(kernel.events[line.subject])
            ]
        else:
            rows.append(kernel.tables[line.machine].get(line.subject))
    for id, row in {row.public_id: row for row in [*rows, kernel.row(traced)] if row}.items():
        event_id = None if row.born_with == row.id else ids.public(ids.EVENT, row.born_with)
        # An Orchestrator that had a part in this story may now be queued for another.
        awaits = None if isinstance(row, Orchestrator) and row.root not in roots else row.awaits()
        yield Subject(id, row.lifecycle.name, row.state, event_id, awaits, row.failure_reason())
