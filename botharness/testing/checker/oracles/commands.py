"""What a Human or the application sets is what is stored.

The other oracles read overrides, grants, members and limits from the database. Without this one, a
command that stored the wrong thing, or nothing, would take them along with it.
"""

from collections.abc import Iterator
from typing import Any

from ....engines.protocol import SubagentChanged, TokensUsed
from ..jobs import AppliedJob
from ..snapshots import DatabaseState, number
from ..steps import require
from ..world import Oracle, World
from .views import tokens_of

_STORED = "A command stores what it was told to."
_MODES = {
    "all": ("immediate", "immediate"),
    "digest": ("digest", "immediate"),
    "mentions": ("none", "immediate"),
    "silent": ("none", "none"),
    None: (None, None),
}

_OWNED = ("grants", "service_grants", "allowed", "memories", "assignments")

Overrides = dict[tuple[int, str, int], str | None]
"""By bot, source and conversation, where 0 is every conversation."""


class CommandsOracle(Oracle):
    """The oracle of what commands store, and of the counts that engines report."""

    def see(self, applied: AppliedJob, world: World) -> None:
        if applied.job.work == "router.feed" and not applied.job.late:
            _judge_usage(applied, applied.job.args[0])
        elif applied.job.actor and not applied.code:
            stored, wanted = _overrides(applied.after), _wanted_overrides(applied)
            require(stored == wanted, _STORED, f"The Wake Policy overrides are {stored}, not {wanted}.")
            revised = applied.after.setting("policy_revision") > applied.before.setting("policy_revision")
            require(revised == ("wake_overrides" in applied.changes), _STORED, "The policy's revision is out of step.")
            for holds, problem in _outcomes(applied):
                require(holds, _STORED, f"After {applied.job.work}, {problem}.")


def _outcomes(applied: AppliedJob) -> Iterator[tuple[bool, str]]:
    before, db = applied.before, applied.after
    match applied.job.work, applied.job.args:
        case "kernel.configure", (_, name, value):
            yield db.setting(name) == value, f"{name} is {db.setting(name)}"
        case "kernel.update_bot", (_, name, instructions, model):
            bot = db.bot(name)
            yield (bot.instructions, bot.model) == (instructions, model), f"{name} is as it was"
        case "kernel.add_bot", (name, instructions, model, _):
            old, bot = before.bot(name), db.bot(name)
            wanted = (instructions or (old and old.instructions), model or (old and old.model))
            yield (bot.instructions, bot.model) == wanted and (old or bot).id == bot.id, f"{name} is {bot}"
        case "kernel.set_scope", (_, name, scoping):
            yield db.bot(name).scoping == scoping, f"{name} is not {scoping}"
        case "kernel.resume", _:
            yield not db.setting("paused"), "the profile is paused"
        case "kernel.fence_copy", (last_id,):
            yield db.setting("paused") and db.setting("restored_at_id") == last_id, "the copy is not fenced"
        case "grants.grant", (_, bot, folder, rights, *home):
            row = db.grants[number(applied.result.id)]
            yield row[1:] == (bot, folder, *rights, 0, sum(home)), f"the grant is {row}"
        case "accounts.grant", (_, account, chat):
            row = db.service_grants[number(applied.result.id)]
            yield not row.revoked and db.conversations[row.conversation].title == f"{account}:{chat}", f"it is {row}"
        case "accounts.bind", (account, name, can):
            row = db.accounts[applied.result]
            yield (
                row[1:] == (account, db.bot(name).id, can.reply, can.proactive_send, can.idempotency_window),
                f"it is {row}",
            )
        case "kernel.remove_bot", (_, name):
            yield from _removal(db, bot := before.bot(name).id)
            others = [
                [row for row in each.rows(table) if _owner(each, row) != bot]
                for table in _OWNED
                for each in (before, db)
            ]
            yield others[::2] == others[1::2], "another bot has lost something"
        case "grants.revoke", (_, grant):
            yield db.grants[number(grant)].revoked, f"{grant} is in force"
            yield all(row.id == number(grant) for _, row in applied.changed("grants")), "another was revoked"
        case "accounts.revoke", (_, grant):
            yield db.service_grants[number(grant)].revoked, f"{grant} is in force"
            yield all(row.id == number(grant) for _, row in applied.changed("service_grants")), "another was revoked"
        case "accounts.set_allowed", (_, _, kind, id, allowed):
            row = (max(db.accounts), kind, id)
            yield (
                {*db.allowed} == {*before.allowed} - {row} | ({row} if allowed else set()),
                f"{db.allowed} are allowed",
            )
            yield not (allowed and any(getattr(each, kind) == id for each in db.strangers)), f"{id} is still a stranger"
        case (("memories.attach" | "memories.detach") as work, (_, name, *_)):
            had, has = ({row.bot for row in each.memories} for each in (before, db))
            yield (
                has == (had | {db.bot(name).id} if work == "memories.attach" else had - {db.bot(name).id}),
                f"{has} have one",
            )
        case "memories.freeze_persona", (session, text):
            first = next((row.text for row in before.personas if row.session == session), text)
            yield applied.result == first and (session, first) in db.personas, "the first persona does not stand"
        case (("channels.add" | "channels.leave") as work, (_, channel, names, humans, *_)):
            had, has = ({*each.bot_members, *each.human_members} for each in (before, db))
            named = {(_conversation(db, channel), member) for member in (*(db.bot(name).id for name in names), *humans)}
            yield has == (had | named if work == "channels.add" else had - named), "the wrong members are there"


def _judge_usage(applied: AppliedJob, event: object) -> None:
    before, db = applied.before, applied.after
    if isinstance(event, TokensUsed):
        session = before.sessions[number(event.session_id)]
        root = (before.assignments.get(session.id) or before.orchestrators[session.orchestrator]).root
        for column, id in (("session", session.id), ("root", root)):
            read, written = tokens_of(before, column, id)
            is_added = tokens_of(db, column, id) == (read + event.input_tokens, written + event.output_tokens)
            require(is_added, "Tokens are counted for their Session and its work.", f"Not for the {column} {id}.")
    elif isinstance(event, SubagentChanged):
        rows = [(row.session, row.id, row.running) for row in db.subagents]
        is_noted = (number(event.session_id), event.subagent_id, event.running) in rows
        require(is_noted, "A subagent is listed as its engine said.", f"{event.subagent_id} is not.")


def _owner(db: DatabaseState, row: Any) -> int:
    if hasattr(row, "bot"):
        return int(row.bot)
    return int(db.accounts[row.account if hasattr(row, "account") else db.conversations[row.conversation].owner].bot)


def _removal(db: DatabaseState, bot: int) -> Iterator[tuple[bool, str]]:
    accounts = {id for id, row in db.accounts.items() if row.bot == bot}
    chats = {id for id, row in db.conversations.items() if row.kind == "chat" and row.owner in accounts}
    grants = [row for row in db.grants.values() if row.bot == bot]
    grants += [row for row in db.service_grants.values() if row.conversation in chats]
    yield db.bots[bot].removed, "the bot is still there"
    yield all(row.revoked for row in grants), "one of the bot's grants is in force"
    yield not any(row.account in accounts for row in db.allowed), "the bot's account still hears someone"
    yield not any(row.bot == bot for row in db.memories), "the bot's Memory is attached"


def _overrides(db: DatabaseState) -> Overrides:
    return {(row.bot, row.source, row.conversation): row.wake for row in db.wake_overrides}


def _wanted_overrides(applied: AppliedJob) -> Overrides:
    db, wanted = applied.after, _overrides(applied.before)
    match applied.job.work.partition(".")[2], applied.job.args:
        case "set_wake", (_, name, source, wake):
            wanted[db.bot(name).id, source, 0] = wake
        case "set_mode", (_, name, channel, mode):
            wanted |= _of_mode(db, name, channel, mode)
        case "add", (_, channel, names, _, mode) if mode:
            for name in names:
                wanted |= _of_mode(db, name, channel, mode)
        case "set_wake_policy", (_, name, wakes, modes):
            bot = db.bot(name).id
            wanted = {key: wake for key, wake in wanted.items() if key[0] != bot}
            wanted |= {(bot, source, 0): wake for source, wake in wakes.items()}
            for channel, mode in modes.items():
                wanted |= _of_mode(db, name, channel, mode)
    return {key: wake for key, wake in wanted.items() if wake}


def _of_mode(db: DatabaseState, name: str, channel: str, mode: Any) -> Overrides:
    bot, conversation = db.bot(name).id, _conversation(db, channel)
    others, mentions = _MODES[mode]
    return {(bot, "channel", conversation): others, (bot, "mention", conversation): mentions}


def _conversation(db: DatabaseState, title: str) -> int:
    return int(max(id for id, row in db.conversations.items() if row.title == title))
