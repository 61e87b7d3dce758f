"""Refusals: a call or a command is refused exactly when there is a reason, and with the code of one of its reasons."""

from collections.abc import Iterator
from typing import Any

from attrs import fields_dict

from ....modules.inbox.policy import Draft
from ..jobs import AppliedJob
from ..snapshots import IN_SLOT, DatabaseState, number
from ..steps import Violation
from ..world import MODEL, Oracle, World
from .asks import AsksOracle
from .assignments import AssignmentsOracle, has_uncertain
from .contents import ContentsOracle
from .ledger import CHANGES, LedgerOracle
from .reach import Seat, home_of, human_of, may_read, may_write, seat_for, seat_of
from .scopes import ScopesOracle
from .talk import REQUESTS, TalkOracle
from .turns import TurnsOracle
from .views import detail_of, tools_of

ANY = "*"
"""Among the reasons, it says that an application's own code may refuse with any code, or not at all."""
NOBODY = "nobody"

Reasons = Iterator[Any]
"""The code of each reason that applies. Whatever is false stands for one that does not."""

_INVARIANTS = {"assignment-capacity": 1, "ask-not-open": 2, "answer-pending": 2, "needs-repair": 3, "turn-ended": 4}
_INVARIANTS |= {"assignment-stopped": 6, "key-busy": 7, "chain-budget": 12}
_REFUSALS = "A call or a command is refused when it names what it may not use, or is malformed, and only for a reason."


class RefusalsOracle(Oracle):
    """The oracle of refusals. It runs before those that it asks, so they tell it how things stood before the job."""

    def see(self, applied: AppliedJob, world: World) -> None:
        job, code = applied.job, applied.code
        if not job.awaited:
            return
        reasons = [each for each in (_of_agent if job.session_id else _of_command)(applied, world) if each]
        wanted = next((each for each in reasons if each != ANY), None)
        if {code, ANY}.isdisjoint(reasons) if code else wanted:
            got, owed = (f"refused as `{each}`" if each else "allowed" for each in (code, wanted))
            promise = _INVARIANTS.get(wanted or code or "", _REFUSALS)
            given = [value for value in applied.arguments.values() if value] if applied.call else job.args
            detail = f" It was given {str(given)[:200]}." if promise == _REFUSALS else ""
            raise Violation(promise, f"{applied.action} was {got}, not {owed}.{detail}")


def _of_agent(applied: AppliedJob, world: World) -> Reasons:
    db, call = applied.before, applied.call
    session, turn_id = db.sessions[number(applied.job.session_id or "")], call.turn_id if call else applied.job.args[1]
    tool: Any = call and world.kernel.tools.get(call.name)
    told, turn = (
        world.oracle(AssignmentsOracle).told.get(session.id),
        world.oracle(TurnsOracle).open.get(seat_of(db, session)),
    )
    if call and not (tool and applied.arguments.keys() == fields_dict(tool).keys()):
        yield "invalid-arguments" if tool else "unknown-tool"
    elif told and told.stopped:
        yield "assignment-stopped"
    elif (told.conclusion or told.turn != turn_id) if told else not (turn and turn.is_live and turn.id == turn_id):
        yield "turn-ended"
    elif call is None:
        return
    elif call.subagent_id or call.name not in tools_of(world, db, session):
        yield "out-of-scope"
    elif world.oracle(LedgerOracle).earlier(applied, world):
        return
    elif call.name in world.kernel.own.tools:
        yield ANY
    else:
        yield applied.arguments.get("limit") == 0 and "invalid-arguments"
        yield applied.arguments.get("cursor") and "invalid-cursor"
        yield from (_of_assignment if told else _of_orchestrator)(applied, world, session)


def _of_assignment(applied: AppliedJob, world: World, session: Any) -> Reasons:
    db, given = applied.before, applied.arguments
    if applied.action == "channel_read":
        yield given["channel"] and "invalid-arguments"
        place = db.channel(session.bot, f"c{db.events[session.source].conversation}")
        yield not (place and may_read(db, seat_of(db, session), place)) and "not-found"
    elif given.get("expects_reply"):
        yield given["state"] not in ("blocked", "waiting-human") and "invalid-arguments"


def _of_orchestrator(applied: AppliedJob, world: World, session: Any) -> Reasons:
    db, name, given, bot = applied.before, applied.action, applied.arguments, session.bot
    seat = seat_of(db, session)
    named = given.get("cause") or given.get("id") or (name == "reply" and given["to"])
    item: Any = named and db.admission(bot, named)
    target, ask = db.find("assignments", "s", given.get("session_id")), db.find("asks", "e", given.get("answer_to"))
    is_asked = ask and (seat_for(db, bot, ask.root) == seat or (ask.id, seat) in world.oracle(ScopesOracle).passed)
    is_known = _bot_of(target) == bot and bool(target.scope == seat.scope or (is_asked and ask.session == target.id))
    if target and name == "send_assignment_request":
        held = world.oracle(TurnsOracle).open[seat].seen(db)
        is_known |= any(row.session == target.id and db.events[row.event].kind == "notice" for row in held)
    if "session_id" in given and not is_known:
        yield "not-found"
        return
    if given.get("answer_to"):
        yield given["mode"] == "context-update" and "invalid-arguments"
        if ask is None or ask.session != target.id or not is_asked:
            yield "not-found" if ask and ask.session == target.id else "ask-not-open"
            return
        yield _of_answer(db, ask)
    if named and not (item and item.id not in db.pruned and seat_for(db, bot, item.root) == seat):
        yield "not-found"
        return
    if name in CHANGES:
        item = world.oracle(TurnsOracle).open[seat].cause_of(applied)
        yield item is None and "cause-required"
    if item and name in ("create_assignment", "send_assignment_request"):
        yield world.oracle(TalkOracle).chain(db.events[item.event].chain).requests >= REQUESTS and "chain-budget"
    match name:
        case "create_assignment":
            yield from _of_create(db, seat, item and home_of(db, item.root), given)
        case "send_assignment_request":
            yield _of_request(db, target, wakes=given["mode"] != "context-update")
        case "inbox_read" | "inbox_decide":
            yield item.state in ("needs-repair", "halted") and "needs-repair"
            yield given.get("until") and given["decision"] != "deferred" and "invalid-arguments"
        case "read_artifact":
            event = db.events[item.event]
            yield given["path"] not in detail_of(event).get("artifacts", ()) and "not-found"
            grant = event.session and db.grants.get(db.sessions[event.session].workspace)
            yield (not grant or grant.revoked) and "grant-required"
        case "read_attachment":
            names = [each[1] for each in detail_of(db.events[item.event]).get("attachments", ())]
            yield (given["name"] not in names or db.is_recalled(item.event)) and "not-found"
        case "channel_read":
            place = db.channel(bot, given["channel"])
            yield not (place and may_read(db, seat, place)) and (
                "not-found" if given["channel"] else "invalid-arguments"
            )
        case "reply":
            place = db.conversations[db.events[item.root].conversation]
            yield place.kind == "channel" and (place.id, bot) not in db.bot_members and "not-a-member"
            yield from _of_message(applied, world, bot, place)
        case "channel_send":
            place = db.channel(bot, given["channel"])
            is_near = place and (may_write(db, seat, place) or _is_allowed(applied, world, bot, place.title))
            yield from _of_message(applied, world, bot, place) if is_near else ["not-found"]
        case "send_dm":
            yield given["to"] == db.bots[bot].name and "invalid-arguments"
            is_near = (
                not seat.scope or given["to"] == human_of(db, seat) or _is_allowed(applied, world, bot, given["to"])
            )
            is_human = is_near and any(row.human == given["to"] for row in db.human_members)
            yield not (db.bot(given["to"]) or is_human) and "not-found"
            yield _of_policy(applied, world, bot, given["to"])


def _of_create(db: DatabaseState, seat: Seat, home: int | None, given: dict[str, Any]) -> Reasons:
    bot = seat.bot
    yield not given["purpose"].strip() and "invalid-arguments"
    for row in db.rows("assignments"):
        if row.key and (row.bot, row.scope, row.key) == (*seat, given["continuity_key"]) and row.state != "stopped":
            yield "key-busy" if row.state in IN_SLOT else _of_request(db, row, wakes=True)
            return
    grant = db.find("grants", "g", given["workspace"])
    yield (
        given["workspace"]
        and (_bot_of(grant) != bot or grant.revoked or grant.conversation not in (0, home))
        and "grant-required"
    )
    yield given["model"] not in (None, MODEL) and "model-not-allowed"
    yield given["memory"] and not any(row.bot == bot for row in db.memories) and "memory-not-attached"
    yield db.free_slots <= 0 and "assignment-capacity"


def _of_request(db: DatabaseState, assignment: Any, *, wakes: bool) -> str | None:
    if assignment.state in ("stopping", "stopped"):
        return "assignment-stopped"
    if has_uncertain(db, assignment.id):
        return "needs-repair"
    return "assignment-capacity" if wakes and assignment.state not in IN_SLOT and db.free_slots <= 0 else None


def _of_answer(db: DatabaseState, ask: Any) -> str | None:
    if ask.state != "open":
        return "answer-pending" if ask.state == "answering" else "ask-not-open"
    return _of_request(db, db.assignments[ask.session], wakes=True)


def _of_message(applied: AppliedJob, world: World, bot: int, place: Any) -> Reasons:
    db, is_reply, to = applied.before, applied.action == "reply", place.title
    yield from _of_mentions(db, place, applied.arguments.get("mentions", ()))
    if place.kind == "chat":
        yield not (db.accounts[place.owner].replies if is_reply else db.accounts[place.owner].sends) and "not-supported"
        granted = any(row.conversation == place.id and not row.revoked for row in db.service_grants.values())
        yield not (is_reply or granted) and "grant-required"
    elif place.kind == "peers":
        to = next(db.bots[row.bot].name for row in db.bot_members if row.conversation == place.id and row.bot != bot)
    yield _of_policy(applied, world, bot, to)


def _of_policy(applied: AppliedJob, world: World, bot: int, to: str) -> object:
    draft = Draft(applied.before.bots[bot].name, to, applied.arguments["text"], applied.action == "reply")
    return world.policy.forbid and world.policy.forbid(draft) and "policy-denied"


def _is_allowed(applied: AppliedJob, world: World, bot: int, to: str) -> object:
    draft = Draft(applied.before.bots[bot].name, to, applied.arguments["text"], is_reply=False)
    return world.policy.allow and world.policy.allow(draft)


def _of_mentions(db: DatabaseState, place: Any, names: tuple[str, ...]) -> Reasons:
    for name in names:
        is_there = (place.id, name) in db.human_members or (
            db.bot(name) and (place.id, db.bot(name).id) in db.bot_members
        )
        yield not (place.kind == "channel" and is_there) and "invalid-arguments"


def _of_command(applied: AppliedJob, world: World) -> Reasons:
    db, work, args = applied.before, applied.job.work, applied.job.args
    gone = {NOBODY, *(row.name for row in db.bots.values() if not db.bot(row.name))}
    named = [name for arg in args for name in (arg if type(arg) is tuple else [arg]) if isinstance(name, str)]
    owners = [db.bots[row.bot].name for row in db.accounts.values() if not db.bots[row.bot].removed]
    needs_account = work in ("accounts.set_allowed", "accounts.grant", "ingress.ingest")
    if (work != "kernel.add_bot" and not gone.isdisjoint(named)) or (needs_account and not owners):
        yield "not-found"
        return
    yield world.oracle(ContentsOracle).conflicts(applied) and "idempotency-conflict"
    match work, args:
        case "assignments.answer", (_, id, _):
            yield _of_answer(db, ask) if (ask := db.find("asks", "e", id)) else "not-found"
        case "assignments.stop_assignment", (_, bot, id):
            row = db.find("assignments", "s", id)
            yield (row is None or (bot and row.bot != db.bot(bot).id)) and "not-found"
        case "kernel.decide", (_, id, ruling):
            yield from _of_decision(db, world, id, is_retry=ruling == "retry")
        case (("grants.revoke" | "accounts.revoke"), (_, id)):
            yield db.find("grants" if work == "grants.revoke" else "service_grants", "g", id) is None and "not-found"
        case "accounts.bind", (_, bot, _):
            yield owners and owners != [bot] and "account-in-use"
        case "memories.attach", (_, bot, repository):
            yield any(row.bot == db.bot(bot).id and row.repository != repository.id for row in db.memories) and (
                "memory-attached"
            )
        case ("channels.set_mode", (_, bot, channel, _)):
            yield db.channel(db.bot(bot).id, channel) is None and "not-found"
        case ("channels.set_wake_policy", (_, bot, _, modes)):
            yield any(db.channel(db.bot(bot).id, channel) is None for channel in modes) and "not-found"
        case "posts.post", (channel, post, parent_id):
            place = next(row for row in db.conversations.values() if (row.kind, row.name) == ("channel", channel))
            parent = db.find("events", "e", parent_id)
            yield (place.id, post.actor.id) not in db.human_members and "not-a-member"
            yield (
                parent_id
                and not (parent and (parent.kind, parent.conversation) == ("message", place.id))
                and "not-found"
            )
            yield from _of_mentions(db, place, post.mentions)
        case "revisions.revise_own", (actor, id, *_):
            if (message := db.find("events", "e", id)) is None or message.kind != "message":
                yield "not-found"
            else:
                yield (
                    (message.actor_id, message.actor_kind) != (actor.id, "human") or message.placed
                ) and "not-the-author"
                yield db.is_recalled(message.id) and "recalled"
        case "own_rows.fire", _:
            yield ANY


def _of_decision(db: DatabaseState, world: World, id: str, *, is_retry: bool) -> Reasons:
    if row := db.find("admissions", "i", id) or db.find("outbox", "o", id):
        yield row.state not in ("needs-repair", "halted", "unknown-outcome") and "repair-closed"
    elif (intent := db.find("intents", "d", id)) is None:
        chains = {f"l{db.events[row.event].chain}" for row in db.admissions.values() if row.state == "halted"}
        yield id not in chains and "not-found"
    elif (ask := db.asks.get(intent.answer_to)) and world.oracle(AsksOracle).failed.get(ask.id) == intent.id:
        yield is_retry and _of_answer(db, ask)
    elif intent.state != "uncertain":
        yield from ("repair-closed", is_retry and ask and ask.state == "answering" and "answer-pending")
    elif is_retry:
        wakes = intent.primitive != "inject" and db.assignments[intent.session].state not in IN_SLOT
        yield from (
            ask and not ask.unsettled and "ask-not-open",
            wakes and db.free_slots <= 0 and "assignment-capacity",
        )


def _bot_of(row: Any) -> int | None:
    return row.bot if row else None
