"""The story of anything with an id: what led to it, what followed from it, and what is still awaited.

The journal is indexed by root. A message from one bot is the root of the next bot's work, so a
story is found by walking up through causes and down through messages.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from attrs import frozen

from ..errors import Refused
from ..kernel.events import Kind, SourceEvent
from ..kernel.journal import SUBJECT_KINDS
from ..kernel.kernel import Kernel
from ..machines import admission, delivery, liveness, outbox
from ..machines.ask import ANSWERING, OPEN
from ..modules.messaging.conversations import Place
from ..modules.registry.usage import Tokens
from ..tools.assignments import AssignmentInfo
from ..values import ids
from ..values.items import ActorKind
from ..values.text import clip
from .census import TABLES
from .listings import SHOWN_CHARS, sender_of, title_of
from .status import WAITS
from .usage import Subagent, subagents

MAX_LINES = 2000
MAX_ROOTS = 20
"""A Session's story goes back this many root messages."""

_AWAITS: dict[tuple[str, str], str] = {
    ("ask", OPEN): "waiting for an answer",
    ("ask", ANSWERING): "its answer is on its way to the engine",
    ("liveness", liveness.STARTING): "waiting for the engine to accept a request",
    ("liveness", liveness.RUNNING): "working",
    ("liveness", liveness.ERROR): "its last run failed; a request resumes it",
    ("liveness", liveness.STOPPING): "waiting for the engine to come to rest",
    ("delivery", delivery.PENDING): "waiting to be sent to the engine",
    ("delivery", delivery.SENDING): "waiting for the engine to accept it",
    ("delivery", delivery.ACCEPTED): "accepted, and waiting for a turn or a step",
    ("delivery", delivery.UNCERTAIN): "may or may not have arrived, and waiting for a Human",
    ("outbox", outbox.PENDING): "waiting to be sent through its provider",
    ("outbox", outbox.IN_FLIGHT): "being sent through its provider",
    ("outbox", outbox.UNKNOWN_OUTCOME): "may or may not have been posted, and waiting for a Human",
}
_ROUTINE = (
    "wake",
    "start_turn",
    "start_step",
    "end_step",
    "finish",
    "claim",
    "observe",
    "retract",
    "send",
    "accept",
    "enter",
)
_EVENT_COLUMNS = {"admission": "event", "delivery": "request", "outbox": "event"}
_MACHINE_OF = {SUBJECT_KINDS[name]: name for name in _EVENT_COLUMNS}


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
    """`text` is the whole text of what was traced. If `cut`, there is more than is told here."""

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
    used = [kernel.usage.of_root(root) for root in seen]
    assignment = kernel.assignments.rows.get(ids.number(ids.SESSION, id))
    return Story(
        id=id,
        kind=kind,
        text=text,
        lines=tuple(_said(kernel, row) if row[2] == "event" else _moved(*row[:7]) for row in rows),
        subjects=tuple(_subjects(kernel, rows)),
        tokens=Tokens(sum(each.input_tokens for each in used), sum(each.output_tokens for each in used)),
        assignment=kernel.directory.info(assignment) if assignment else None,
        subagents=subagents(kernel, id),
        cut=cut or len(roots) > MAX_ROOTS,
    )


def recent(kernel: Kernel, limit: int) -> list[Said]:
    """The latest Source Events, the newest first."""
    rows = kernel.store.all("SELECT * FROM journal WHERE machine = 'event' ORDER BY seq DESC LIMIT ?", (limit,))
    return [_said(kernel, row) for row in rows]


def event_of(kernel: Kernel, machine: str, subject: int) -> SourceEvent | None:
    """The Source Event with which a row was born, if it is of a kind that has one."""
    if column := _EVENT_COLUMNS.get(machine):
        subject = kernel.store.value(f"SELECT {column} FROM {TABLES[machine]} WHERE id = ?", (subject,)) or 0
    return kernel.events.get(subject)


def _start(kernel: Kernel, id: str) -> tuple[str, str, list[int]]:
    """What `id` is, its text, and the roots that it belongs to, the latest first."""
    store, letter = kernel.store, id[:1]
    number = ids.number(letter, id)
    if letter in (ids.EVENT, ids.CHAIN) and (event := kernel.events.get(number)):
        return event.kind, event.text, [event.root]
    if letter in _MACHINE_OF and store.value(f"SELECT 1 FROM {TABLES[_MACHINE_OF[letter]]} WHERE id = ?", (number,)):
        event = event_of(kernel, _MACHINE_OF[letter], number)
        assert event
        return _MACHINE_OF[letter], event.text, [event.root]
    if letter == ids.SESSION and store.value("SELECT 1 FROM sessions WHERE id = ?", (number,)):
        session = kernel.sessions[number]
        if not session.purpose:
            return _latest_work(kernel, session.bot)
        return session.role, kernel.events[session.purpose].text, _roots(kernel, "intents WHERE session = ?", number)
    if letter == SUBJECT_KINDS["orchestrator"] and kernel.orchestrators.rows.get(number):
        return _latest_work(kernel, number)
    raise Refused(
        "not-found",
        f"Nothing here has the id {clip(id, 80)!r}, or it was pruned. "
        "Give the id of a message or an ask (e12), a Session (s7) or a repair, as the listings show them.",
    )


def _latest_work(kernel: Kernel, bot: int) -> tuple[str, str, list[int]]:
    text = f"The latest work of {kernel.bots[bot].name}"
    return "orchestrator", text, _roots(kernel, "admissions WHERE +bot = ?", bot)


def _roots(kernel: Kernel, rows: str, key: int) -> list[int]:
    found = kernel.store.all(f"SELECT root FROM {rows} ORDER BY id DESC LIMIT {MAX_LINES}", (key,))
    return list(dict.fromkeys(root for (root,) in found))


def _walk(kernel: Kernel, starts: Iterable[int]) -> tuple[list[Any], list[int], bool]:
    """The journal's rows for these roots and all that is linked to them, the roots, and whether some are left out."""
    rows: list[Any] = []
    roots = list(starts)
    known = set(roots)
    sql = "SELECT * FROM journal WHERE root = ? ORDER BY seq DESC LIMIT ?"
    for count, root in enumerate(roots):
        found = kernel.store.all(sql, (root, MAX_LINES + 1 - len(rows)))
        rows += found
        if len(rows) > MAX_LINES:
            return sorted(rows[:MAX_LINES]), roots[: count + 1], True
        linked = [row[3] for row in found if row[2] == "event" and row[4] == Kind.MESSAGE]
        if first := kernel.events.get(root):
            cause = kernel.events.get(first.cause or 0)
            linked += [first.root, cause.root if cause else root]
        roots += [other for other in dict.fromkeys(linked) if other not in known]
        known.update(linked)
    return sorted(rows), roots, False


def _said(kernel: Kernel, row: tuple[Any, ...]) -> Said:
    event = kernel.events[row[3]]
    sender = Party(event.actor_kind, sender_of(event))
    return Said(
        seq=row[0],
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


def _moved(seq: int, at: float, machine: str, subject: int, trigger: str, source: str, dest: str) -> Moved:
    if machine in ("liveness", "ask", "outbox"):
        routine = source == dest
    else:
        routine = trigger in _ROUTINE and dest not in (admission.DEFERRED, admission.HALTED)
    return Moved(seq, at, machine, f"{SUBJECT_KINDS[machine]}{subject}", trigger, source, dest, routine)


def _recipient(kernel: Kernel, event: SourceEvent, sender: Party) -> Party:
    if event.kind == Kind.REQUEST:
        return Party(ActorKind.ASSIGNMENT, f"{ids.SESSION}{event.session}")
    if event.conversation is None:
        return Party(ActorKind.BOT, kernel.bots[event.bot or 0].name)
    place = kernel.messaging.conversations[event.conversation]
    if place.kind not in (Place.DM, Place.PEERS):
        return Party("place", title_of(kernel, place))
    one = Party(ActorKind.BOT, kernel.bots[place.scope].name)
    if sender != one:
        return one
    return (
        Party(ActorKind.HUMAN, place.name)
        if place.kind == Place.DM
        else Party(one.kind, kernel.bots[int(place.name)].name)
    )


def _subjects(kernel: Kernel, rows: list[Any]) -> Iterator[Subject]:
    """Each row that the lines name, and each that is still in its first state and so has no line."""
    found: dict[tuple[str, int], None] = {}
    for _, _, machine, subject, trigger, *_ in rows:
        if machine != "event":
            found[machine, subject] = None
        else:
            found.update(dict.fromkeys(_born_with(kernel, kernel.events[subject], trigger)))
    tables: dict[str, Any] = {
        "liveness": kernel.assignments.rows,
        "ask": kernel.assignments.asks,
        "delivery": kernel.assignments.intents,
        "orchestrator": kernel.orchestrators.rows,
        "admission": kernel.inbox.admissions,
        "outbox": kernel.outbox.rows,
    }
    for machine, id in found:
        if row := tables[machine].get(id):
            event = getattr(row, _EVENT_COLUMNS[machine]) if machine in _EVENT_COLUMNS else None
            awaits = WAITS.get(row.lane) if machine == "admission" else _AWAITS.get((machine, row.state))
            public = f"{SUBJECT_KINDS[machine]}{id}"
            yield Subject(
                public, machine, row.state, ids.public(ids.EVENT, event), awaits, _reason(kernel, machine, row)
            )


def _reason(kernel: Kernel, machine: str, row: Any) -> str | None:
    if machine == "ask" and row.state == OPEN and row.failure:
        machine, row = "delivery", kernel.assignments.intents[row.failure]
    if machine == "delivery":
        return kernel.events[row.notice].text if row.notice else None
    return getattr(row, "reason", None)


def _born_with(kernel: Kernel, event: SourceEvent, kind: str) -> Iterator[tuple[str, int]]:
    def found(machine: str, where: str, *args: object) -> list[tuple[str, int]]:
        return [(machine, id) for (id,) in kernel.store.all(f"SELECT id FROM {TABLES[machine]} WHERE {where}", args)]

    if kind == Kind.ASK:
        yield "ask", event.id
    if kind == Kind.REQUEST:
        yield from found("delivery", "session = ? AND unfinished AND request = ?", event.session, event.id)
    if kind == Kind.MESSAGE:
        yield from found("outbox", "conversation = ? AND queued AND event = ?", event.conversation, event.id)
    yield from found("admission", "event = ?", event.id)
