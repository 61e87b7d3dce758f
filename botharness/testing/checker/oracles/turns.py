"""An Orchestrator's turns: when one begins, what it is given, what it may call, and how it ends."""

from typing import Any

from attrs import define, field

from ....engines.protocol import Outcome, Role, RunEnded, StepStarted, TurnEnded, TurnStarted
from ....kernel.effects import Deliver
from ....modules.orchestrator.runtime import Orchestrators
from ..jobs import AppliedJob
from ..snapshots import DatabaseState, number
from ..steps import require
from ..world import Oracle, World
from .inbox import NOW, InboxOracle
from .ledger import CHANGES, ONCE, LedgerOracle
from .reach import Seat, seat_of
from .scopes import ScopesOracle
from .views import item_of

TURN_ITEMS, TURN_CHARS, CRASHES_TOGETHER = 20, 64_000, 3

_RENEWALS = ("orchestrators.renew_orchestrator", "kernel.update_bot", "kernel.set_scope")
_QUEUE = "No more turns are open than may be, and the scopes that wait for one keep their order."
_INPUT = "A turn takes what is due, oldest first, and then what rides along, as far as they fit."


@define
class ExpectedTurn:
    """An Orchestrator's open turn. `refused` holds the item, code, tool and aim of work that is still to be served."""

    id: str
    items: list[int]
    recovery: bool
    started: bool = False
    aborted: bool = False
    step: str | None = None
    chars: int = field(default=0, repr=False)
    refused: list[tuple[int, str, str, str]] = field(factory=list)

    @property
    def is_live(self) -> bool:
        return self.started and not self.aborted

    def seen(self, db: DatabaseState) -> list[Any]:
        return [row for row in map(db.admissions.__getitem__, self.items) if row.state != "delivering"]

    def cause_of(self, applied: AppliedJob) -> Any:
        """The item whose work a call is: the one named, else its Assignment's, else the only root's. Or None."""
        db, given = applied.before, applied.arguments
        seen = self.seen(db)
        if named := given.get("cause") or given.get("answer_to") or (applied.action == "reply" and given["to"]):
            return db.admission(seen[0].bot, named)
        rows = [row for row in seen if f"s{row.session}" == given.get("session_id")] or seen
        return rows[-1] if len({row.root for row in rows}) == 1 else None

    def refused_for(self, code: str | None) -> set[int]:
        return {id for id, refusal, _, _ in self.refused if refusal == code}


@define
class TurnsOracle(Oracle):
    """The oracle of Orchestrators' turns, by scope."""

    open: dict[Seat, ExpectedTurn] = field(factory=dict)
    started: list[Seat] = field(factory=list)
    """The scopes whose next turn goes on in the Session of the last."""
    queue: list[Seat] = field(factory=list)

    def see(self, applied: AppliedJob, world: World) -> None:
        job, db = applied.job, applied.before
        if job.late:
            return
        for session_id, findings in applied.findings.items():
            seat = seat_of(db, db.sessions[number(session_id)])
            if seat in self.open and self.open[seat].id in findings:
                self._end(applied, world, seat, "crash")
                self.open.pop(seat, None)
        if job.session_id and not db.session(job.session_id):
            self._follow(applied, world, seat_of(db, db.sessions[number(job.session_id)]))
        elif applied.code:
            return
        elif job.work in ("orchestrators.abort_turn", "kernel.remove_bot"):
            self._abort(applied, world, db.bot(job.args[1]).id, "abort")
        elif job.work in _RENEWALS and (job.work == "orchestrators.renew_orchestrator" or "bots" in applied.changes):
            self.started = [seat for seat in self.started if seat.bot != db.bot(job.args[1]).id]
            if job.work == "kernel.set_scope":
                self._abort(applied, world, db.bot(job.args[1]).id, "restart")
        for effect in applied.effects:
            if isinstance(effect, Deliver) and effect.session.role == Role.ORCHESTRATOR:
                self._begin(applied, world, effect)
        if "orchestrators" in applied.changes:
            self._follow_queue(applied)

    def check(self, world: World) -> None:
        if not world.is_settled:
            return
        db = world.db
        alive = {
            seat_of(db, db.sessions[number(s.id)])
            for s in world.state.sessions.values()
            if not s.is_assignment and not s.is_quiet
        }
        for seat in self.open:
            require(seat in alive, 10, f"Nothing will end the turn of b{seat.bot}.")
        is_full = len(self.open) >= world.kernel[Orchestrators].max_turns
        require(is_full or not self.queue, 10, "A scope is queued, and there is room for its turn.")
        for id, item in world.oracle(InboxOracle).items.items():
            if item.due == NOW and item.place in ("pending", "retrying"):
                require(item.seat in (*self.open, *self.queue), 10, f"i{id} is due, and nothing will wake its bot.")

    def _follow_queue(self, applied: AppliedJob) -> None:
        rows = applied.after.orchestrators
        lines = [
            line for line in applied.added("journal") if line.machine == "orchestrator" and line.source != line.dest
        ]
        for line in lines:
            seat = Seat(rows[line.subject].bot, rows[line.subject].scope)
            if line.dest == "starting":
                # One that was not queued goes before none that is, and one that was, before none of its bot's.
                ahead = (
                    [each for each in self.queue[: self.queue.index(seat)] if each.bot == seat.bot]
                    if seat in self.queue
                    else self.queue
                )
                require(not ahead, _QUEUE, f"b{line.subject} went ahead of its turn.")
            self.queue = [each for each in self.queue if each != seat] + [seat] * (line.dest == "queued")

    def _abort(self, applied: AppliedJob, world: World, bot: int, ending: str) -> None:
        inbox = world.oracle(InboxOracle)
        for seat in [seat for seat in self.open if seat.bot == bot]:
            self._end(applied, world, seat, ending)
            if applied.job.work == "kernel.remove_bot":
                del self.open[seat]
        if applied.job.work == "kernel.remove_bot":
            for id in [id for id, item in inbox.items.items() if item.seat.bot == bot]:
                inbox.finish(applied, id, "ignored")

    def _begin(self, applied: AppliedJob, world: World, effect: Deliver) -> None:
        db, delivery, session = applied.after, effect.delivery, number(effect.session.session_id)
        seat, inbox = seat_of(db, db.sessions[session]), world.oracle(InboxOracle)
        bot = seat.bot
        require(seat not in self.open, 4, f"b{bot} was woken in the middle of a turn.")
        require(len(self.open) < world.kernel[Orchestrators].max_turns, _QUEUE, f"b{bot} began one turn too many.")
        held = world.state.host in ("closing", "halted") or db.setting("paused")
        require(not held, "A Host that is paused or closing starts no turn.", f"b{bot} was woken.")
        is_new = session not in applied.before.sessions
        problem = f"b{bot} was woken in {'a new' if is_new else 'its old'} Session."
        require(is_new != (seat in self.started), "An Orchestrator keeps its Session until renewed.", problem)
        self.started = sorted({*self.started, seat})
        turn = self.open[seat] = ExpectedTurn(delivery.id, [], delivery.recovery)
        items = [inbox.items.get(db.admission(bot, item.id).id) for item in delivery.items]
        require(any(item and item.due == NOW for item in items), 5, f"b{bot} was woken with nothing due.")
        own = {id: item for id, item in sorted(inbox.items.items()) if item.seat == seat}
        wanted = [id for id, item in own.items() if (item.place, item.due) == ("retrying", NOW)][:TURN_ITEMS]
        require(bool(wanted) == turn.recovery, ONCE, "What comes back has a recovery turn to itself, and first.")
        if wanted:
            together = [id for id in wanted if not own[id].failures and own[id].crashes < CRASHES_TOGETHER]
            wanted = together if wanted[0] in together else wanted[:1]
        else:
            waiting = [id for id, item in own.items() if item.place == "pending" and item.due is not None]
            deferred = [id for id, item in own.items() if item.place == "deferred" and not item.wants_slot]
            wanted = sorted((id for id in waiting if not own[id].held_for), key=lambda id: own[id].due != NOW)
            wanted += sorted(deferred, key=lambda id: db.admissions[id].deferral)
        self._offer(db, world, turn, wanted, delivery)

    def _offer(self, db: DatabaseState, world: World, turn: ExpectedTurn, wanted: list[int], given: Any) -> None:
        """Require that a delivery, or None, holds as many of these items as fit, in order."""
        shown, inbox = {}, world.oracle(InboxOracle)
        for row in map(db.admissions.__getitem__, wanted[: max(TURN_ITEMS - len(turn.items), 0)]):
            item = item_of(
                db, db.events[row.event], revision=db.events.get(row.revision), repeats=row.repeats, root=row.root
            )
            if turn.chars + len(item.preview) > TURN_CHARS:
                break
            shown[row.id], turn.chars = item, turn.chars + len(item.preview)
        ids = _in_order(db, sorted(shown))
        got, owed = [item.id for item in given.items] if given else None, [shown[id].id for id in ids] or None
        require(got == owed, _INPUT, f"It was given {got}, not {owed}.")
        for id, item in zip(ids, given.items if given else (), strict=True):
            expected = inbox.items[id]
            is_true = item == shown[id] and expected.text in (None, item.text)
            require(is_true, "An item shows what is stored, with its latest text.", f"i{id} does not.")
            expected.place, expected.fresh, expected.held_for, expected.due = "delivering", False, None, None
            turn.items.append(id)
        if given:
            world.oracle(LedgerOracle).judge_delivery(given, ids)

    def _follow(self, applied: AppliedJob, world: World, seat: Seat) -> None:
        job, turn = applied.job, self.open.get(seat)
        if turn is None:
            return
        if applied.code in ("assignment-capacity", "chain-budget"):
            _note_refusal(applied, turn, applied.code)
        elif applied.code:
            return
        elif applied.call:
            self._call(applied, world, seat, turn)
        elif job.work == "router.boundary":
            self._step(applied, world, seat, turn)
        elif job.work == "router.cancelled" and job.args[0].turn_id == turn.id:
            del self.open[seat]
        elif job.work == "router.refused" and job.args[1] == turn.id:
            self._end(applied, world, seat, "fail")
        elif job.work == "router.feed" and not turn.aborted:
            self._event(applied, world, seat, turn)

    def _event(self, applied: AppliedJob, world: World, seat: Seat, turn: ExpectedTurn) -> None:
        match event := applied.job.args[0]:
            case TurnStarted() | StepStarted() if event.delivery_ids[-1] in (turn.id, turn.step):
                turn.started, turn.step = True, None
                for item in filter(None, map(world.oracle(InboxOracle).items.get, turn.items)):
                    item.place = "observed" if item.place == "delivering" else item.place
            case TurnEnded() if event.turn_id == turn.id:
                gave_way = turn.refused_for(event.code)
                ending = {Outcome.COMPLETED: "finish", Outcome.INTERRUPTED: "crash"}.get(event.outcome)
                self._end(applied, world, seat, ending or ("give-way" if gave_way else "fail"))
            case RunEnded() if event.delivery_id == turn.id:
                self._end(applied, world, seat, "crash")

    def _step(self, applied: AppliedJob, world: World, seat: Seat, turn: ExpectedTurn) -> None:
        """A Human's new message, and nothing else, reaches a turn at its next step."""
        steers = [
            id
            for id, item in sorted(world.oracle(InboxOracle).items.items())
            if (item.seat, item.place, item.due, item.fresh) == (seat, "pending", NOW, True) and item.steers
        ]
        is_behind = any(id > number(turn.id) for id in world.oracle(ScopesOracle).posted.get(seat, ()))
        self._offer(
            applied.after, world, turn, [] if turn.recovery or turn.step or is_behind else steers, applied.result
        )
        if applied.result:
            turn.step = applied.result.id

    def _call(self, applied: AppliedJob, world: World, seat: Seat, turn: ExpectedTurn) -> None:
        db, name, given, inbox = applied.before, applied.action, applied.arguments, world.oracle(InboxOracle)
        if name in ("inbox_read", "inbox_decide") and (id := db.admission(seat.bot, given["id"]).id) in inbox.items:
            if name == "inbox_read":
                self._observe(inbox, turn, id)
            elif given["decision"] == "deferred":
                inbox.defer(id, wants_slot=bool(given["until"]), slot_is_free=db.free_slots > 0)
            else:
                inbox.finish(applied, id, given["decision"])
        elif name == "channel_read":
            for row in filter(None, (db.admission(seat.bot, line.id) for line in applied.result.items if not line.cut)):
                if (
                    (item := inbox.items.get(row.id))
                    and (item.seat, item.place) == (seat, "pending")
                    and item.due is not None
                ):
                    self._observe(inbox, turn, row.id)
        elif name in CHANGES and turn.refused:
            earlier = world.oracle(LedgerOracle).earlier(applied, world)
            served = _served(applied, turn, (earlier or applied.events[0]).root)
            turn.refused = [
                (id, code, tool, aim)
                for id, code, tool, aim in turn.refused
                if id not in served or code == "chain-budget" or (tool == name and aim != _aim(applied))
            ]

    def _observe(self, inbox: InboxOracle, turn: ExpectedTurn, id: int) -> None:
        item = inbox.items[id]
        item.place, item.fresh, item.held_for, item.due = "observed", False, None, None
        turn.items += [id] * (id not in turn.items)

    def _end(self, applied: AppliedJob, world: World, seat: Seat, ending: str) -> None:
        turn, inbox = self.open[seat], world.oracle(InboxOracle)
        if turn.aborted:
            return
        for id in dict.fromkeys(turn.items):
            place = inbox.items[id].place if id in inbox.items else None
            if place not in ("delivering", "observed"):
                continue
            if ending in ("fail", "crash"):
                inbox.fail(applied, id, world.state.now, crashed=ending == "crash")
            elif place == "delivering":
                inbox.send_back(id, "pending", NOW)
            elif ending == "abort":
                inbox.finish(applied, id, "ignored")
            elif id in turn.refused_for("chain-budget"):
                inbox.halt(applied, id)
            elif id in turn.refused_for("assignment-capacity"):
                inbox.defer(id, wants_slot=True)
            elif ending in ("give-way", "restart"):
                inbox.send_back(id, "retrying", NOW)
            else:
                inbox.finish(applied, id, "handled")
        items = [applied.after.admissions[id] for id in turn.items]
        row = next(row for row in applied.before.orchestrators.values() if (row.bot, row.scope) == seat)
        world.oracle(LedgerOracle).end_turn(row.id, items, finished=ending == "finish")
        if ending == "finish":
            world.oracle(ScopesOracle).catch_up(seat, number(turn.id))
        if ending in ("abort", "restart"):
            self.open[seat] = ExpectedTurn(turn.id, [], recovery=False, aborted=True)
        else:
            del self.open[seat]


def _in_order(db: DatabaseState, ids: list[int]) -> list[int]:
    """These items, with a provider's messages in its own order among themselves."""
    events = {id: db.events[db.admissions[id].event] for id in ids}
    outside = [id for id, event in events.items() if event.placed and event.kind == "message"]
    placed = iter(sorted(outside, key=lambda id: events[id].placed))
    return [next(placed) if id in outside else id for id in ids]


def _note_refusal(applied: AppliedJob, turn: ExpectedTurn, code: str) -> None:
    cause = turn.cause_of(applied)
    for id in _items_for(applied, turn, cause and cause.root) or [row.id for row in turn.seen(applied.before)]:
        turn.refused = sorted({*turn.refused, (id, code, applied.action, _aim(applied))})


def _served(applied: AppliedJob, turn: ExpectedTurn, root: int | None) -> list[int]:
    """The items for which a call stands in for work that was refused."""
    db, given, seen = applied.after, applied.arguments, turn.seen(applied.before)
    if applied.action in ("send_dm", "channel_send"):
        sent = db.events[number(applied.result.id)]
        delegates = applied.action == "send_dm" and all(sent.hops > db.events[row.event].hops for row in seen)
        if not delegates and sent.conversation != db.events[root].conversation:
            return []
    elif applied.action == "reply" and given["to"] == f"e{root}":
        own = [row.id for row in seen if row.root == root]
        return own if len(own) == 1 else []
    return [] if given.get("mode") == "context-update" else _items_for(applied, turn, root)


def _items_for(applied: AppliedJob, turn: ExpectedTurn, root: int | None) -> list[int]:
    given, seen = applied.arguments, turn.seen(applied.before)
    return (
        [row.id for row in seen if f"e{row.event}" in map(given.get, ("cause", "answer_to", "to"))]
        or [row.id for row in seen if f"s{row.session}" == given.get("session_id")]
        or [row.id for row in seen if row.root == root]
    )


def _aim(applied: AppliedJob) -> str:
    return str(applied.arguments.get("session_id") or [value for value in applied.arguments.values() if value])
