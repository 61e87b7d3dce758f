"""Attention: which items wake an Orchestrator and when, and what becomes of each when its turn ends."""

from collections.abc import Iterable
from typing import Any

from attrs import define, field

from ....kernel.effects import Unanswered
from ..jobs import AppliedJob
from ..snapshots import number
from ..steps import Violation, require
from ..world import Oracle, World
from .reach import Seat, seat_for
from .talk import TalkOracle, source_of, wake_of
from .views import ATTENTION, FINISHED, detail_of

BACKOFF_SECONDS = (1.0, 5.0)
CRASHES = 10
DIGEST_EVENTS, DIGEST_SECONDS = 5, 30.0
HOLD_SECONDS = 1.0
PASSES = 3
NOW = 0.0

FATES = "An item goes where its turn's end or a decision sends it."
_UNITS = "Coalescing keeps the true count, and hides no open ask, terminal report or notice."
_REVISIONS = "A revision updates what is unobserved, and is otherwise new attention."
_CAPACITY = "Work that waits for capacity returns oldest first, one for each free slot."


@define
class ExpectedItem:
    """An unfinished item. `due` is when it must wake its bot at the latest, or None if it never does."""

    seat: Seat
    due: float | None
    place: str = "pending"
    held_for: int | None = None
    fresh: bool = True
    steers: bool = False
    text: str | None = None
    """Its text, if an edit came before it was observed."""
    failures: int = 0
    crashes: int = 0
    passes: int = 0
    wants_slot: bool = False
    promised: bool = False
    offered: bool = False


@define
class InboxOracle(Oracle):
    """The oracle of attention. It follows arrivals, time and Humans, and `TurnsOracle` tells it what turns do."""

    items: dict[int, ExpectedItem] = field(factory=dict)

    def see(self, applied: AppliedJob, world: World) -> None:
        job, now = applied.job, world.state.now
        if applied.code:
            return
        if job.work == "kernel.decide" and job.args[1][0] in "il":
            self._decide(applied, world, job.args[1], job.args[2])
        if job.work == "kernel.set_scope":
            for id, item in self.items.items():
                item.seat = seat_for(applied.after, item.seat.bot, applied.after.admissions[id].root)
        # A report takes the place of the ask that it closes. Otherwise the ask is gone before any notice comes.
        closed = [ask for old, ask in applied.changed("asks") if old and old.state == "open" != ask.state]
        is_reported = any(event.kind in ("ask", "report") for event in applied.events)
        for ask in () if is_reported else closed:
            self._close_ask(applied, ask)
        rings = job.work in ("timers.ring", "kernel.wake_all") and world.host_works
        for event in applied.events:
            if rings:  # An application's timer made this event, perhaps before those of some items rang.
                subjects = [line.subject for line in applied.added("journal")]
                self._elapse(self.items.keys() & subjects[: subjects.index(event.id)], now)
            if event.kind == "revision":
                self._revise(applied, event, world)
            for row in applied.added("admissions"):
                if row.event == event.id:
                    self._arrive(applied, row, world)
        if rings:
            self._elapse(self.items, now)
        for row in applied.moved("assignments", "idle", "error", "stopped"):
            self._release(row.id)
        for ask in closed if is_reported else ():
            self._close_ask(applied, ask)
        for old, intent in applied.changed("intents"):
            if old and old.state == "uncertain" and intent.state == "pending":
                self._retract(applied, intent.bot, intent.notice, own=False)
        if applied.call and applied.call.name in ("create_assignment", "send_assignment_request"):
            # A call that comes back and is made afresh takes back the news that it had failed.
            failures = {row.notice for row in applied.after.intents.values() if row.state == "refused"}
            for row in applied.moved("admissions", "handled"):
                if row.event in failures:
                    self._retract(applied, row.bot, row.event, own=True)
        for id in applied.after.pruned & self.items.keys():
            del self.items[id]
        if job.work == "kernel.seal":
            self._offer_slots(applied)

    def check(self, world: World) -> None:
        db = world.db
        for id, row in db.admissions.items():
            place = self.items[id].place if id in self.items else None
            if ATTENTION.get(row.state, row.state) != place and (
                place or (row.state not in FINISHED and id not in db.pruned)
            ):
                require(False, 5 if "observed" in (place, row.state) else FATES, _misplaced(row, place or "finished"))
        deadlines = {(id, item.due) for id, item in self.items.items() if item.due}
        timers = {(timer.subject, timer.at) for timer in db.timers if timer.machine == "admission"}
        if deadlines != timers:
            raise Violation(FATES, f"The timers of items are {sorted(timers)}, not {sorted(deadlines)}.")
        if world.is_settled:
            waiting = [id for id, item in self.items.items() if item.place == "deferred" and item.wants_slot]
            promised = sum(item.offered and item.place in _AWAKE for item in self.items.values())
            for id in waiting:
                require(db.free_slots <= promised, 10, f"i{id} waits for capacity, and a slot is free.")

    def finish(self, applied: AppliedJob, id: int, state: str, *, tells: bool = True) -> None:
        del self.items[id]
        row = applied.after.admissions[id]
        require(row.state == state, FATES, _misplaced(row, state))
        if state == "ignored" and tells:
            _require_told(applied, row)

    def send_back(self, id: int, place: str, due: float | None) -> None:
        item = self.items[id]
        item.place, item.due, item.held_for = place, due, None
        item.promised &= place == "pending"

    def halt(self, applied: AppliedJob, id: int) -> None:
        self.send_back(id, "halted", None)
        _require_told(applied, applied.after.admissions[id])

    def fail(self, applied: AppliedJob, id: int, now: float, *, crashed: bool) -> None:
        item = self.items[id]
        item.crashes = item.crashes + 1 if crashed else 0
        item.failures += not crashed
        if item.crashes >= CRASHES or item.failures > len(BACKOFF_SECONDS):
            self.send_back(id, "needs-repair", None)
            row = applied.after.admissions[id]
            require(row.state == "needs-repair", FATES, _misplaced(row, "needs-repair"))
            _require_told(applied, row)
        else:
            self.send_back(id, "retrying", NOW if crashed else now + BACKOFF_SECONDS[item.failures - 1])

    def defer(self, id: int, *, wants_slot: bool, slot_is_free: bool | None = None) -> None:
        item = self.items[id]
        self.send_back(id, "deferred", None)
        if slot_is_free is None:
            item.crashes = 0
        else:
            item.passes = item.passes + 1 if wants_slot and slot_is_free else 0
            wants_slot &= item.passes <= PASSES
        item.fresh, item.wants_slot = False, wants_slot

    def _elapse(self, ids: Iterable[int], now: float) -> None:
        for item in (self.items[id] for id in ids):
            if item.due is not None and item.due <= now:
                item.due, item.held_for = NOW, None

    def _decide(self, applied: AppliedJob, world: World, repair: str, decision: str) -> None:
        db = applied.after
        for id, item in list(self.items.items()):
            event = db.events[db.admissions[id].event]
            if repair != f"i{id}" and (item.place, repair) != ("halted", f"l{event.chain}"):
                continue
            if decision != "retry":
                self.finish(applied, id, "ignored", tells=False)
            elif item.place == "halted":
                world.oracle(TalkOracle).renew(event)
                self.send_back(id, "pending", NOW)
            else:
                item.failures = item.crashes = 0
                self.send_back(id, "retrying", NOW)

    def _revise(self, applied: AppliedJob, revision: Any, world: World) -> None:
        db = applied.after
        earlier = db.revisions(revision.about)
        stands = [each for each in earlier if each.id <= revision.id][-1] == revision
        for row in db.admissions.values():
            if row.event != revision.about:
                continue
            item = self.items.get(row.id)
            if (revision.conversation, row.bot) not in db.bot_members:
                # A bot that has left hears nothing new, but is not given what was taken back.
                if stands and item and item.fresh and revision.label == "recall":
                    self.finish(applied, row.id, "ignored")
                continue
            is_news = stands and not (item or row).fresh
            is_admitted = db.admission(row.bot, f"e{revision.id}") is not None
            wanted = is_news and bool(wake_of(world, db, row.bot, revision))
            require(is_admitted == wanted, _REVISIONS, f"e{revision.id} got the wrong attention.")
            if is_news:
                for older in filter(None, (db.admission(row.bot, f"e{e.id}") for e in earlier if e.id < revision.id)):
                    if older.id in self.items and self.items[older.id].fresh:
                        self.finish(applied, older.id, "coalesced")
            elif stands and item:
                self._update(applied, row, revision, world)

    def _update(self, applied: AppliedJob, row: Any, revision: Any, world: World) -> None:
        """An unobserved message is taken back, or shows its new text and is put to the Wake Policy again."""
        db, item, message = applied.after, self.items[row.id], applied.after.events[row.event]
        source = applied.before.admissions.get(row.id, row).source
        if source == "channel" and getattr(applied.job.args[1], "mentioned", False):
            source = "mention"
        wake = None if revision.label == "recall" else wake_of(world, db, row.bot, message, source, revision)
        if wake is None:
            self.finish(applied, row.id, "ignored")
            return
        item.text = revision.text
        if wake == "immediate" and item.place == "pending":
            if item.due is None and world.oracle(TalkOracle).charge(db, message, world.state.now):
                self.halt(applied, row.id)
            else:
                item.due = NOW

    def _arrive(self, applied: AppliedJob, row: Any, world: World) -> None:
        db, now = applied.after, world.state.now
        event = db.events[row.event]
        source, wake = source_of(db, row.bot, event), wake_of(world, db, row.bot, event) or "none"
        item = self.items[row.id] = ExpectedItem(
            seat_for(db, row.bot, row.root), {"immediate": NOW, "digest": now + DIGEST_SECONDS}.get(wake)
        )
        root = event.id if (event.kind, event.actor_kind) == ("message", "bot") else event.root
        require(
            row.root == root, "Work keeps its root, and another bot's message begins one.", f"i{row.id} has {row.root}."
        )
        is_silent = wake == "none" and source in ("channel", "mention")
        require(is_silent == (row.state == "silent") or row.state in FINISHED, FATES, f"i{row.id} is {row.state}.")
        item.steers = source in ("dm", "mention") and event.actor_kind == "human"
        if event.id in world.oracle(TalkOracle).halted and wake != "none":
            require(row.state in ("halted", "ignored"), 12, f"e{event.id} is past a loop limit, and is {row.state}.")
            self.halt(applied, row.id)
        ends_turn = event.label in ("completed", "failed") or (event.kind == "notice" and _is_turn_end(applied))
        if wake == "immediate" and ends_turn:
            item.due, item.held_for = now + HOLD_SECONDS, event.session
        if event.session:
            self._fold(applied, row, item)
        digest = [id for id, other in self.items.items() if other.seat == item.seat and _is_digest(other)]
        if row.id in digest and sum(db.admissions[id].repeats for id in digest) >= DIGEST_EVENTS:
            item.due = NOW
        if event.session and item.due == NOW:
            self._release(event.session)

    def _fold(self, applied: AppliedJob, row: Any, item: ExpectedItem) -> None:
        db, repeats = applied.after, 1
        for id, older in list(self.items.items()):
            older_row = db.admissions[id]
            event = db.events[older_row.event]
            if id >= row.id or event.session != row.session or not older.fresh or older.place != "pending":
                continue
            closed = event.kind == "ask" and applied.before.asks[event.id].unsettled > db.asks[event.id].unsettled
            newer = db.events[row.event]
            covered = newer.root == event.root and _artifacts(event) <= _artifacts(newer)
            if newer.kind != "notice" and (closed or (_is_interim(event) and covered)):
                self.finish(applied, id, "coalesced")
                repeats += older_row.repeats
                if older.due is not None and not item.held_for:
                    item.due = older.due if item.due is None else min(item.due, older.due)
            else:
                require(older_row.state != "coalesced", _UNITS, f"i{id} was hidden behind i{row.id}.")
        require(row.repeats == repeats, _UNITS, f"i{row.id} counts {row.repeats} events, not {repeats}.")

    def _release(self, session: int) -> None:
        for item in self.items.values():
            if item.held_for == session:
                item.due, item.held_for = NOW, None

    def _close_ask(self, applied: AppliedJob, ask: Any) -> None:
        db, failure = applied.after, applied.before.asks[ask.id].failure
        answers = [row for row in db.intents.values() if row.answer_to == ask.id and row.state == "pending"]
        own = ask.state == "answering" and db.events[answers[-1].request].actor_kind == "bot"
        self._retract(applied, ask.bot, ask.id, own=own)
        if failure and ask.state == "answering":
            self._retract(applied, ask.bot, db.intents[failure].notice, own=own)

    def _retract(self, applied: AppliedJob, bot: int, event: int, *, own: bool) -> None:
        """Nothing is left to attend to, but a turn that answered it must see it again if it fails."""
        row = applied.after.admission(bot, f"e{event}")
        if row and row.id in self.items and not (own and self.items[row.id].place == "observed"):
            self.finish(applied, row.id, "handled")

    def _offer_slots(self, applied: AppliedJob) -> None:
        db = applied.after
        waiting = [id for id in sorted(self.items) if self.items[id].place == "deferred" and self.items[id].wants_slot]
        offered = [id for id in waiting if db.admissions[id].state != "capacity"]
        require(offered == waiting[: len(offered)], _CAPACITY, "A newer item went first.")
        for id in offered:
            self.send_back(id, "pending", NOW)
            self.items[id].promised = self.items[id].offered = True
            promised = sum(item.promised for item in self.items.values())
            require(promised <= db.free_slots, _CAPACITY, f"i{id} came back with no slot free for it.")


_AWAKE = ("pending", "delivering", "observed")


def _is_turn_end(applied: AppliedJob) -> bool:
    return applied.job.work == "router.feed" and hasattr(applied.job.args[0], "outcome")


def _is_interim(event: Any) -> bool:
    return bool(event.kind == "report" and event.label not in ("completed", "failed"))


def _artifacts(event: Any) -> set[str]:
    return set(detail_of(event).get("artifacts", ()))


def _is_digest(item: ExpectedItem) -> bool:
    return item.place == "pending" and bool(item.due) and not item.held_for


def _misplaced(row: Any, wanted: str) -> str:
    return f"i{row.id} is {row.state}, and should be {wanted}."


def _require_told(applied: AppliedJob, row: Any) -> None:
    told = any(isinstance(effect, Unanswered) and number(effect.event_id) == row.event for effect in applied.effects)
    require(told, "Whoever waits for a reply is told when none is coming.", f"Nobody was told of i{row.id}.")
