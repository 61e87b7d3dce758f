"""What is said is what is stored: once, by its author, in its place, and as part of the right work."""

from typing import Any

from attrs import astuple, define, field

from ....engines.protocol import Role
from ....providers.protocol import InboundEdit, InboundMessage
from ..jobs import AppliedJob
from ..snapshots import DatabaseState, number
from ..steps import Violation, require
from ..world import Oracle, World
from .assignments import AssignmentsOracle
from .ledger import CHANGES, LedgerOracle
from .reach import home_of, seat_for, seat_of
from .turns import TurnsOracle
from .views import detail_of

DAY_SECONDS, EXCHANGE_SECONDS = 86_400.0, 3600.0

Columns = dict[str, Any]

_STORED = "What is said is stored once, with its author, its place and the work that it belongs to."
_POSTS = ("posts.send_dm", "posts.post", "posts.emit")


@define
class ContentsOracle(Oracle):
    """The oracle of the Source Events and Sessions that each command and call stores, and of the ids it returns."""

    keys: dict[str, tuple[str, object]] = field(factory=dict)
    """For each idempotency key with its scope, what was said under it, and the id that was returned."""
    early: dict[tuple[str, str], dict[tuple[str, str], float]] = field(factory=dict)
    """By chat and message, the kind and text of each revision that came before its message, and when."""

    def see(self, applied: AppliedJob, world: World) -> None:
        job, db, now = applied.job, applied.after, world.state.now
        for event in applied.events:
            cause = db.events.get(event.cause)
            _require(
                event, at=now, **{"chain": cause.chain} if cause else {"root": event.id, "chain": event.id, "hops": 0}
            )
        for row in applied.added("sessions"):
            bot, has_memory = db.bots[row.bot], any(each.bot == row.bot for each in db.memories)
            own = {"model": bot.model, "instructions": bot.instructions} if row.role == Role.ORCHESTRATOR else {}
            _require(row, has_persona=has_memory, **own)
        if applied.code or not job.awaited or self._is_repeated(applied):
            return
        if job.work == "ingress.ingest":
            self._judge_ingest(applied, job.args[1], now)
        elif job.actor:
            _judge_command(applied, world)
        elif applied.call and not world.oracle(LedgerOracle).earlier(applied, world):
            _judge_call(applied, world, db.sessions[number(applied.call.session_id)])

    def conflicts(self, applied: AppliedJob) -> bool:
        """Whether a command's idempotency key was used for something else."""
        key, said = _keyed(applied)
        return key in self.keys and self.keys[key][0] != said

    def _is_repeated(self, applied: AppliedJob) -> bool:
        key, said = _keyed(applied)
        id = getattr(applied.result, "public_id", applied.result)
        if key in self.keys:
            is_same = id == self.keys[key][1] and not applied.changes
            require(is_same, "What is repeated under its idempotency key happens once.", f"It gave {id}.")
            return True
        if key:
            self.keys[key] = said, id
        return False

    def _judge_ingest(self, applied: AppliedJob, event: Any, now: float) -> None:
        db, account = applied.before, applied.before.accounts[max(applied.before.accounts)]
        chats = [id for id, row in db.conversations.items() if (row.owner, row.name) == (account.id, event.chat_id)]
        said = [each for each in db.events.values() if each.conversation in chats and each.kind == "message"]
        by_id = {detail_of(each).get("message_id"): each for each in said}
        known, place = by_id.get(event.message_id), (event.chat_id, event.message_id)

        def is_heard(sender: str) -> bool:
            return not db.allowed.keys().isdisjoint(
                [(account.id, "chat", event.chat_id), (account.id, "sender", sender)]
            )

        if not isinstance(event, InboundMessage):
            kind, text = ("edit", event.text) if isinstance(event, InboundEdit) else ("recall", "")
            if known is None:
                self.early.setdefault(place, {})[kind, text] = now
            elif not any((e.label, e.text) == (kind, text) for e in db.revisions(known.id)) and (
                kind == "recall" or is_heard(known.actor_id.partition(":")[2])
            ):
                return _require_one(applied, **_revision_of(known, kind, text), placed=event.at)
        elif not (known or event.sender.is_self):
            early = self.early.pop(place, {})
            if is_heard(event.sender.id):
                ours = _continued(db, said, f"{account.name}:{event.sender.id}", now) if event.sender.is_bot else None
                chat, quoted = {"kind": "chat", "owner": account.id, "name": event.chat_id}, by_id.get(event.reply_to)
                _require_one(
                    applied,
                    kind="message",
                    text=event.text,
                    placed=event.at,
                    thread=event.thread_id,
                    actor_id=f"{account.name}:{event.sender.id}",
                    cause=ours and ours.id,
                    actor_kind="bot" if event.sender.is_bot else "human",
                    hops=ours.hops + 1 if ours else 0,
                    reply_to=quoted.id if event.reply_to and quoted and quoted.id not in db.pruned else None,
                )
                message, *revisions = applied.events
                _require(applied.after.conversations[message.conversation], **chat)
                mentions = [db.bots[account.bot].name] if event.mentioned else None
                channel = None if event.direct else f"{account.name}:{event.chat_id}"
                _require_detail(message, mentions=mentions, channel=channel, sender=event.sender.name)
                stored, owed = (
                    {(e.label, e.text) for e in revisions},
                    {r for r in early if early[r] >= now - DAY_SECONDS},
                )
                return require(
                    owed <= stored <= early.keys(), _STORED, f"Its early revisions are {stored}, not {owed}."
                )
            noted = any((row.sender, row.chat) == (event.sender.id, event.chat_id) for row in applied.after.strangers)
            require(noted, "A stranger is listed.", f"{event.sender.id} is not.")
        return require(not applied.events, _STORED, "It was stored, though it is repeated or is not to be heard.")


def _keyed(applied: AppliedJob) -> tuple[str, str]:
    """A command's idempotency key with its scope, or an empty one; and what the command says."""
    work, args = applied.job.work, applied.job.args
    if work == "posts.send_dm" and args[1].key:
        return f"{applied.before.bot(args[0]).id}/{args[1].key}", args[1].text
    return (args[1], repr(args[0])) if work == "own_rows.fire" and args[1] else ("", "")


def _continued(db: DatabaseState, said: list[Any], sender: str, now: float) -> Any:
    """The recent message of our bot's whose chain an outside bot's message continues, if any."""
    if said := [event for event in said if event.id not in db.pruned]:
        last = max(said, key=lambda event: (event.placed, event.id))
        ours = db.events.get(last.cause) if "message_id" in detail_of(last) else last
    else:
        answers = (e for e in reversed(db.events.values()) if e.placed and "message_id" not in detail_of(e))
        ours = next((e for e in answers if e.reply_to and db.events[e.reply_to].actor_id == sender), None)
    return ours if ours and ours.id not in db.pruned and ours.at >= now - EXCHANGE_SECONDS else None


def _judge_command(applied: AppliedJob, world: World) -> None:
    db, work, args = applied.after, applied.job.work, applied.job.args
    if work in _POSTS:
        post, parent = args[work != "posts.emit"], db.find("events", "e", args[2] if work == "posts.post" else None)
        thread = parent and (parent.thread or f"e{parent.id}")
        _require_one(applied, **_by(*astuple(post.actor)), kind="message", text=post.text, cause=None, thread=thread)
        _require(event := applied.events[0], reply_to=parent and parent.id)
        attachments = [list(astuple(each)) for each in post.attachments] or None
        channel = args[0] if work == "posts.post" else None
        _require_detail(event, mentions=list(post.mentions) or None, attachments=attachments, channel=channel)
        place = {"owner": db.bot(args[0]).id} if work == "posts.send_dm" else {}
        _require(db.conversations[event.conversation], name=channel or post.actor.id, **place)
    elif work == "revisions.revise_own":
        _require_one(applied, **_revision_of(db.events[number(args[1])], args[2], args[3]))
    elif work == "assignments.answer":
        ask = db.events[number(args[1])]
        answer = {"kind": "request", "text": args[2], "about": ask.id, "session": ask.session, "label": "next-step"}
        _require_one(applied, **answer, **_by(*astuple(args[0])), cause=ask.id, root=ask.root)
    elif work == "own_rows.fire":
        firing, row = args[0], applied.result
        stored = db.tables[row.table_name][row.id]
        _require(stored, state=row.state, **{"bot": db.bot(firing.bot).id} if firing.bot else {})
        _require(stored, **{"root": db.events[number(firing.cause)].root} if firing.cause else {})
        return
    else:
        return
    require(applied.result == f"e{applied.events[0].id}", _STORED, f"{work} returned {applied.result}.")


def _judge_call(applied: AppliedJob, world: World, session: Any) -> None:
    db, name, given, bot = applied.after, applied.action, applied.arguments, applied.after.bots[session.bot]
    for row in (row for table in world.kernel.own.tables for row in applied.added(table.name)):
        _require(row, bot=bot.id)
    if name == "stop_assignment":
        _require_result(applied, given["session_id"], db.session(given["session_id"]).state)
    elif name == "report_to_orchestrator":
        request = db.events[db.intents[number(world.oracle(AssignmentsOracle).told[session.id].turn or "")].request]
        report = {
            "kind": "ask" if given["expects_reply"] else "report",
            "label": given["state"],
            "text": given["summary"],
        }
        origin = {"cause": request.id, "root": request.root, "hops": request.hops}
        _require_one(applied, **report, **origin, **_by(f"s{session.id}", "assignment"), session=session.id, bot=bot.id)
        _require_detail(applied.events[0], artifacts=list(given["artifacts"]) or None)
        ends_turn = given["expects_reply"] or given["state"] in ("completed", "failed")
        _require_result(applied, f"e{applied.events[0].id}", ends_turn)
    elif name in CHANGES:
        turn = world.oracle(TurnsOracle).open[seat_of(db, session)]
        cause = turn.cause_of(applied)
        hops = max(db.events[row.event].hops for row in (cause, *turn.seen(applied.before)))
        text = given.get("text", given.get("purpose"))
        _require_one(applied, **_by(bot.name, "bot"), bot=bot.id, text=text, cause=cause.event, root=cause.root)
        if name in ("create_assignment", "send_assignment_request"):
            _judge_request(applied, hops)
        else:
            _judge_message(applied, bot.id, hops)


def _judge_request(applied: AppliedJob, hops: int) -> None:
    given, event = applied.arguments, applied.events[0]
    ask = given.get("answer_to") and number(given["answer_to"])
    _require(
        event, kind="request", hops=hops, about=ask, label="next-step" if ask else given.get("mode") or "next-turn"
    )
    if applied.action == "send_assignment_request":
        _require(event, session=number(given["session_id"]))
        return _require_result(applied, given["session_id"], f"e{event.id}")
    _require(
        applied.after.assignments[event.session],
        bot=event.bot,
        scope=seat_for(applied.after, event.bot, event.root).scope,
        key=given["continuity_key"],
    )
    for row in applied.added("sessions"):
        _require(row, id=event.session, bot=event.bot, purpose=event.id, model=given["model"], memory=given["memory"])
        _require(
            row,
            workspace=given["workspace"] and number(given["workspace"]),
            source=(given["read_channel"] and event.root) or None,
        )
        require(bool(row.dependencies) == bool(given["dependencies"]), _STORED, f"s{row.id} has other dependencies.")
    return _require_result(applied, f"s{event.session}", not applied.added("sessions"))


def _judge_message(applied: AppliedJob, bot: int, hops: int) -> None:
    db, given, event = applied.after, applied.arguments, applied.events[0]
    place, parent = db.conversations[event.conversation], db.events[event.root] if applied.action == "reply" else None
    others = [db.bots[row.bot] for row in db.bot_members if row.conversation == place.id and row.bot != bot]
    is_hop = place.kind == "peers" or (place.kind == "channel" and not all(row.removed for row in others))
    thread = parent and (parent.thread or (f"e{parent.id}" if place.kind == "channel" else None))
    thread = f"c{home_of(db, event.root)}" if place.kind == "peers" else thread
    _require(event, kind="message", hops=hops + is_hop, reply_to=parent and parent.id, thread=thread)
    _require_detail(event, mentions=list(given.get("mentions", ())) or None)
    if applied.action == "send_dm":
        to = [row.name for row in others] or [row.human for row in db.human_members if row.conversation == place.id]
        require(to == [given["to"]] and (place.id, bot) in db.bot_members, _STORED, f"e{event.id} went to {to}.")
    else:
        _require(event, conversation=parent.conversation if parent else db.channel(bot, given["channel"]).id)
    if place.kind == "chat":
        latest = max(
            each.placed for each in db.rows("events") if (each.conversation, each.kind) == (place.id, "message")
        )
        _require(event, placed=max(latest, event.at))
    _require_result(applied, f"e{event.id}")


def _revision_of(message: Any, kind: str, text: str) -> Columns:
    same = {name: getattr(message, name) for name in ("actor_id", "actor_kind", "conversation", "hops")}
    return same | {"kind": "revision", "label": kind, "text": text, "about": message.id, "root": message.id}


def _by(id: str, kind: str) -> Columns:
    return {"actor_id": id, "actor_kind": kind}


def _require_one(applied: AppliedJob, **columns: object) -> None:
    require(applied.events, _STORED, f"{applied.action} succeeded, and stored nothing.")
    _require(applied.events[0], **columns)


def _require(row: Any, **columns: object) -> None:
    for name, wanted in columns.items():
        if (stored := getattr(row, name)) != wanted:
            raise Violation(_STORED, f"The {name} of {row.id} in {type(row).__name__} is {stored}, not {wanted}."[:300])


def _require_detail(event: Any, **details: object) -> None:
    stored = {name: detail_of(event).get(name) for name in details}
    require(stored == details, _STORED, f"e{event.id} has {stored}, not {details}.")


def _require_result(applied: AppliedJob, *values: object) -> None:
    promise = "A call's result says what it did."
    require(astuple(applied.result) == values, promise, f"{applied.action} gave {applied.result}, not {values}.")
