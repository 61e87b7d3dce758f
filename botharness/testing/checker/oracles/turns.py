"""An Orchestrator's turns: when one begins, what it is given, what it may call, and how it ends."""

from typing import Any

from attrs import define, field

from ....engines.protocol import Delivery, Outcome, Role, RunEnded, StepStarted, ToolCall, TurnEnded, TurnStarted
from ....kernel.effects import Deliver, MemoryUse, Replied
from ..snapshots import number
from ..steps import require
from ..world import AppliedJob, Oracle, World
from .inbox import FATES, NOW, InboxOracle

_ONCE = "Items that come back never have their work done twice."
_RENEWALS = ("renew_orchestrator", "update_bot")
_CHANGES = ("create_assignment", "send_assignment_request", "reply", "send_dm", "channel_send")


@define
class ExpectedTurn:
    id: str
    items: list[int]
    recovery: bool
    started: bool = False
    aborted: bool = False
    step: str | None = None
    lacking: dict[int, str | None] = field(factory=dict)
    """Items refused for capacity: with the call that would serve them, or None where either reading is fair."""
    over_budget: set[int] = field(factory=set)
    calls: list[str] = field(factory=list)


@define
class TurnsOracle(Oracle):
    open: dict[int, ExpectedTurn] = field(factory=dict)
    done: dict[int, dict[str, int | None]] = field(factory=dict)
    """For each unfinished item, the changes made for it, with the intent that each began."""
    renewed: set[int] = field(factory=set)

    def see(self, applied: AppliedJob, world: World) -> None:
        job, inbox = applied.job, world.oracle(InboxOracle)
        if job.late:
            return
        for session_id, findings in applied.findings.items():
            bot = applied.before.sessions[number(session_id)].bot
            if bot in self.open and self.open[bot].id in findings:
                self._end(applied, world, bot, "crash")
                self.open.pop(bot, None)
        if job.session_id and not applied.before.session(job.session_id):
            self._follow(applied, world, applied.before.sessions[number(job.session_id)].bot)
        elif job.work in ("abort_turn", "remove_bot", *_RENEWALS) and not applied.code:
            self._command(applied, world, applied.before.named("bots", job.args[1]).id)
        for effect in applied.effects:
            if isinstance(effect, Deliver) and effect.session.role == Role.ORCHESTRATOR:
                self._begin(applied, world, effect)
        self.done = {id: calls for id, calls in self.done.items() if id in inbox.items}

    def check(self, world: World) -> None:
        if not world.is_settled:
            return
        sessions = world.state.sessions.values()
        for bot in self.open:
            alive = any(not s.is_assignment and world.bot_of(s) == bot and not s.is_quiet for s in sessions)
            require(alive, 10, f"Nothing will end the turn of b{bot}.")
        for id, item in world.oracle(InboxOracle).items.items():
            if item.due is not None and item.place in ("pending", "retrying"):
                alarm = world.state.alarm
                coming = item.bot in self.open if item.due == NOW else alarm is not None and alarm <= item.due
                require(coming, 10, f"i{id} is due, and nothing will wake its bot.")

    def _command(self, applied: AppliedJob, world: World, bot: int) -> None:
        work, inbox = applied.job.work, world.oracle(InboxOracle)
        if work in _RENEWALS:
            self.renewed.add(bot)
            return
        if bot in self.open:
            self._end(applied, world, bot, "abort")
        if work == "remove_bot":
            self.open.pop(bot, None)
            for id in [id for id, item in inbox.items.items() if item.bot == bot]:
                inbox.finish(applied, id, "ignored")

    def _begin(self, applied: AppliedJob, world: World, effect: Deliver) -> None:
        db, delivery, session = applied.after, effect.delivery, number(effect.session.session_id)
        bot, inbox = db.sessions[session].bot, world.oracle(InboxOracle)
        require(bot not in self.open, 4, f"b{bot} was woken in the middle of a turn.")
        held = world.state.host in ("closing", "halted") or db.setting("paused")
        require(not held, "A Host that is paused or closing starts no turn.", f"b{bot} was woken.")
        first = applied.before.orchestrators[bot].session is None
        is_new = session not in applied.before.sessions
        problem = f"b{bot} was woken in {'a new' if is_new else 'its old'} Session."
        require(is_new == (first or bot in self.renewed), "An Orchestrator keeps its Session until renewed.", problem)
        self.renewed.discard(bot)
        turn = self.open[bot] = ExpectedTurn(delivery.id, [], delivery.recovery)
        ids = [db.admission(bot, item.id).id for item in delivery.items]
        items = [inbox.items[id] for id in ids if id in inbox.items]
        require(any(item.due == NOW for item in items), 5, f"b{bot} was woken with nothing due.")
        for item in items:
            require((item.place == "retrying") == turn.recovery, _ONCE, "A recovery turn holds only what comes back.")
            require(item.place != "retrying" or item.due == NOW, FATES, "An item came back before its time.")
            require(not (turn.recovery and item.failures) or len(ids) == 1, FATES, "A failed item is tried alone.")
        self._offer(world, turn, ids, delivery)

    def _offer(self, world: World, turn: ExpectedTurn, ids: list[int], delivery: Delivery) -> None:
        for id, given in zip(ids, delivery.items, strict=True):
            item = world.oracle(InboxOracle).items.get(id)
            require(item and item.place in ("pending", "retrying", "deferred"), 5, f"i{id} was delivered again.")
            assert item
            require(item.text in (None, given.text), "An item shows its latest text.", f"i{id} is out of date.")
            item.place, item.fresh, item.held_for, item.due = "delivering", False, None, None
            turn.items.append(id)

    def _follow(self, applied: AppliedJob, world: World, bot: int) -> None:
        job, turn = applied.job, self.open.get(bot)
        if job.awaited:
            call = applied.call
            live = turn and turn.started and not turn.aborted and turn.id == (call.turn_id if call else job.args[1])
            if applied.code == "invalid-arguments":
                return
            if not (turn and live):
                applied.expect("turn-ended", 4)
            elif call:
                require(applied.code != "turn-ended", 4, "A call of the open turn was refused.")
                self._call(applied, world, bot, turn, call)
            else:
                applied.expect(None, 4)
                if job.work == "boundary":
                    self._step(applied, world, bot, turn)
        elif turn is None:
            return
        elif job.work == "cancelled" and job.args[0].turn_id == turn.id:
            del self.open[bot]
        elif job.work == "refused" and job.args[1] == turn.id:
            self._end(applied, world, bot, "fail")
        elif job.work == "feed" and not turn.aborted:
            self._event(applied, world, bot, turn)

    def _event(self, applied: AppliedJob, world: World, bot: int, turn: ExpectedTurn) -> None:
        match event := applied.job.args[0]:
            case TurnStarted() | StepStarted() if event.delivery_ids[-1] in (turn.id, turn.step):
                turn.started, turn.step = True, None
                for item in filter(None, map(world.oracle(InboxOracle).items.get, turn.items)):
                    item.place = "observed" if item.place == "delivering" else item.place
            case TurnEnded() if event.turn_id == turn.id:
                refused = {"assignment-capacity": self._lacking(applied, turn), "chain-budget": turn.over_budget}
                gave_way = refused.get(event.code or "")
                ending = {Outcome.COMPLETED: "finish", Outcome.INTERRUPTED: "crash"}.get(event.outcome)
                self._end(applied, world, bot, ending or ("give-way" if gave_way else "fail"))
            case RunEnded() if event.delivery_id == turn.id:
                self._end(applied, world, bot, "crash")

    def _step(self, applied: AppliedJob, world: World, bot: int, turn: ExpectedTurn) -> None:
        db, promise = applied.before, "A Human's new message, and nothing else, reaches a turn at its next step."
        steers = [
            id
            for id, item in world.oracle(InboxOracle).items.items()
            if (item.bot, item.place, item.due, item.fresh) == (bot, "pending", NOW, True) and item.steers
        ]
        wanted = [] if turn.recovery or turn.step else steers[: max(20 - len(turn.items), 0)]
        delivery = applied.result if isinstance(applied.result, Delivery) else None
        given = [db.admission(bot, item.id).id for item in delivery.items] if delivery else []
        require(
            sorted(given) == wanted and bool(delivery) == bool(wanted), promise, f"The step got {given}, not {wanted}."
        )
        if delivery:
            turn.step = delivery.id
            self._offer(world, turn, given, delivery)

    def _call(self, applied: AppliedJob, world: World, bot: int, turn: ExpectedTurn, call: ToolCall) -> None:
        assert isinstance(call.arguments, dict)
        if call.subagent_id or call.name == "report_to_orchestrator":
            applied.expect("out-of-scope", "A tool outside the caller's scope is refused.")
        elif call.name in ("inbox_read", "inbox_decide"):
            id = applied.before.admission(bot, call.arguments["id"]).id
            self._attend(applied, world.oracle(InboxOracle), turn, id, call.arguments)
        elif call.name == "channel_read":
            inbox = world.oracle(InboxOracle)
            for line in () if applied.code else applied.result.items:
                row = applied.before.admission(bot, line.id)
                if row and row.id in inbox.items and inbox.items[row.id].place == "pending" and row.due_at is not None:
                    self._observe(inbox, turn, row.id)
        elif call.name == "memory_write":
            self._remember(applied, bot, turn)
        elif call.name in world.kernel.own.tools:
            self._own_call(applied, bot, turn, f"{call.name}{call.arguments}", call.arguments["cause"])
        elif call.name != "inbox_list":
            self._change(applied, world, bot, turn, call.name, call.arguments)

    def _attend(
        self, applied: AppliedJob, inbox: InboxOracle, turn: ExpectedTurn, id: int, arguments: dict[str, Any]
    ) -> None:
        item, decision = inbox.items.get(id), arguments.get("decision")
        applied.expect("needs-repair" if item and item.place in ("needs-repair", "halted") else None, FATES)
        if item is None or applied.code:
            return
        if decision is None:
            self._observe(inbox, turn, id)
        elif decision == "deferred":
            inbox.defer(id, wants_slot=bool(arguments["until"]), slot_is_free=applied.before.free_slots > 0)
        else:
            inbox.finish(applied, id, decision)

    def _observe(self, inbox: InboxOracle, turn: ExpectedTurn, id: int) -> None:
        item = inbox.items[id]
        item.place, item.fresh, item.held_for, item.due = "observed", False, None, None
        turn.items += [id] * (id not in turn.items)

    def _remember(self, applied: AppliedJob, bot: int, turn: ExpectedTurn) -> None:
        """A write that comes back must carry the key that it had, for Git to know it by."""
        attached = any(row.bot == bot for row in applied.before.memories)
        applied.expect(None if attached else "out-of-scope", "With no Memory attached there are no Memory tools.")
        if isinstance(applied.result, MemoryUse) and len(turn.items) == 1 and "memory_write" not in turn.calls:
            turn.calls.append("memory_write")
            key = int((applied.result.caller.key or "").split("/")[1])
            first = self.done.setdefault(turn.items[0], {}).setdefault("memory_write", key)
            require(key == first, _ONCE, "A write to Memory came back under a new key.")

    def _own_call(self, applied: AppliedJob, bot: int, turn: ExpectedTurn, key: str, cause_id: str) -> None:
        """Judge a call of an application's tool: when its item comes back, it must change nothing a second time."""
        cause = applied.before.admission(bot, cause_id).id
        changed = any(applied.changed(table) for table in applied.after.tables if table.startswith("app_"))
        if key in self.done.get(cause, {}) and key not in turn.calls:
            require(not (applied.code or changed), _ONCE, f"{key} was made again for i{cause}.")
        if applied.code == "chain-budget":
            turn.over_budget.add(cause)
        elif not applied.code:
            turn.calls += [key] * (key not in turn.calls)
            if changed:
                self.done.setdefault(cause, {})[key] = None

    def _change(
        self, applied: AppliedJob, world: World, bot: int, turn: ExpectedTurn, name: str, arguments: dict[str, Any]
    ) -> None:
        db, key = applied.before, f"{name}{[value for value in arguments.values() if value]}"
        named = db.admission(bot, arguments.get("cause") or arguments.get("answer_to") or arguments.get("to"))
        cause = named.id if named and named.id in turn.items else None
        if applied.code == "assignment-capacity":
            turn.lacking |= {cause: key} if cause else dict.fromkeys(set(turn.items) - turn.lacking.keys())
        elif applied.code == "chain-budget":
            noted = {row.admission for row in applied.after.refused_work if row.code == applied.code}
            turn.over_budget |= noted | ({cause} if cause else set())
        elif not applied.code and name not in ("list_assignments", "inspect_assignment"):
            turn.lacking = dict.fromkeys(turn.lacking)
        if name not in _CHANGES:
            return
        if name == "create_assignment" and not named and (applied.code or applied.events):
            roots = {row.root for row in map(db.admissions.__getitem__, turn.items) if row.state != "delivering"}
            guessed = (applied.code == "cause-required") != (len(roots) > 1)
            require(not guessed, "The Host never guesses whose work a call is.", f"The turn has {len(roots)} roots.")
        earlier = self.done.get(cause or 0, {})
        if key in earlier and key not in turn.calls:
            intent = db.intents.get(earlier[key])
            if intent is None or intent.state != "refused":
                require(not (applied.code or applied.events), _ONCE, f"{name} was made again for i{cause}.")
        if applied.code:
            return
        if not applied.events:
            require(any(db.admissions[id].has_calls for id in turn.items), _ONCE, f"{name} succeeded and did nothing.")
        elif named:
            require(applied.events[0].root == named.root, "Work keeps its root.", f"{name} is under another root.")
        if name == "reply" and applied.events and named:
            told = [effect.message.reply_to for effect in applied.effects if isinstance(effect, Replied)]
            require(told == [f"e{named.root}"], "A reply reaches whoever asked.", f"It went to {told}.")
        if cause:
            turn.calls += [key] * (key not in turn.calls)
            if applied.events:
                intents = applied.added("intents")
                self.done.setdefault(cause, {})[key] = intents[0].id if intents else None

    def _lacking(self, applied: AppliedJob, turn: ExpectedTurn) -> set[int]:
        noted = {row.admission for row in applied.before.refused_work if row.code == "assignment-capacity"}
        return {id for id, call in turn.lacking.items() if call or id in noted}

    def _end(self, applied: AppliedJob, world: World, bot: int, ending: str) -> None:
        turn, inbox = self.open[bot], world.oracle(InboxOracle)
        if turn.aborted:
            return
        lacking = self._lacking(applied, turn)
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
            elif id in turn.over_budget:
                inbox.halt(applied, id)
            elif id in lacking:
                inbox.defer(id, wants_slot=True)
            elif ending == "give-way":
                inbox.send_back(id, "retrying", NOW)
            else:
                inbox.finish(applied, id, "handled")
        if ending == "abort":
            self.open[bot] = ExpectedTurn(turn.id, [], recovery=False, aborted=True)
        else:
            del self.open[bot]
