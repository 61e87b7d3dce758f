"""An Orchestrator's turns: when one begins, what it is given, what it may call, and how it ends."""

from typing import Any

from attrs import define, field

from ....engines.protocol import Delivery, Outcome, Role, RunEnded, StepStarted, ToolCall, TurnEnded, TurnStarted
from ....kernel.effects import Deliver, Replied, UseMemory
from ..picture import number
from ..steps import require
from ..world import Happening, Oracle, World
from .inbox import FATES, NOW, Inbox

_ONCE = "Items that come back never have their work done twice."
_RENEWALS = ("renew_orchestrator", "update_bot")
_CHANGES = ("create_assignment", "send_assignment_request", "reply", "send_dm", "channel_send")


@define
class Turn:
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
class Turns(Oracle):
    open: dict[int, Turn] = field(factory=dict)
    done: dict[int, dict[str, int | None]] = field(factory=dict)
    """For each unfinished item, the changes made for it, with the intent that each began."""
    renewed: set[int] = field(factory=set)

    def see(self, happening: Happening, world: World) -> None:
        job, inbox = happening.job, world.oracle(Inbox)
        if job.late:
            return
        for session_id, findings in happening.findings.items():
            bot = happening.before.sessions[number(session_id)].bot
            if bot in self.open and self.open[bot].id in findings:
                self._end(happening, world, bot, "crash")
                self.open.pop(bot, None)
        if job.session_id and not happening.before.session(job.session_id):
            self._follow(happening, world, happening.before.sessions[number(job.session_id)].bot)
        elif job.work in ("abort_turn", "remove_bot", *_RENEWALS) and not happening.code:
            self._command(happening, world, happening.before.named("bots", job.args[1]).id)
        for effect in happening.effects:
            if isinstance(effect, Deliver) and effect.session.role == Role.ORCHESTRATOR:
                self._begin(happening, world, effect)
        self.done = {id: calls for id, calls in self.done.items() if id in inbox.items}

    def check(self, world: World) -> None:
        if not world.is_settled:
            return
        sessions = world.state.sessions.values()
        for bot in self.open:
            alive = any(not s.is_assignment and world.bot_of(s) == bot and not s.is_quiet for s in sessions)
            require(alive, 10, f"Nothing will end the turn of b{bot}.")
        for id, item in world.oracle(Inbox).items.items():
            if item.due is not None and item.place in ("pending", "retrying"):
                alarm = world.state.alarm
                coming = item.bot in self.open if item.due == NOW else alarm is not None and alarm <= item.due
                require(coming, 10, f"i{id} is due, and nothing will wake its bot.")

    def _command(self, happening: Happening, world: World, bot: int) -> None:
        work, inbox = happening.job.work, world.oracle(Inbox)
        if work in _RENEWALS:
            self.renewed.add(bot)
            return
        if bot in self.open:
            self._end(happening, world, bot, "abort")
        if work == "remove_bot":
            self.open.pop(bot, None)
            for id in [id for id, item in inbox.items.items() if item.bot == bot]:
                inbox.finish(happening, id, "ignored")

    def _begin(self, happening: Happening, world: World, effect: Deliver) -> None:
        db, delivery, session = happening.after, effect.delivery, number(effect.session.session_id)
        bot, inbox = db.sessions[session].bot, world.oracle(Inbox)
        require(bot not in self.open, 4, f"b{bot} was woken in the middle of a turn.")
        held = world.state.host in ("closing", "halted") or db.setting("paused")
        require(not held, "A Host that is paused or closing starts no turn.", f"b{bot} was woken.")
        first = happening.before.orchestrators[bot].session is None
        is_new = session not in happening.before.sessions
        problem = f"b{bot} was woken in {'a new' if is_new else 'its old'} Session."
        require(is_new == (first or bot in self.renewed), "An Orchestrator keeps its Session until renewed.", problem)
        self.renewed.discard(bot)
        turn = self.open[bot] = Turn(delivery.id, [], delivery.recovery)
        ids = [db.admission(bot, item.id).id for item in delivery.items]
        items = [inbox.items[id] for id in ids if id in inbox.items]
        require(any(item.due == NOW for item in items), 5, f"b{bot} was woken with nothing due.")
        for item in items:
            require((item.place == "retrying") == turn.recovery, _ONCE, "A recovery turn holds only what comes back.")
            require(item.place != "retrying" or item.due == NOW, FATES, "An item came back before its time.")
            require(not (turn.recovery and item.failures) or len(ids) == 1, FATES, "A failed item is tried alone.")
        self._offer(world, turn, ids, delivery)

    def _offer(self, world: World, turn: Turn, ids: list[int], delivery: Delivery) -> None:
        for id, given in zip(ids, delivery.items, strict=True):
            item = world.oracle(Inbox).items.get(id)
            require(item and item.place in ("pending", "retrying", "deferred"), 5, f"i{id} was delivered again.")
            assert item
            require(item.text in (None, given.text), "An item shows its latest text.", f"i{id} is out of date.")
            item.place, item.fresh, item.held_for, item.due = "delivering", False, None, None
            turn.items.append(id)

    def _follow(self, happening: Happening, world: World, bot: int) -> None:
        job, turn = happening.job, self.open.get(bot)
        if job.awaited:
            call = happening.call
            live = turn and turn.started and not turn.aborted and turn.id == (call.turn_id if call else job.args[1])
            if happening.code == "invalid-arguments":
                return
            if not (turn and live):
                happening.expect("turn-ended", 4)
            elif call:
                require(happening.code != "turn-ended", 4, "A call of the open turn was refused.")
                self._call(happening, world, bot, turn, call)
            else:
                happening.expect(None, 4)
                if job.work == "boundary":
                    self._step(happening, world, bot, turn)
        elif turn is None:
            return
        elif job.work == "cancelled" and job.args[0].turn_id == turn.id:
            del self.open[bot]
        elif job.work == "refused" and job.args[1] == turn.id:
            self._end(happening, world, bot, "fail")
        elif job.work == "feed" and not turn.aborted:
            self._event(happening, world, bot, turn)

    def _event(self, happening: Happening, world: World, bot: int, turn: Turn) -> None:
        match event := happening.job.args[0]:
            case TurnStarted() | StepStarted() if event.delivery_ids[-1] in (turn.id, turn.step):
                turn.started, turn.step = True, None
                for item in filter(None, map(world.oracle(Inbox).items.get, turn.items)):
                    item.place = "observed" if item.place == "delivering" else item.place
            case TurnEnded() if event.turn_id == turn.id:
                refused = {"assignment-capacity": self._lacking(happening, turn), "chain-budget": turn.over_budget}
                gave_way = refused.get(event.code or "")
                ending = {Outcome.COMPLETED: "finish", Outcome.INTERRUPTED: "crash"}.get(event.outcome)
                self._end(happening, world, bot, ending or ("give-way" if gave_way else "fail"))
            case RunEnded() if event.delivery_id == turn.id:
                self._end(happening, world, bot, "crash")

    def _step(self, happening: Happening, world: World, bot: int, turn: Turn) -> None:
        db, promise = happening.before, "A Human's new message, and nothing else, reaches a turn at its next step."
        steers = [
            id
            for id, item in world.oracle(Inbox).items.items()
            if (item.bot, item.place, item.due, item.fresh) == (bot, "pending", NOW, True) and item.steers
        ]
        wanted = [] if turn.recovery or turn.step else steers[: max(20 - len(turn.items), 0)]
        delivery = happening.result if isinstance(happening.result, Delivery) else None
        given = [db.admission(bot, item.id).id for item in delivery.items] if delivery else []
        require(
            sorted(given) == wanted and bool(delivery) == bool(wanted), promise, f"The step got {given}, not {wanted}."
        )
        if delivery:
            turn.step = delivery.id
            self._offer(world, turn, given, delivery)

    def _call(self, happening: Happening, world: World, bot: int, turn: Turn, call: ToolCall) -> None:
        assert isinstance(call.arguments, dict)
        if call.subagent_id or call.name == "report_to_orchestrator":
            happening.expect("out-of-scope", "A tool outside the caller's scope is refused.")
        elif call.name in ("inbox_read", "inbox_decide"):
            id = happening.before.admission(bot, call.arguments["id"]).id
            self._attend(happening, world.oracle(Inbox), turn, id, call.arguments)
        elif call.name == "channel_read":
            inbox = world.oracle(Inbox)
            for line in () if happening.code else happening.result.items:
                row = happening.before.admission(bot, line.id)
                if row and row.id in inbox.items and inbox.items[row.id].place == "pending" and row.due_at is not None:
                    self._observe(inbox, turn, row.id)
        elif call.name == "memory_write":
            self._remember(happening, bot, turn)
        elif call.name != "inbox_list":
            self._change(happening, world, bot, turn, call.name, call.arguments)

    def _attend(self, happening: Happening, inbox: Inbox, turn: Turn, id: int, arguments: dict[str, Any]) -> None:
        item, decision = inbox.items.get(id), arguments.get("decision")
        happening.expect("needs-repair" if item and item.place in ("needs-repair", "halted") else None, FATES)
        if item is None or happening.code:
            return
        if decision is None:
            self._observe(inbox, turn, id)
        elif decision == "deferred":
            inbox.defer(id, wants_slot=bool(arguments["until"]), slot_is_free=happening.before.free_slots > 0)
        else:
            inbox.finish(happening, id, decision)

    def _observe(self, inbox: Inbox, turn: Turn, id: int) -> None:
        item = inbox.items[id]
        item.place, item.fresh, item.held_for, item.due = "observed", False, None, None
        turn.items += [id] * (id not in turn.items)

    def _remember(self, happening: Happening, bot: int, turn: Turn) -> None:
        """A write that comes back must carry the key that it had, for Git to know it by."""
        attached = any(row.bot == bot for row in happening.before.memories)
        happening.expect(None if attached else "out-of-scope", "With no Memory attached there are no Memory tools.")
        if isinstance(happening.result, UseMemory) and len(turn.items) == 1 and "memory_write" not in turn.calls:
            turn.calls.append("memory_write")
            key = int((happening.result.caller.key or "").split("/")[1])
            first = self.done.setdefault(turn.items[0], {}).setdefault("memory_write", key)
            require(key == first, _ONCE, "A write to Memory came back under a new key.")

    def _change(
        self, happening: Happening, world: World, bot: int, turn: Turn, name: str, arguments: dict[str, Any]
    ) -> None:
        db, key = happening.before, f"{name}{[value for value in arguments.values() if value]}"
        named = db.admission(bot, arguments.get("cause") or arguments.get("answer_to") or arguments.get("to"))
        cause = named.id if named and named.id in turn.items else None
        if happening.code == "assignment-capacity":
            turn.lacking |= {cause: key} if cause else dict.fromkeys(set(turn.items) - turn.lacking.keys())
        elif happening.code == "chain-budget":
            noted = {row.admission for row in happening.after.refused_work if row.code == happening.code}
            turn.over_budget |= noted | ({cause} if cause else set())
        elif not happening.code and name not in ("list_assignments", "inspect_assignment"):
            turn.lacking = dict.fromkeys(turn.lacking)
        if name not in _CHANGES:
            return
        if name == "create_assignment" and not named and (happening.code or happening.events):
            roots = {row.root for row in map(db.admissions.__getitem__, turn.items) if row.state != "delivering"}
            guessed = (happening.code == "cause-required") != (len(roots) > 1)
            require(not guessed, "The Host never guesses whose work a call is.", f"The turn has {len(roots)} roots.")
        earlier = self.done.get(cause or 0, {})
        if key in earlier and key not in turn.calls:
            intent = db.intents.get(earlier[key])
            if intent is None or intent.state != "refused":
                require(not (happening.code or happening.events), _ONCE, f"{name} was made again for i{cause}.")
        if happening.code:
            return
        if not happening.events:
            require(any(db.admissions[id].has_calls for id in turn.items), _ONCE, f"{name} succeeded and did nothing.")
        elif named:
            require(happening.events[0].root == named.root, "Work keeps its root.", f"{name} is under another root.")
        if name == "reply" and happening.events and named:
            told = [effect.message.reply_to for effect in happening.effects if isinstance(effect, Replied)]
            require(told == [f"e{named.root}"], "A reply reaches whoever asked.", f"It went to {told}.")
        if cause:
            turn.calls += [key] * (key not in turn.calls)
            if happening.events:
                intents = happening.added("intents")
                self.done.setdefault(cause, {})[key] = intents[0].id if intents else None

    def _lacking(self, happening: Happening, turn: Turn) -> set[int]:
        noted = {row.admission for row in happening.before.refused_work if row.code == "assignment-capacity"}
        return {id for id, call in turn.lacking.items() if call or id in noted}

    def _end(self, happening: Happening, world: World, bot: int, ending: str) -> None:
        turn, inbox = self.open[bot], world.oracle(Inbox)
        if turn.aborted:
            return
        lacking = self._lacking(happening, turn)
        for id in dict.fromkeys(turn.items):
            place = inbox.items[id].place if id in inbox.items else None
            if place not in ("delivering", "observed"):
                continue
            if ending in ("fail", "crash"):
                inbox.fail(happening, id, world.state.now, crashed=ending == "crash")
            elif place == "delivering":
                inbox.send_back(id, "pending", NOW)
            elif ending == "abort":
                inbox.finish(happening, id, "ignored")
            elif id in turn.over_budget:
                inbox.halt(happening, id)
            elif id in lacking:
                inbox.defer(id, wants_slot=True)
            elif ending == "give-way":
                inbox.send_back(id, "retrying", NOW)
            else:
                inbox.finish(happening, id, "handled")
        if ending == "abort":
            self.open[bot] = Turn(turn.id, [], recovery=False, aborted=True)
        else:
            del self.open[bot]
