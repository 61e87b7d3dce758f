"""What release 0.1.0 stored, and the ways to copy it and to read it.

`kept.tar.xz` and `expected.json` are the output of fill.py. They are never made again, or edited to suit a later
release. The archive holds two profiles as `kill -9` left them, `team` and `dsh`, a backup of each from the same
moment, and the Workspaces and the Memory Repositories that `team` names.
"""

import asyncio
import io
import json
import runpy
import sys
import tarfile
from collections import Counter
from contextlib import aclosing, closing, redirect_stdout, suppress
from functools import cache
from hashlib import sha256
from pathlib import Path, PurePath
from unittest.mock import patch

import apsw
import attrs

from botharness.testing.harness import Harness

ARCHIVE = Path(__file__).with_name("kept.tar.xz")
EXPECTED = Path(__file__).with_name("expected.json")
HOME = "/srv/generation-1"
"""Where it was all made, and so how each stored path begins."""


@cache
def expected():
    return json.loads(EXPECTED.read_text("utf-8"))


def id_of(text):
    """The id of the kept message with this text."""
    [id] = [item["id"] for item in messages(expected()["team"]["read"]["journal"]) if item["text"] == text]
    return id


def messages(journal):
    return [line["item"] for line in journal if isinstance(line, dict) and line["type"] == "Message"]


def unpack(home):
    """An untouched copy. Open no Host on it, as its paths lead outside `home`."""
    with tarfile.open(ARCHIVE) as archive:
        archive.extraction_filter = getattr(tarfile, "tar_filter", None)  # It keeps the folders private.
        archive.extractall(home)
    return home


def move_in(home):
    """A copy that is still Generation 1, whose grants and Memory name the folders in `home`."""
    home = unpack(home).resolve()
    for name in "team", "team-backup":
        with closing(apsw.Connection(str(home / name / "botharness.db"))) as database:
            # The crashed profile keeps its WAL. A backup has none.
            database.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, int(name == "team"))
            for table in "grants", "memories":
                database.execute(f"UPDATE {table} SET folder = replace(folder, ?, ?)", (HOME, str(home)))
    path = home / "team-backup/backup.json"
    manifest = json.loads(path.read_text("utf-8"))
    manifest["files"]["botharness.db"] = sha256(path.with_name("botharness.db").read_bytes()).hexdigest()
    path.write_text(json.dumps(manifest), "utf-8")
    return home


def sql(path, statement):
    with closing(apsw.Connection(str(path), flags=apsw.SQLITE_OPEN_READONLY)) as database:
        return database.execute(statement).fetchall()


def column(path, statement):
    return [value for (value,) in sql(path, statement)]


def contents(path):
    """A database's generation, its schema, and the rows of each table."""
    tables = column(path, "SELECT name FROM sqlite_schema WHERE type = 'table'")
    rows = {table: sql(path, f"SELECT * FROM {table}") for table in tables}
    return column(path, "PRAGMA user_version"), sql(path, "SELECT name, sql FROM sqlite_schema"), rows


def command(profile, *arguments):
    """What `botharness ARGUMENTS --json` prints, be it a result or a refusal. It runs in this process, for speed."""
    line = ["botharness", *map(str, arguments), "--profile", str(profile), "--json"]
    with patch.object(sys, "argv", line), redirect_stdout(io.StringIO()) as printed, suppress(SystemExit):
        runpy.run_module("botharness", run_name="__main__")
    return json.loads(printed.getvalue())


def restored(home, name):
    """A profile made of the backup of `name`, and resumed."""
    profile = home / "restored"
    assert command(profile, "restore", home / f"{name}-backup")["status"]["paused"]
    assert not command(profile, "resume", "--yes")["status"]["paused"]
    return profile


def problems(profile):
    return [problem for check in command(profile, "doctor")["checks"] for problem in check["problems"]]


def harness_at(profile, at):
    """A harness whose clock stands at the moment of the crash."""
    harness = Harness(profile)
    harness.clock.advance(at - harness.clock.now())
    return harness


async def never(turn):
    """An agent that does nothing, and does not return."""
    await asyncio.Future()


async def read(profile, at, stored):
    """The `read_back` of a Host that is opened for nothing else."""
    found = {}

    async def prepare(host):
        found.update(await read_back(host, stored))

    async with harness_at(profile, at) as harness:
        await harness.open(orchestrator=never, assignment=never, prepare=prepare)
    return found


async def read_back(host, stored):
    """All that a Host and the commands tell of what was `stored`, as JSON. Call it in `prepare`, before anything runs.

    It leaves out the lines and rows that opening has added, and the names of the states and lanes of admissions.
    """
    bots, channels, lines = await host.bots(), await host.channels(), await journal(host, stored["seq"])
    said = messages(lines)
    files = {file["id"] for message in said for file in message["attachments"] if not file["missing"]}
    threads = {(m["channel"], m["thread_id"]) for m in said if m["thread_id"] and ":" not in m["channel"]}
    found = {
        "bots": bots,
        "channels": channels,
        "journal": lines,
        "audit": (await host.audit())[: stored["audit"]],
        "assignments": {bot: await host.assignments(bot, history=True) for bot in bots},
        "workspaces": {bot: await host.workspaces(bot) for bot in bots},
        "dms": {bot: await host.read_dm(bot, "sam") for bot in bots},
        "posts": {channel.name: await host.read_channel(channel.name) for channel in channels},
        "threads": {id: await host.read_channel(name, thread_id=id) for name, id in sorted(threads)},
        "chats": {chat: await host.read_channel(chat, bot="oda") for chat in stored["chats"]},
        "attachments": {id: (await host.read_attachment(id)).hex() for id in sorted(files)},
        "tokens": {id: await host.tokens(id) for id in stored["spenders"]},
        "open_asks": await host.open_asks(),
        "repairs": await host.repairs(),
        "allowances": await host.allowances(),
        "strangers": await host.strangers(),
        "service_grants": await host.service_grants(),
        "commands": await asyncio.to_thread(_ask_the_commands, host.folder, stored),
    }
    home = json.dumps(str(host.folder.resolve().parent))[1:-1]
    return json.loads(json.dumps(plain(found)).replace(home, HOME))


async def journal(host, last):
    """The lines up to that `seq`: a fact as JSON, and a transition as one line of words."""
    lines = []
    async with aclosing(host.watch(after=0)) as watch:
        async for line in watch:
            if hasattr(line, "item"):
                lines.append({"type": type(line.item).__name__, **plain(line)})
            else:
                fields = ("seq", "at", "bot", "root_id", "machine", "subject_id", "trigger", "source", "dest")
                lines.append(" ".join(str(getattr(line, field)) for field in fields))
            if line.seq >= last:
                break
    return lines


def _ask_the_commands(profile, stored):
    status = command(profile, "status")
    del status["profile"]
    for bot in status["bots"]:
        waiting = Counter()
        for lane in bot["inbox"]:
            waiting[lane["why"]] += lane["count"]
        bot["inbox"] = sorted(waiting.items())
    return {
        "status": status,
        "assignments": command(profile, "assignments", "--history", "--limit", 200),
        **{name: command(profile, name) for name in ("asks", "repairs", "grants")},
        "traces": {id: _trace(profile, id, stored) for id in stored["traced"]},
    }


def _trace(profile, id, stored):
    story = command(profile, "trace", id)
    story["lines"] = [line for line in story["lines"] if line["seq"] <= stored["seq"]]
    subjects = [subject for subject in story["subjects"] if int(subject["id"][1:]) <= stored["id"]]
    story["subjects"] = sorted(subjects, key=lambda subject: subject["id"])
    for subject in subjects:
        if subject["machine"] == "admission":
            del subject["state"]
        elif subject["machine"] == "outbox" and subject["state"] == "backoff":
            subject["state"] = "pending"  # Generation 1 had one state for both.
    return story


def plain(value):
    if attrs.has(type(value)):
        return {field.name: plain(getattr(value, field.name)) for field in attrs.fields(type(value))}
    if isinstance(value, dict):
        return {key: plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [plain(inner) for inner in value]
    return str(value) if isinstance(value, PurePath) else value


def losses(found, wanted, place=""):
    """Each place at which `found` is not as `wanted`. An object may have gained keys."""
    if isinstance(wanted, dict) and isinstance(found, dict):
        inner = [(found.get(key, "(absent)"), value, f"{place}.{key}") for key, value in wanted.items()]
    elif isinstance(wanted, list) and isinstance(found, list) and len(found) == len(wanted):
        inner = [(found[n], value, f"{place}[{n}]") for n, value in enumerate(wanted)]
    else:
        is_same = found == wanted and isinstance(found, bool) == isinstance(wanted, bool)
        return [] if is_same else [f"{place} is {found!r:.500}, and was {wanted!r:.500}"]
    return [loss for each in inner for loss in losses(*each)]
