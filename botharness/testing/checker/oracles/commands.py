"""What a Human or the application sets is what is stored.

The other oracles read overrides, grants, members and limits from the database. Without this one, a
command that stored the wrong thing, or nothing, would take them along with it.
"""

from collections.abc import Iterator
from typing import Any

from ..snapshots import DatabaseState, number
from ..steps import require
from ..world import AppliedJob, Oracle, World

_STORED = "A command stores what it was told to."
_MODES = {
    "all": ("immediate", "immediate"),
    "digest": ("digest", "immediate"),
    "mentions": ("none", "immediate"),
    "silent": ("none", "none"),
    None: (None, None),
}

Overrides = dict[tuple[int, str, int], str | None]
"""By bot, source and conversation, where 0 is every conversation."""


class CommandsOracle(Oracle):
    def __repr__(self) -> str:
        return "CommandsOracle()"

    def see(self, applied: AppliedJob, world: World) -> None:
        if applied.job.actor and not applied.code:
            stored, wanted = _overrides(applied.after), _wanted_overrides(applied)
            require(stored == wanted, _STORED, f"The Wake Policy overrides are {stored}, not {wanted}.")
            for holds, problem in _outcomes(applied):
                require(holds, _STORED, f"After {applied.job.work}, {problem}.")


def _outcomes(applied: AppliedJob) -> Iterator[tuple[bool, str]]:
    before, db = applied.before, applied.after
    match applied.job.work, applied.job.args:
        case "configure", (_, name, value):
            yield db.setting(name) == value, f"{name} is {db.setting(name)}"
        case "update_bot", (_, name, instructions, model):
            bot = db.named("bots", name)
            yield (bot.instructions, bot.model) == (instructions, model), f"{name} is as it was"
        case "remove_bot", (_, name):
            yield from _removal(db, before.named("bots", name).id)
        case "grants.revoke", (_, grant):
            yield db.grants[number(grant)].revoked, f"{grant} is in force"
        case "accounts.revoke", (_, grant):
            yield db.service_grants[number(grant)].revoked, f"{grant} is in force"
        case "accounts.set_allowed", (_, _, kind, id, allowed):
            yield ((max(db.accounts), kind, id) in db.allowed) == allowed, f"the {kind} {id} is as it was"
        case (("memories.attach" | "memories.detach") as work, (_, name, *_)):
            attached = any(row.bot == db.named("bots", name).id for row in db.memories)
            yield attached == (work == "memories.attach"), f"the Memory of {name} is as it was"
        case "memories.freeze_persona", (session, text):
            first = next((row.text for row in before.personas if row.session == session), text)
            yield applied.result == first and (session, first) in db.personas, "the first persona does not stand"
        case (("channels.add" | "channels.leave") as work, (_, channel, names, *_)):
            members = {row.bot for row in db.bot_members if row.conversation == _conversation(db, channel)}
            for name in names:
                yield (db.named("bots", name).id in members) == (work == "channels.add"), f"{name} is where it was"


def _removal(db: DatabaseState, bot: int) -> Iterator[tuple[bool, str]]:
    accounts = {id for id, row in db.accounts.items() if row.bot == bot}
    chats = {id for id, row in db.conversations.items() if row.kind == "chat" and row.scope in accounts}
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
    match applied.job.work.removeprefix("channels."), applied.job.args:
        case "set_wake", (_, name, source, wake):
            wanted[db.named("bots", name).id, source, 0] = wake
        case "set_mode", (_, name, channel, mode):
            wanted |= _of_mode(db, name, channel, mode)
        case "add", (_, channel, names, _, mode) if mode:
            for name in names:
                wanted |= _of_mode(db, name, channel, mode)
        case "set_wake_policy", (_, name, wakes, modes):
            bot = db.named("bots", name).id
            wanted = {key: wake for key, wake in wanted.items() if key[0] != bot}
            wanted |= {(bot, source, 0): wake for source, wake in wakes.items()}
            for channel, mode in modes.items():
                wanted |= _of_mode(db, name, channel, mode)
    return {key: wake for key, wake in wanted.items() if wake}


def _of_mode(db: DatabaseState, name: str, channel: str, mode: Any) -> Overrides:
    bot, conversation = db.named("bots", name).id, _conversation(db, channel)
    others, mentions = _MODES[mode]
    return {(bot, "channel", conversation): others, (bot, "mention", conversation): mentions}


def _conversation(db: DatabaseState, title: str) -> int:
    return int(max(id for id, row in db.conversations.items() if row.title == title))
