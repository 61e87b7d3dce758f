"""Slots, keys, stops, delivery and silence."""

from collections import Counter

from attrs import define, field

from ....engines.protocol import Accepted, Finding, Outcome, Role, RunEnded, StepStarted, TurnEnded, TurnStarted
from ....kernel.effects import Deliver
from ..jobs import AppliedJob
from ..snapshots import IN_SLOT, UNSENT, DatabaseState, number
from ..steps import require
from ..world import Oracle, World

MAX_SENDS = 5

Notices = list[tuple[int, str, int | None]]
"""Session, kind and root."""


@define
class Told:
    """What the Host has been told of one Assignment."""

    stopped: bool = False
    turn: str | None = None
    conclusion: str | None = None
    troubled: bool = True
    """Whether it has had no turn yet, or something has gone wrong since its last one began."""
    last_wake: str | None = None
    unstarted: list[str] = field(factory=list)
    sends: dict[int, int] = field(factory=dict)
    """For each unsent intent."""


@define
class AssignmentsOracle(Oracle):
    """The oracle of Assignments. It follows what the Host was told of each, and says which notices are owed."""

    told: dict[int, Told] = field(factory=dict)

    def see(self, applied: AppliedJob, world: World) -> None:
        if applied.job.late or applied.code:
            return
        for row in applied.added("assignments"):
            self.told[row.id] = Told()
        owed: Notices = []
        self._judge_call(applied)
        self._follow_stops(applied, owed)
        self._follow_engine(applied, owed)
        self._follow_intents(applied, world, owed)
        if owed or applied.events:
            self._compare_notices(applied, owed)
        self._judge_liveness(applied)
        for effect in applied.effects:
            if isinstance(effect, Deliver) and effect.session.role == Role.ASSIGNMENT:
                self._judge_send(effect, applied.after, world)

    def check(self, world: World) -> None:
        db = world.db
        for id, session in world.state.sessions.items():
            row = db.session(id)
            if row and world.state.host != "down" and world.state.batch is None and not session.news:
                require(not session.running or row.state in IN_SLOT, 1, f"{id} runs without a slot.")
                if session.is_quiet and world.is_settled:
                    told = self.told[row.id]
                    require(row.state not in IN_SLOT, 10, f"{id} is {row.state}, and nothing will free its slot.")
                    require(told.stopped or not (told.turn or told.unstarted), 9, f"{id} left a request in silence.")
        for row in (row for row in db.intents.values() if row.id not in db.pruned):
            target = world.state.sessions.get(f"s{row.session}")
            has_it = target is not None and f"d{row.id}" in target.log
            if row.state in ("accepted", "entered", "stranded", "refused"):
                require(has_it != (row.state == "refused"), 3, f"d{row.id} is {row.state}, against the engine's log.")
            elif row.state in UNSENT and world.is_settled:
                require(target and (target.effects or target.news), 10, f"Nothing will send d{row.id}.")

    # Commands and calls

    def _judge_call(self, applied: AppliedJob) -> None:
        job, db = applied.job, applied.before
        told = self.told.get(number(job.session_id)) if job.session_id else None
        if told and applied.action == "report_to_orchestrator":
            [event] = applied.events
            require(applied.after.admission(event.bot, event.id), 9, f"e{event.id} reached no Inbox.")
            if event.kind == "ask" or event.label in ("completed", "failed"):
                told.conclusion = event.kind
        elif told and job.work == "router.boundary":
            unsent = [
                id for id, row in db.intents.items() if f"s{row.session}" == job.session_id and row.state in UNSENT
            ]
            waits = applied.result and applied.result >= max(unsent) if unsent else applied.result is None
            require(waits, "A step waits for the requests that were made before it.", f"It waits for {applied.result}.")
        elif applied.action == "create_assignment" and applied.added("assignments"):
            [new] = applied.added("assignments")
            holders = [
                row
                for row in db.rows("assignments")
                if new.key and (row.bot, row.scope, row.key) == (new.bot, new.scope, new.key)
            ]
            require(all(row.state == "stopped" for row in holders), 7, "A key chose the wrong Session.")
        if applied.events:
            requests = {event.id for event in applied.events if event.kind == "request"}
            carried = {intent.request for intent in applied.added("intents")}
            require(requests == carried, 9, "A request was acknowledged, and no intent carries it.")

    def _follow_stops(self, applied: AppliedJob, owed: Notices) -> None:
        job, rows = applied.job, applied.after.assignments
        if applied.action == "stop_assignment":
            self.told[number(applied.arguments["session_id"])].stopped = True
        elif job.work == "assignments.stop_assignment":
            self.told[number(job.args[2])].stopped = True
        elif job.work == "kernel.remove_bot":
            for row in rows.values():
                self.told[row.id].stopped |= bool(applied.after.bots[row.bot].removed)
        elif "assignments" not in applied.changes:
            return
        for id, told in self.told.items():
            state = rows[id].state
            require(told.stopped == (state in ("stopping", "stopped")), 6, f"s{id} is {state}, against its stops.")
        for row in applied.moved("assignments", "stopped"):
            owed.append((row.id, "stopped", None))
            self.told[row.id] = Told(stopped=True)

    # The engine

    def _follow_engine(self, applied: AppliedJob, owed: Notices) -> None:
        job, db = applied.job, applied.before
        for session_id, findings in applied.findings.items():
            if told := self.told.get(number(session_id)):
                for id, finding in findings.items():
                    if finding == Finding.ACCEPTED:
                        self._accepted(told, id, applied)
                self._cut_short(number(session_id), db, owed)
        if job.work != "router.feed" or not (told := self.told.get(session := number(job.args[0].session_id))):
            return
        match event := job.args[0]:
            case Accepted():
                self._accepted(told, event.delivery_id, applied)
            case TurnStarted() | StepStarted():
                told.unstarted = [id for id in told.unstarted if id not in event.delivery_ids]
                if isinstance(event, TurnStarted) and not told.stopped:
                    told.turn, told.conclusion, told.troubled = event.delivery_ids[-1], None, False
            case TurnEnded() if event.turn_id == told.turn and not told.stopped:
                if told.conclusion != "ask":
                    well = told.conclusion or event.outcome == Outcome.COMPLETED
                    kind = "recorded" if told.conclusion else "settled" if well else str(event.outcome)
                    owed.append((session, kind, _root(db, told.turn)))
                    told.troubled |= not well
                told.turn = told.conclusion = None
            case RunEnded() if event.delivery_id == told.last_wake:
                self._cut_short(session, db, owed)

    def _accepted(self, told: Told, id: str, applied: AppliedJob) -> None:
        intent = applied.before.intents[number(id)]
        if intent.state in UNSENT:
            state = applied.after.intents[intent.id].state
            require(state in ("accepted", "stranded"), 3, f"{id} was accepted, and is {state}.")
            if intent.primitive != "inject":
                told.unstarted.append(id)
                told.last_wake = id

    def _cut_short(self, session: int, db: DatabaseState, owed: Notices) -> None:
        told = self.told[session]
        if not told.stopped:
            for root in {_root(db, id) for id in told.unstarted + ([] if told.conclusion else [told.turn]) if id}:
                owed.append((session, "interrupted", root))
                told.troubled = True
            told.turn, told.conclusion, told.last_wake, told.unstarted = None, None, None, []

    def _follow_intents(self, applied: AppliedJob, world: World, owed: Notices) -> None:
        job = applied.job
        found = {id: finding for findings in applied.findings.values() for id, finding in findings.items()}
        for old, new in applied.changed("intents"):
            told, id = self.told[new.session], f"d{new.id}"
            sends = told.sends.get(new.id, 0) if new.state in UNSENT else told.sends.pop(new.id, 0)
            if old is None or old.state == new.state:
                continue
            if new.state in ("refused", "uncertain"):
                require(not told.stopped, 6, f"{id} failed after a stop, and woke its Orchestrator.")
                owed.append((new.session, "delivery-failed", new.root))
                told.troubled |= job.work != "router.refused"
            if (
                new.state == "refused"
                and job.work != "router.refused"
                and not has_uncertain(applied.after, new.session)
            ):
                spent = sends >= (1 if new.answer_to else MAX_SENDS)
                require(found.get(id) == Finding.ABSENT and spent, 3, f"{id} was given up with sends left.")
            elif new.state == "uncertain":
                require(found.get(id) == Finding.UNKNOWN, 3, f"{id} is uncertain, and the engine was not.")
            elif new.state == "superseded":
                require(told.stopped or job.work == "kernel.decide", 9, f"{id} was dropped with no stop.")

    def _compare_notices(self, applied: AppliedJob, owed: Notices) -> None:
        given: Notices = []
        for event in applied.events:
            if event.kind == "notice" and event.session:
                db = applied.after
                wakes = db.admission(event.bot, f"e{event.id}") or db.bots[event.bot].removed
                kind = event.label if wakes else "recorded"
                given.append((event.session, kind, None if kind == "stopped" else event.root))
        for session, kind, _ in Counter(owed) - Counter(given):
            require(False, 9, f"The Orchestrator is owed a notice about s{session} ({kind}), and got none.")
        for session, kind, _ in Counter(given) - Counter(owed):
            require(False, "A notice says what happened.", f"Nothing called for this one about s{session} ({kind}).")

    def _judge_liveness(self, applied: AppliedJob) -> None:
        db = applied.after
        for row in applied.moved("assignments", *IN_SLOT):
            require(db.free_slots >= 0, 1, f"s{row.id} took a slot that was not free.")
        for row in applied.moved("assignments", "idle", "error"):
            wanted = "error" if self.told[row.id].troubled else "idle"
            fair = row.state == wanted or has_uncertain(db, row.id)
            require(fair, "A Session rests in error only after trouble.", f"s{row.id} is {row.state}.")

    def _judge_send(self, effect: Deliver, db: DatabaseState, world: World) -> None:
        id, intent = effect.delivery.id, db.intents[number(effect.delivery.id)]
        told, mode = self.told[intent.session], db.events[intent.request].label
        require(not told.stopped, 6, f"{id} was sent after the stop.")
        is_clear = intent.notice or not has_uncertain(db, intent.session)
        require(is_clear, 3, f"{id} was sent while a request is uncertain, and no Human retried it.")
        held = world.state.host == "halted" or db.setting("paused")
        require(not held, "A Host that is paused or closed sends nothing.", f"{id} was sent.")
        told.sends[intent.id] = sends = told.sends.get(intent.id, 0) + 1
        require(sends <= (1 if intent.answer_to else MAX_SENDS), 3, f"{id} was sent {sends} times.")
        allowed = {"context-update": ["inject"], "next-turn": ["followup"], "next-step": ["steer", "followup"]}[mode]
        require(effect.delivery.primitive in allowed, "A request arrives as its mode says.", f"{id} is {mode}.")
        older = [row for row in db.intents.values() if row.session == intent.session and row.id < intent.id]
        require(all(row.state not in UNSENT for row in older), "Requests arrive in order.", f"{id} overtook one.")


def _root(db: DatabaseState, delivery_id: str | None) -> int | None:
    return int(db.intents[number(delivery_id)].root) if delivery_id else None


def has_uncertain(db: DatabaseState, session: int) -> bool:
    return any(row.state == "uncertain" and row.session == session for row in db.intents.values())
