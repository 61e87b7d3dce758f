"""The Bot Inbox: admits events, and keeps their deadlines."""

from collections.abc import Callable, Mapping
from operator import attrgetter

from ...errors import Refused
from ...kernel.effects import Alarm
from ...kernel.events import Events, Kind, SourceEvent, as_item, as_message
from ...machines.admission import Attention
from ...store.caches import Remembered, RememberedValue
from ...store.rows import Table
from ...store.shortlist import Shortlist
from ...store.store import Store
from ...tools.inbox import InboxEntry
from ...values import ids
from ...values.cursors import Page, page_size, paged, position
from ...values.items import ActorKind, RevisionKind
from ...values.text import clip
from ..registry.bots import Bots
from .admission import NOW, Admission, Lane, Newer, Revised
from .chains import Chains
from .inputs import MAX_TURN_ITEMS, Inputs
from .ledger import Ledger
from .policy import DEFAULTS, DIGEST_EVENTS, DIGEST_SECONDS, Arrival, PolicyInForce, Source, Wake

HOLD_SECONDS = 1.0
_LISTED = tuple(lane for lane in Lane if lane != Lane.SILENT)
_AWAITING_SLOTS = "SELECT id FROM admissions WHERE lane = 'capacity' ORDER BY id LIMIT ?"
_unit = attrgetter("unit")


class Inbox:
    def __init__(self, store: Store, events: Events, bots: Bots) -> None:
        self.admissions = Table(store, "admissions", Admission, inbox=self)
        self._lanes = Shortlist(self.admissions, "bot", "lane", frozenset(Lane), where="lane IS NOT NULL")
        self._of_event = Remembered(store, self._find)
        self.admissions.listings.append(self._of_event)
        self.any_await_slots = RememberedValue(store, lambda: bool(store.all(_AWAITING_SLOTS, (1,))))
        """It is forgotten whenever an admission is deferred."""
        self.inputs = Inputs(self._lanes, events)
        self.ledger = Ledger(store)
        self.policy = PolicyInForce(store)
        self.chains = Chains(store)
        self.stirred: dict[int, None] = {}
        """The bots that may have come due since the last commit."""
        self._store = store
        self.events = events
        self.bots = bots

    def report(
        self,
        event: SourceEvent,
        source: Source,
        *,
        hold: bool = False,
        foldable: bool = False,
        closes: int | None = None,
    ) -> None:
        """Admit an Assignment's event, in one Attention Unit with those of its events that are still unobserved.

        With `hold`, it waits for that Assignment's run to end. `closes` is an ask that it puts an end to.
        """
        bot = event.bot or 0
        if admission := self._admission(bot, event, source, invited=True):
            admission.foldable = foldable
            if hold and admission.due_at == NOW:
                admission.held, admission.due_at = True, self._store.now() + HOLD_SECONDS
            for older in self._unit(bot, event.session or 0) + (self.of_event(closes, bot) if closes else []):
                older.fire("coalesce", Newer(admission, closes))
            self._enlist(admission)
            self._schedule(admission)
            if admission.due_at == NOW:
                self.release(bot, event.session or 0)  # So that nothing is seen after what followed it.

    def announce(
        self, event: SourceEvent, audience: Mapping[int, Source], *, channel: int | None = None, invited: bool = True
    ) -> None:
        """Admit a message, or news of one, to each of its bots. If not `invited`, only where a Trigger asks for it.

        What would wake a bot with no Human or outside source just behind it counts against the loop limits.
        """
        admissions = [
            a for bot, source in audience.items() if (a := self._admission(bot, event, source, invited=invited))
        ]
        waking = [admission for admission in admissions if admission.due_at is not None]
        broken = self._charge(event, channel) if waking else None
        for admission in admissions:
            self._enlist(admission)
            if broken and admission.due_at is not None:
                admission.fire("halt", broken)
            else:
                self._schedule(admission)

    def revise(
        self, message: SourceEvent, revision: SourceEvent, previous: int | None, bots: list[int], *, mentioned: bool
    ) -> None:
        """Tell the `bots` that are still there. A recall also withdraws it from any other that has yet to see it."""
        for admission in self.admissions.find("SELECT id FROM admissions WHERE event = ?", (message.id,)):
            if admission.bot not in bots and not (admission.fresh and revision.label == RevisionKind.RECALL):
                continue
            source = Source.MENTION if mentioned and admission.source == Source.CHANNEL else Source(admission.source)
            asks = admission.fresh and revision.label == RevisionKind.EDIT
            wake = self._wake(admission.bot, message, source, invited=True, revision=revision) if asks else None
            admission.fire("revise", Revised(revision, previous, source, wake))

    def hasten(self, admission: Admission) -> None:
        """After an edit it should wake its bot at once, as far as the loop limits allow."""
        event = self.events[admission.event]
        if admission.due_at is None and (broken := self._charge(event, event.conversation)):
            admission.fire("halt", broken)
        else:
            admission.wake_at(NOW)

    def text(self, admission: Admission) -> str:
        """The item's text now: as recalled, or after the last edit that its bot was told of."""
        latest = self.events.latest_revision(admission.event)
        if latest and (latest.label == RevisionKind.RECALL or self.of_event(latest.id, admission.bot)):
            return latest.text
        return self.events[admission.revision or admission.event].text

    def release(self, bot: int, session: int) -> None:
        """The Assignment's run has ended, so what was held for that is due."""
        if self._lanes.may_have(bot, _unit):
            for admission in self.admissions.find("SELECT id FROM admissions WHERE unit = ? AND held", (session,)):
                admission.wake_at(NOW)

    def retract(self, bot: int, event: int, *, by_orchestrator: bool) -> None:
        """An ask, or a notice about one, needs no more attention."""
        for admission in self.of_event(event, bot):
            admission.fire("retract", by_orchestrator)

    def tick(self) -> None:
        """Make due what has waited long enough, and ask for the next tick."""
        for admission in self.admissions.find("SELECT id FROM admissions WHERE alarm <= ?", (self._store.now(),)):
            admission.wake_at(NOW)
        if at := self._store.value("SELECT min(alarm) FROM admissions WHERE alarm IS NOT NULL"):
            self._store.effects.append(Alarm(at))

    def stir_all(self) -> None:
        self.stirred.update(dict.fromkeys(filter(self.inputs.is_due, self.bots.ids())))

    def recallable(self, free_slots: Callable[[], int]) -> list[Admission]:
        """What has waited longest for capacity: one for each free slot that is not already promised."""
        if not self.any_await_slots.get() or (free := free_slots()) <= 0:
            return []
        self.any_await_slots.forget()
        spare = free - self._store.value("SELECT count() FROM admissions WHERE promised")
        return self.admissions.find(_AWAITING_SLOTS, (spare,)) if spare > 0 else []

    def given(self, bot: int, item_id: str) -> Admission:
        """The admission of an event that this bot was given. Any other id is unknown to it."""
        for admission in self.of_event(ids.number(ids.EVENT, item_id), bot):
            return admission
        raise Refused(
            "not-found", f"{clip(item_id, 80)!r} is not an item of your Inbox. Use the id of one you were given."
        )

    def entries(self, bot: int, limit: int, cursor: str | None) -> Page[InboxEntry]:
        listing, limit = ("inbox", bot), page_size(limit)
        rows = self._lanes.find(bot, _LISTED, limit + 1, after=position(cursor, listing, (0, 0))[1])
        return paged(rows, limit, listing, lambda row: (0, row.id), self._entry)

    def unfinished(self, bot: int) -> list[Admission]:
        return self._lanes.find(bot, tuple(Lane))

    def needing_repair(self) -> list[Admission]:
        return self.admissions.find("SELECT id FROM admissions WHERE lane = 'repair' ORDER BY id")

    def halted(self) -> dict[int, list[Admission]]:
        """What the loop limits have stopped, by chain."""
        chains: dict[int, list[Admission]] = {}
        for admission in self.admissions.find("SELECT id FROM admissions WHERE lane = 'halted' ORDER BY id"):
            chains.setdefault(self.events[admission.event].chain, []).append(admission)
        return chains

    def waking(self, bot: int, event: int) -> list[Admission]:
        """The event's admission, if it is yet to be seen and will cause a turn."""
        return [row for row in self.of_event(event, bot) if row.lane in (Lane.TURN, Lane.STEP, Lane.DIGEST)]

    def unanswered(self, event: int, *, addressed: bool) -> Refused | None:
        """Why no reply to `event` is coming: every bot that it reached gave up, or, if `addressed`, it reached none."""
        reasons = [
            row.unanswered() for row in self.admissions.find("SELECT id FROM admissions WHERE event = ?", (event,))
        ]
        if addressed and not reasons:
            return Refused("ignored", f"{ids.EVENT}{event} is in no bot's Inbox, so no reply is coming.")
        return reasons[0] if reasons and all(reasons) else None

    def has_timed_work(self) -> bool:
        """Whether a retry or a held report is coming due. Digests do not count."""
        return bool(self._store.all("SELECT 1 FROM admissions WHERE alarm IS NOT NULL AND lane <> 'digest' LIMIT 1"))

    def _wake(
        self, bot: int, event: SourceEvent, source: Source, *, invited: bool, revision: SourceEvent | None = None
    ) -> str | None:
        """A Human's override, else a Trigger's choice, else the default. None leaves the event out of the Inbox."""
        policy, verdict = self.policy, None
        if policy.rules.triggers:
            item = as_message(event, revision) if revision else as_item(event)
            verdict = policy.triggered(Arrival(self.bots[bot].name, source, item))
        if verdict is False:
            detail = f"{ids.EVENT}{event.id} was left out of the Inbox of {self.bots[bot].name}"
            self._store.audit(f"policy {policy.revision}", "inbox_trigger", detail)
        if verdict is False or not (verdict or invited) or self.bots[bot].removed:
            return None
        return policy.overridden(bot, source, event.conversation) or verdict or DEFAULTS[source]

    def _admission(self, bot: int, event: SourceEvent, source: Source, *, invited: bool) -> Admission | None:
        wake = self._wake(bot, event, source, invited=invited)
        if wake is None:
            return None
        return self.admissions.new(
            self._store.next_id(),
            bot=bot,
            # Another bot's message is the fruit of its work, and the root of this bot's.
            root=event.id if event.kind == Kind.MESSAGE else event.root,
            event=event.id,
            session=event.session,
            source=source,
            policy_revision=self.policy.revision,
            due_at=NOW
            if wake == Wake.IMMEDIATE
            else self._store.now() + DIGEST_SECONDS
            if wake == Wake.DIGEST
            else None,
            steers=source in (Source.DM, Source.MENTION) and event.actor_kind == ActorKind.HUMAN,
        )

    def _charge(self, event: SourceEvent, channel: int | None) -> str | None:
        counts = event.chain != event.id and event.actor_kind != ActorKind.HUMAN
        return self.chains.charge_message(event, channel) if counts else None

    def _enlist(self, admission: Admission) -> None:
        self._lanes.add(admission)
        self._of_event[admission.event, admission.bot] = [admission]

    def _schedule(self, admission: Admission) -> None:
        if admission.due_at is not None:
            full = admission.lane == Lane.DIGEST and self._digest_size(admission.bot) >= DIGEST_EVENTS
            admission.wake_at(NOW if full else admission.due_at)

    def _unit(self, bot: int, session: int) -> list[Admission]:
        sql = "SELECT id FROM admissions WHERE unit = ? ORDER BY id DESC LIMIT ?"
        return self.admissions.find(sql, (session, MAX_TURN_ITEMS)) if self._lanes.may_have(bot, _unit) else []

    def of_event(self, event: int, bot: int) -> list[Admission]:
        return self._of_event[event, bot]

    def _find(self, event_and_bot: tuple[int, int]) -> list[Admission]:
        return self.admissions.find("SELECT id FROM admissions WHERE event = ? AND bot = ?", event_and_bot)

    def _digest_size(self, bot: int) -> int:
        return sum(admission.repeats for admission in self._lanes.find(bot, (Lane.DIGEST,), DIGEST_EVENTS))

    def _entry(self, admission: Admission) -> InboxEntry:
        event = self.events[admission.event]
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
