"""The Bot Inbox: admits events, keeps their deadlines, and says what a turn should be given."""

from collections.abc import Iterable
from functools import cache

from attrs import evolve

from .. import ids
from ..cursors import page_size, paged, position
from ..effects import Alarm
from ..errors import Refused
from ..events import Events, SourceEvent, as_item
from ..items import ActorKind, Item, Message
from ..machines.admission import Attention
from ..registry.bots import Bots
from ..store.rows import Table
from ..store.store import Store
from ..text import clip
from ..tools.assignments import Page
from ..tools.inbox import InboxEntry
from .admission import NOW, Admission, Lane, Newer
from .ledger import Ledger
from .policy import DIGEST_EVENTS, DIGEST_SECONDS, Source, Wake, WakePolicy

MAX_TURN_ITEMS = 20
MAX_TURN_CHARS = 64_000
HOLD_SECONDS = 1.0

Input = list[tuple[Admission, Item]]


class Inbox:
    def __init__(self, store: Store, events: Events, bots: Bots) -> None:
        self.admissions = Table(store, "admissions", Admission, self)
        self.ledger = Ledger(store)
        self.policy = WakePolicy(store)
        self.stirred: dict[int, None] = {}
        """The bots that may have come due since the last commit."""
        self._store = store
        self._events = events
        self._bots = bots

    def admit(
        self,
        bot: int,
        event: SourceEvent,
        source: Source,
        *,
        wake: str | None = None,
        hold: bool = False,
        foldable: bool = False,
        closes: int | None = None,
    ) -> None:
        """Give `event` a claim on `bot`'s attention, in one Attention Unit with its Assignment's unobserved events.

        With `hold`, it waits for that Assignment's run to end. `closes` is an ask that it puts an end to.
        """
        if self._bots[bot].removed:
            return
        wake, now = wake or self.policy.wake(bot, source, event.conversation), self._store.now()
        held = hold and wake == Wake.IMMEDIATE
        due_at = None if wake == Wake.NONE else now + DIGEST_SECONDS if wake == Wake.DIGEST else NOW
        admission = self.admissions.new(
            self._store.next_id(),
            bot=bot,
            root=event.root if event.session else event.id,
            event=event.id,
            session=event.session,
            policy_revision=self._store.setting("policy_revision"),
            due_at=now + HOLD_SECONDS if held else due_at,
            held=held,
            steers=source in (Source.DM, Source.MENTION) and event.actor_kind == ActorKind.HUMAN,
            foldable=foldable,
        )
        if event.session:
            for older in self._unit(event.session) + (self._of_event(closes, bot) if closes else []):
                older.fire("coalesce", Newer(admission, closes))
                if older.held and admission.due_at == NOW:
                    older.wake_at(NOW)  # So that it is not seen after what followed it.
        admission.save()
        if admission.due_at is not None:
            full = admission.lane == Lane.DIGEST and self._digest_size(bot) >= DIGEST_EVENTS
            admission.wake_at(NOW if full else admission.due_at)

    def release(self, session: int) -> None:
        """The Assignment's run has ended, so what was held for that is due."""
        for admission in self._unit(session):
            if admission.held:
                admission.wake_at(NOW)

    def retract(self, bot: int, ask: int, *, by_orchestrator: bool) -> None:
        for admission in self._of_event(ask, bot):
            admission.fire("retract", by_orchestrator)

    def tick(self) -> None:
        """Make due what has waited long enough, and ask for the next tick."""
        for admission in self.admissions.find("SELECT id FROM admissions WHERE alarm <= ?", (self._store.now(),)):
            admission.wake_at(NOW)
        if at := self._store.value("SELECT min(alarm) FROM admissions WHERE alarm IS NOT NULL"):
            self._store.effects.append(Alarm(at))

    def stir_all(self) -> None:
        waiting = self._store.all("SELECT DISTINCT bot FROM admissions WHERE lane IS NOT NULL")
        self.stirred.update(dict.fromkeys(bot for (bot,) in waiting))

    def awaits_capacity(self) -> bool:
        return bool(self._store.all("SELECT 1 FROM admissions WHERE lane = 'capacity' LIMIT 1"))

    def recall(self, free_slots: int) -> None:
        """Bring back what waits for capacity: oldest first, one for each slot that is not already promised."""
        spare = free_slots - self._store.value("SELECT count() FROM admissions WHERE promised")
        sql = "SELECT id FROM admissions WHERE lane = 'capacity' ORDER BY id LIMIT ?"
        for admission in self.admissions.find(sql, (max(spare, 0),)):
            admission.fire("recall")

    def is_due(self, bot: int) -> bool:
        return bool(self._store.all(_oldest(Lane.RECOVERY, Lane.TURN, Lane.STEP), (bot, 0, 1)))

    def recovery_input(self, bot: int) -> Input:
        """What is coming back from a failed turn: one item if it must go alone, else all that need not."""
        due = self._lanes(bot, Lane.RECOVERY)
        if due and due[0].goes_alone:
            return self._fitting(due[:1])
        return self._fitting([admission for admission in due if not admission.goes_alone])

    def turn_input(self, bot: int) -> Input:
        """What is due, and in the room left, what rides along with any wake. In order of arrival."""
        candidates = self._lanes(bot, Lane.TURN, Lane.STEP) + self._lanes(bot, Lane.DIGEST, Lane.DEFERRED)
        return sorted(self._fitting(candidates), key=lambda pair: pair[0].id)

    def step_input(self, bot: int, items: int, chars: int) -> Input:
        """The Humans' messages that fit a turn which already holds this many items and characters."""
        return self._fitting(self._lanes(bot, Lane.STEP), items, chars)

    def given(self, bot: int, item_id: str) -> Admission:
        """The admission of an event that this bot was given. Any other id is unknown to it."""
        for admission in self._of_event(ids.number(ids.EVENT, item_id), bot):
            return admission
        raise Refused(
            "not-found", f"{clip(item_id, 80)!r} is not an item of your Inbox. Use the id of one you were given."
        )

    def entries(self, bot: int, limit: int, cursor: str | None) -> Page[InboxEntry]:
        listing, limit = ("inbox", bot), page_size(limit)
        rows = self.admissions.find(_oldest(*Lane), (bot, position(cursor, listing, (0, 0))[1], limit + 1))
        return paged(rows, limit, listing, lambda row: (0, row.id), self._entry)

    def unfinished(self, bot: int) -> list[Admission]:
        return self.admissions.find(_oldest(*Lane), (bot, 0, -1))

    def needing_repair(self) -> list[Admission]:
        return self.admissions.find("SELECT id FROM admissions WHERE lane = 'repair' ORDER BY id")

    def unanswered(self, event: int) -> Refused | None:
        """Why no reply to `event` is coming, if every bot that it reached has given up on it."""
        reasons = [
            row.unanswered() for row in self.admissions.find("SELECT id FROM admissions WHERE event = ?", (event,))
        ]
        return reasons[0] if reasons and all(reasons) else None

    def has_timed_work(self) -> bool:
        """Whether a retry or a held report is coming due. Digests do not count."""
        return bool(self._store.all("SELECT 1 FROM admissions WHERE alarm IS NOT NULL AND lane <> 'digest' LIMIT 1"))

    def _lanes(self, bot: int, *lanes: Lane) -> list[Admission]:
        return self.admissions.find(_oldest(*lanes), (bot, 0, MAX_TURN_ITEMS))

    def _unit(self, session: int) -> list[Admission]:
        return self.admissions.find("SELECT id FROM admissions WHERE unit = ?", (session,))

    def _of_event(self, event: int, bot: int) -> list[Admission]:
        return self.admissions.find("SELECT id FROM admissions WHERE event = ? AND bot = ?", (event, bot))

    def _digest_size(self, bot: int) -> int:
        sql = "SELECT repeats FROM admissions WHERE bot = ? AND lane = 'digest' LIMIT ?"
        return sum(repeats for (repeats,) in self._store.all(sql, (bot, DIGEST_EVENTS)))

    def _fitting(self, candidates: Iterable[Admission], items: int = 0, chars: int = 0) -> Input:
        fitting: Input = []
        for admission in candidates:
            if items + len(fitting) >= MAX_TURN_ITEMS:
                break
            item = as_item(self._events[admission.event], admission.repeats)
            chars += len(item.preview)
            if chars > MAX_TURN_CHARS:
                break
            if isinstance(item, Message) and item.root_id != item.id:
                # Another bot's message is the fruit of its work, and the root of this bot's.
                item = evolve(item, root_id=item.id)
            fitting.append((admission, item))
        return fitting

    def _entry(self, admission: Admission) -> InboxEntry:
        event = self._events[admission.event]
        return InboxEntry(
            id=f"{ids.EVENT}{event.id}",
            kind=event.kind,
            state=Attention(admission.state),
            root_id=f"{ids.EVENT}{admission.root}",
            session_id=ids.public(ids.SESSION, event.session),
            repeat_count=admission.repeats,
            size=len(event.text),
            at=event.at,
        )


@cache
def _oldest(*lanes: Lane) -> str:
    """SQL for the first ?3 ids above ?2 in bot ?1's lanes. SQLite merges the arms of a union without sorting."""
    arms = (f"SELECT id FROM admissions WHERE bot = ?1 AND lane = '{lane}' AND id > ?2" for lane in lanes)
    return " UNION ALL ".join(arms) + " ORDER BY id LIMIT +?3"
