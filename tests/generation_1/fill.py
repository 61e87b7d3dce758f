"""The program that made `kept.tar.xz` and `expected.json`. It runs only on commit 473f9f1, which is release 0.1.0.

Stored paths are absolute, so it works in /srv/generation-1. This gives it a /srv of its own:

    bwrap --dev-bind / / --tmpfs /srv python -m tests.generation_1.fill

Each profile is filled by a child process, which takes a backup and then kills itself. A turn that is left open holds
its bot still, so most bots have one scene.
"""

import asyncio
import json
import logging
import os
import signal
import subprocess
import sys
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

from botharness.schema import FORMAT, LAST_ID

from botharness import LocalEngine, ModelAgent, Policy, Transition
from botharness.operations.backup import backup
from botharness.operations.prune import Retention, prune
from botharness.providers.protocol import AttachmentReference, Sender, SendRefused, SendUnknown
from botharness.testing.harness import Harness
from botharness.tools import ChannelSend, InboxDecide, MemoryWrite, SendDm
from tests.engines.dsh.servers import MessagesServer, engine_for
from tests.engines.model.stage import client
from tests.engines.model_server import ModelServer
from tests.messaging.desk import HANG
from tests.team import Team, refused

from . import agents, kept

HOME = Path(kept.HOME)
DAY = 86_400
UNTRACED = "Count the bricks"
"""Its story is long, and the journal has it all."""


class Bot(Team):
    """One bot's puppets."""

    def __init__(self, harness, name):
        super().__init__(harness)
        self.name = name

    async def send(self, text, **options):
        return await self.host.send_dm(self.name, text, sender="sam", **options)

    async def acted(self, text=None, **options):
        """The next turn, in which the real Orchestrator has made its calls. It is still open."""
        turn = await (self.wake(text, **options) if text else self.orchestrator.turn())
        await agents.orchestrator(turn)
        return turn

    async def serve(self, text=None, **options):
        """Let the real Orchestrator take the next turn."""
        await (await self.acted(text, **options)).end()

    async def overlook(self):
        """Let the next turn end undone, and return its items."""
        turn = await self.orchestrator.turn()
        await turn.end()
        return turn.items

    async def asking(self, purpose, **arguments):
        """An open ask, which the Orchestrator has left to a Human."""
        work = await self.working(purpose, **arguments)
        await work.ask()
        await work.end()
        return (await self.overlook())[0]

    async def fail_for_good(self, text):
        """Reply to a message and then raise, in every attempt."""
        await self.send(text)
        for wait in 1, 5, 0:
            await (await self.acted()).fail()
            await self.advance(wait)

    async def repair(self):
        return next(repair for repair in await self.host.repairs() if repair.bot == self.name)


class Stage:
    """The profile `team`. Each of its bots is an attribute, but for mia and max, whose turns a model takes."""

    def __init__(self, harness, server):
        self.harness, self.desks, self.bots = harness, agents.desks(), {}
        self.models = {"mia": ModelAgent(client(server.url)), "max": ModelAgent(client(server.url), history_chars=4000)}

    def __getattr__(self, name):
        return self.bots[name] if name in self.bots else getattr(self.harness, name)

    def make_engine(self):
        async def orchestrator(turn):
            return await (self.models.get(turn.bot) or self.bots[turn.bot].orchestrator)(turn)

        async def assignment(turn):
            return await (self.models.get(turn.bot) or self.bots[turn.bot].assignment)(turn)

        return LocalEngine(orchestrator=orchestrator, assignment=assignment)

    async def add(self, name, **options):
        await self.host.add_bot(name, **options)
        self.bots[name] = Bot(self.harness, name)
        return self.bots[name]


class Script:
    """The model's script, which never answers the subagent that looks at the porch."""

    def __init__(self):
        self.is_stuck = asyncio.Event()

    async def __call__(self, request):
        if agents.speaker(request) == "subagent" and "porch" in request.text:
            self.is_stuck.set()
            await asyncio.Future()
        return agents.model(request)


# Scenes that leave no turn open


async def pruned_story(stage):
    ada = await stage.add("ada", instructions="Be brief.", model="small")
    await ada.serve("An old story", idempotency_key="old")
    await stage.advance(10 * DAY)
    await ada.serve("Good day")
    assert (await prune(stage.host, Retention(older_than=DAY))).stories == 1


async def model_talk(host):
    await host.add_bot("mia")
    for text in "My gate is made of oak", "Paint the gate":
        await host.send_dm("mia", text, sender="sam")
        await host.idle()


async def cut_history(stage):
    await stage.host.add_bot("max")
    for n in range(4):
        await stage.host.send_dm("max", f"Fact {n}", sender="sam")
        await stage.host.idle()


async def memory_and_grants(stage):
    host, ada = stage.host, stage.ada
    for name in "shed", "cellar":
        (HOME / name).mkdir()
        (HOME / name / "plan.txt").write_text(f"The plan of the {name}.\n")
    shed = await host.grant_workspace("ada", HOME / "shed", write=True, shell=True, actor="sam")
    cellar = await host.grant_workspace("ada", HOME / "cellar", network=True, unconfined_shell=True)
    await host.revoke_workspace(cellar, actor="sam")
    memory = await host.attach_memory("ada", HOME / "memory", persona="You are Ada.")
    await host.renew_orchestrator("ada")

    turn = await ada.wake("Paint the wall", attachments={"wall.txt": b"Four by two.", "wall.bin": bytes(range(256))})
    turn.state["favourite"] = {"colour": "青", "coats": [1, 2.5, None]}
    await turn.create("Paint the wall", workspace=shed.id, continuity_key="wall", memory="read-write")
    await turn.end()
    work = await ada.assignment.turn()
    await work.report("progress", "Sanded")
    await work.report("progress", "Primed")
    await work.call(MemoryWrite(path="wall.md", text="It took two coats."))
    await work.complete("Painted the wall. " + "墙刷好了 🎨 " * 200, artifacts=["plan.txt"])
    await ada.serve()

    options = {"model": "large", "dependencies": ["ladder"], "memory": "read", "read_channel": True}
    work = await ada.working("Paint the shed", workspace=shed.id, continuity_key="shed", **options)
    work.state["sanded"] = True
    await work.ask()
    await work.end()
    await ada.overlook()
    turn = await ada.wake("The ladder is behind the shed")
    await turn.request(work.session_id, "Use the ladder", mode="context-update")
    await agents.orchestrator(turn)
    await turn.end()
    await memory.write("persona.md", "You are Countess Ada.")


async def finished_work(stage):
    host, fin = stage.host, await stage.add("fin")
    ask = await fin.asking("Paint the bench")
    await host.answer(ask.id, "red", sender="sam")
    await (await fin.assignment.turn()).complete("Painted it red.")
    await fin.serve()

    ask = await fin.asking("Paint the well", continuity_key="well")
    turn = await fin.wake("Ask me again")
    await turn.request(ask.session_id, "Ask again", mode="next-step", cause=ask.id)
    await agents.orchestrator(turn)
    await turn.end()
    work = await fin.assignment.turn()
    await work.report("waiting-human", "Which colour, again?", expects_reply=True)
    await work.end()
    await fin.overlook()
    await host.stop_assignment(ask.session_id, actor="sam")
    await fin.serve()

    await (await fin.working("Paint the sky")).end("It is too high.")
    await fin.serve()
    work = await fin.working("Paint the sea")
    await work.report("blocked", "It moves")
    await fin.overlook()
    await work.report("failed", "It is too wet.")
    await work.end()
    await fin.serve()

    stage.engine.doubt_next()
    await fin.serve("Paint the moon")
    [notice] = await fin.overlook()
    await host.dismiss_repair((await fin.repair()).id, actor="sam")
    await host.stop_assignment(notice.session_id)
    await fin.serve()

    await fin.wake("Never mind")
    await host.abort_turn("fin", actor="sam")
    await stage.pause()
    await fin.serve("Sign here", idempotency_key="form", attachments={"form.txt": b"Name:"})
    with refused("idempotency-conflict"):
        await fin.send("Sign there", idempotency_key="form")


async def removed_and_renewed(stage):
    host, rex, eve = stage.host, await stage.add("rex"), await stage.add("eve")
    await host.grant_workspace("rex", HOME / "cellar")
    await host.attach_memory("rex", HOME / "bones")
    await rex.asking("Paint the kennel")
    await host.remove_bot("rex", actor="sam")

    turn = await eve.acted("Think of a number")
    turn.state["number"] = 7
    await turn.end()
    await host.update_bot("eve", instructions="Start afresh.", model=None)


async def channels(stage):
    host, cat = stage.host, await stage.add("cat")
    await host.add_channel("garden", bots=["cat", "eve"], humans=["sam", "kim", "lee"])
    await host.set_channel_mode("eve", "garden", "silent")
    await host.leave_channel("garden", humans=["lee"])
    asked = await host.post("garden", "Roses or tulips?", sender="sam", mentions=["cat"], idempotency_key="roses")
    await cat.serve()
    await host.post("garden", "Tulips, surely", sender="kim", reply_to=asked)
    await host.edit_message(asked, "Roses or lilies?", sender="sam")
    await cat.overlook()
    secret = await cat.send("A secret")
    await cat.serve()
    await host.recall_message(secret, sender="sam")
    await cat.overlook()
    await host.emit("weather", "Frost tonight", bots=["cat"], idempotency_key="frost")
    turn = await cat.acted()
    await turn.call(SendDm("fin", "Cover the roses"))
    await turn.end()
    await stage.fin.serve()
    await cat.overlook()


async def repairs(stage):
    host, rae = stage.host, await stage.add("rae")
    ask = await rae.asking("Paint the boat")
    stage.engine.refuse_next()
    await host.answer(ask.id, "yellow", sender="sam")
    await rae.overlook()
    stage.engine.doubt_next()
    await rae.serve("Paint the mast")
    await rae.overlook()
    await rae.fail_for_good("A hard question")


async def loop_limits(stage):
    host, tic, toc = stage.host, await stage.add("tic"), await stage.add("toc")
    await host.add_channel("yard", bots=["tic", "toc"], humans=["sam"])
    await host.post("yard", "Count down", sender="sam", mentions=["tic"])
    turn = await tic.acted()
    await turn.call(ChannelSend("yard", "20", mentions=["toc"]))
    await turn.end()
    for is_forgiven in True, False:
        while waiting := [bot for bot in (tic, toc) if not await bot.orchestrator.has_no_turn()]:
            await waiting[0].serve()
        if is_forgiven:
            await host.retry_repair((await host.repairs())[-1].id, actor="sam")

    bea = await stage.add("bea")
    turn = await bea.wake("Count the bricks")
    with refused("chain-budget"):
        await agents.orchestrator(turn)
    await turn.end()
    work = await bea.assignment.turn()
    await work.ask()
    await work.end()
    await bea.overlook()


async def unwoken_items(stage):
    pat = await stage.add("pat")
    sent = await pat.send("Put off again and again")
    for _ in range(4):
        turn = await pat.orchestrator.turn()
        await turn.call(InboxDecide(sent, "deferred", until="capacity"))
        await turn.end()

    una = await stage.add("una")
    await stage.host.set_wake("una", "report", "none", actor="sam")
    await (await una.working("Paint the attic")).complete("Painted it quietly.")


async def earlier_crash(stage):
    """It strands a request, whose notice is deferred, and it leaves a recovery turn open."""
    stu, cal = await stage.add("stu"), await stage.add("cal")
    await (await stu.working("Paint the stairs")).fail()
    turn = await stu.orchestrator.turn()
    await turn.call(InboxDecide(turn.items[0].id, "deferred"))
    await turn.end()
    turn = await stu.wake("Paint the roof")
    await turn.request(await turn.create("Paint the roof", cause=turn.items[1].id), "Two coats", cause=turn.items[1].id)
    await turn.call(InboxDecide(turn.items[0].id, "deferred"))
    await turn.end()
    await stu.assignment.turn()
    await cal.acted("Are you there?")

    await stage.crash(downtime=60)
    turn = await stu.orchestrator.turn()
    for item in turn.items:
        await turn.call(InboxDecide(item.id, "deferred"))
    await turn.end()
    assert (await cal.orchestrator.turn()).recovery


# Scenes that leave turns open


async def model_at_work(host, script):
    lines = host.watch()
    await host.send_dm("mia", "Paint the porch", sender="sam")
    await script.is_stuck.wait()
    async for line in lines:
        if isinstance(line, Transition) and (line.bot, line.machine, line.dest) == ("mia", "orchestrator", "idle"):
            return


async def due_for_recovery(stage):
    ron = await stage.add("ron")
    await ron.fail_for_good("Try once more")
    await ron.acted("Paint the barn")
    await stage.host.retry_repair((await ron.repair()).id, actor="sam")
    work = await ron.assignment.turn()
    work.state["rungs"] = 3
    await work.report("progress", "One wall")
    await work.report("progress", "Two walls")


async def backing_off(stage):
    bo = await stage.add("bo")
    await (await bo.acted("Third time lucky")).fail()
    await stage.advance(1)
    await (await bo.acted()).fail()


async def providers(stage):
    host, oda, desk, pager = stage.host, await stage.add("oda"), stage.desks["desk"], stage.desks["pager"]
    for provider in desk, pager:
        await host.connect(provider, bot="oda")
        await host.allow(provider.name, sender="sam", actor="sam")
    await host.allow("desk", chat="lobby")

    async def talk(provider, chat, text, *outcomes, **more):
        provider.script[chat] += outcomes
        await provider.say(text, id=text, chat=chat, **more)
        await oda.serve()

    def later(seconds):
        return SendRefused("Slow down.", temporary=True, retry_after=seconds)

    desk.files["f1"] = b"A fetched file."
    files = AttachmentReference(locator="f1", name="here.txt"), AttachmentReference(locator="f2", name="gone.txt")
    await talk(desk, "done", "Two files", attachments=files)
    robot = Sender(id="robot", name="Robot", is_bot=True)
    await talk(desk, "lobby", "Beep", sender=robot, direct=False, mentioned=True, thread_id="t1")
    await desk.edit("Two files", "Two files, or one", chat="done")
    await oda.overlook()
    await desk.say("Let me in", id="knock", chat="door", sender="mallory")
    await desk.edit("late", "Edited early", chat="done")
    await talk(desk, "closed", "Refused for good", SendRefused("The chat is closed."))
    await oda.overlook()
    await talk(pager, "unknown", "Nobody knows", SendUnknown("The line dropped."))
    await talk(pager, "approved", "Approved by a Human", SendUnknown("The line dropped."), later(15))
    await host.retry_repair((await host.repairs())[-1].id, actor="sam")

    held = desk.hold("recalled")
    await talk(desk, "recalled", "Ahead of it")
    await talk(desk, "recalled", "Taken back")
    await desk.recall("Taken back", chat="recalled")
    await oda.overlook()
    held.set_result(None)

    await host.revoke_service(await host.grant_service("desk", "olds"), actor="sam")
    await host.grant_service("desk", "news", actor="sam")
    desk.script["news"].append(later(25))
    turn = await oda.acted("Spread the word")
    await turn.call(ChannelSend("desk:news", "The word"))
    await turn.end()

    await talk(desk, "backoff", "Backing off", later(20))
    await talk(desk, "half", agents.LONG, None, later(10))
    await talk(desk, "doubted", "In doubt", SendUnknown("It timed out."))
    await talk(desk, "flying", "In flight", HANG)
    await talk(desk, "flying", "Next in line")
    await talk(pager, "lost", "In flight, with no window", HANG)


async def requests_under_way(stage):
    host, sid = stage.host, await stage.add("sid")
    lost, queued, taken = [await sid.asking(f"Paint the {what}") for what in ("sill", "step", "post")]

    hold = stage.engine.hold_next()
    await host.answer(lost.id, "pink", sender="sam")
    await hold.reached()

    hold = stage.engine.hold_next()
    turn = await sid.acted("The step is wet")
    await turn.request(queued.session_id, "It is wet", mode="context-update")
    await turn.end()
    await hold.reached()
    await host.answer(queued.id, "green", sender="sam")

    hold = stage.engine.hold_next(accepted=True)
    await host.answer(taken.id, "white", sender="sam")
    await hold.reached()
    await sid.assignment.turn()

    turn = await sid.wake("Paint the hall")
    session = await turn.create("Paint the hall")
    await sid.assignment.turn()
    await turn.request(session, "And its ceiling")
    await turn.request(session, "Mind the lamp", mode="next-step")
    await turn.end()

    await host.stop_assignment((await sid.working("Paint the pond")).session_id, actor="sam")
    hold = stage.engine.hold_next()
    await sid.serve("Paint the fence")
    await hold.reached()


async def held_reports(stage):
    """The next Host ends one of these runs at once. The other goes on, so its report waits for its time."""
    hal = await stage.add("hal")
    window, door = await hal.working("Paint the window"), await hal.working("Paint the door")
    hold = stage.engine.hold_next()
    turn = await hal.wake("Then the frame")
    await turn.request(door.session_id, "Then the frame, slowly")
    await turn.end()
    await hold.reached()
    await window.report("completed", "Painted the window.")
    await door.report("completed", "Painted the door.")


async def digest(stage):
    await stage.add("dee")
    await stage.host.add_channel("porch", bots=["dee"], humans=["sam"], mode="digest")
    await stage.host.post("porch", "No hurry", sender="sam")


async def turns_in_each_phase(stage):
    host, ada = stage.host, stage.ada
    await ada.acted("Remember the milk")
    await host.edit_message(await ada.send("Buy bred"), "Buy bread", sender="sam")
    await host.recall_message(await ada.send("Buy gold"), sender="sam")
    await host.emit("weather", "Rain tomorrow", bots=["ada"])

    ben = await stage.add("ben")
    turn = await ben.acted("One thing")
    await ben.send("And another")
    assert await stage.host._link.boundary(turn.session_id, turn.id)  # The first half of `turn.step()`.

    for name, text in ("sue", "Just starting"), ("abe", "Aborted too soon"):
        bot, hold = await stage.add(name), stage.engine.hold_next(role="orchestrator")
        await bot.send(text)
        await hold.reached()
    await host.abort_turn("abe", actor="sam")


async def at_capacity(stage):
    """Three creates are refused. The last one's turn stays open, and then the first is promised a new slot."""
    host, cap = stage.host, await stage.add("cap")
    held, _ = await host._query(host._kernel.assignments.slots)
    await host.configure(assignment_limit=held, actor="sam")
    for text in "Paint the first pole", "Paint the second pole", "Paint the third pole":
        turn = await cap.wake(text)
        with refused("assignment-capacity"):
            await agents.orchestrator(turn)
        if "third" not in text:
            await turn.end()
    await host.configure(assignment_limit=held + 1, actor="sam")


async def fill_team():
    script = Script()
    async with ModelServer(script) as server, Harness(HOME / "team") as harness:
        stage = Stage(harness, server)
        await harness.open(engine=stage.make_engine, policy=Policy(revision="garden-1"))
        await harness.host.configure(assignment_limit=32)
        await pruned_story(stage)
        await model_talk(harness.host)
        await cut_history(stage)
        for scene in memory_and_grants, finished_work, removed_and_renewed, channels, repairs, loop_limits:
            await scene(stage)
            await harness.advance(60)
        await unwoken_items(stage)
        await earlier_crash(stage)
        await model_at_work(harness.host, script)
        await due_for_recovery(stage)
        await backing_off(stage)
        for scene in providers, requests_under_way, held_reports, digest, turns_in_each_phase, at_capacity:
            await scene(stage)
        await harness.advance(0.25)  # So that a timer which is begun again differs from one which is kept.
        await die(harness, server, stage.desks.values())


async def fill_dsh():
    script = Script()
    async with MessagesServer(script) as server, Harness(HOME / "dsh") as harness:
        await harness.open(engine=engine_for(server))
        await model_talk(harness.host)
        await model_at_work(harness.host, script)
        await die(harness, server, ())


async def die(harness, server, desks):
    """Take a backup, print what the outside world has seen, and end as `kill -9` does."""
    await harness.pause()
    backup(harness.folder, f"{harness.folder}-backup")
    outside = {
        "at": harness.clock.now(),
        "histories": {agents.speaker(request): agents.history(request) for request in server.requests},
        "posted": {desk.name: [[sent.route.chat_id, sent.text] for sent in desk.posted] for desk in desks},
        "last_keys": {sent.route.chat_id: sent.key for desk in desks for sent in desk.attempts},
    }
    del outside["histories"]["subagent"]
    print(json.dumps(outside), flush=True)
    os.kill(os.getpid(), signal.SIGKILL)


def pack():
    def anonymous(entry):
        if entry.name == "dsh/dsh/home/.cache":  # The runtime unpacks itself there at each start.
            return None
        return entry.replace(uid=0, gid=0, uname="", gname="", mtime=1_800_000_000, deep=False)

    with tarfile.open(kept.ARCHIVE, "w:xz", preset=9) as archive:
        for path in sorted(HOME.iterdir()):
            archive.add(path, path.name, filter=anonymous)


def survey(path):
    """Where the stored history ends, and what `read_back` is to ask about."""
    unfinished = f"""
        SELECT 'e' || root FROM admissions WHERE lane IS NOT NULL
            AND root NOT IN (SELECT id FROM events WHERE text = '{UNTRACED}')
        UNION SELECT 'o' || id FROM outbox WHERE state <> 'accepted'
        UNION SELECT 's' || id FROM assignments WHERE (active OR state = 'stopped')
            AND root NOT IN (SELECT root FROM admissions WHERE lane IS NOT NULL)
    """
    return {
        "seq": kept.column(path, "SELECT max(seq) FROM journal")[0],
        "audit": kept.column(path, "SELECT count() FROM audit")[0],
        "id": kept.column(path, f"SELECT max(id) FROM ({LAST_ID})")[0],
        "chats": kept.column(path, "SELECT title FROM conversations WHERE kind = 'chat'"),
        "spenders": kept.column(path, "SELECT 's' || session FROM tokens UNION SELECT 'e' || root FROM tokens"),
        "traced": kept.column(path, unfinished),
    }


async def describe(name, outside):
    with TemporaryDirectory() as folder:
        profile = kept.move_in(Path(folder)) / name
        stored = survey(profile / "botharness.db")
        return {**outside, "stored": stored, "read": await kept.read(profile, outside["at"], stored)}


def shown(value, room=400):
    """JSON in which each record has a line."""
    line = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    if isinstance(value, list) and len(line) > room:
        return "[\n" + ",\n".join(shown(inner, 10**9) for inner in value) + "\n]"
    if isinstance(value, dict) and len(line) > room:
        return "{\n" + ",\n".join(f"{json.dumps(key)}:{shown(inner)}" for key, inner in value.items()) + "\n}"
    return line


def main():
    if len(FORMAT.generations) != 1:
        sys.exit("This release does not write Schema Generation 1. Run this on commit 473f9f1.")
    HOME.mkdir()
    outsides = {}
    for name in "team", "dsh":
        child = subprocess.run([sys.executable, "-m", __spec__.name, name], stdout=subprocess.PIPE)
        assert child.returncode == -signal.SIGKILL
        outsides[name] = json.loads(child.stdout)
    pack()
    expected = {name: asyncio.run(describe(name, outside)) for name, outside in outsides.items()}
    kept.EXPECTED.write_text(shown(expected) + "\n", "utf-8")


if __name__ == "__main__":
    if sys.argv[1:]:
        logging.disable()  # Many turns raise on purpose.
        asyncio.run({"team": fill_team, "dsh": fill_dsh}[sys.argv[1]]())
    else:
        main()
