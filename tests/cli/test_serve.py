"""`botharness serve`, as a real process."""

import asyncio
import json
import os
import re
import shutil
import signal
import socket
import sys
import time
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import UTC, datetime
from pathlib import Path
from uuid import uuid4

import aiohttp
import pytest
from aiohttp import web
from standardwebhooks import Webhook

from botharness import Host, LocalEngine
from botharness.providers.webhook import WebhookProvider
from botharness.tools import ChannelSend, Reply

from ..memory.conftest import Human
from ..providers.loopback import serving
from ..team import assignment, orchestrator

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "docs" / "examples" / "serve"
SECRET = "whsec_" + "c2VjcmV0" * 4
ENGINE = '[engine]\nkind = "functions"\norchestrator = "probe:agent"\nassignment = "probe:agent"\n'
PROBE = """
import asyncio, json, os
from botharness import Policy
from botharness.providers.webhook import WebhookProvider
from botharness.tools import ChannelList, Reply

policy = Policy(triggers=[lambda arrival: False if arrival.item.text == "spam" else None])

def own(name):
    return WebhookProvider(name=name, secret=os.environ["DESK_SECRET"])

async def agent(turn):
    for item in turn.items:
        if item.text.startswith("wait for ") and not turn.recovery:
            reader, _ = await asyncio.open_connection("127.0.0.1", int(item.text.split()[-1]))
            await reader.read()
        seen = {
            "text": item.text,
            "session": turn.session_id,
            "instructions": turn.session.instructions,
            "persona": turn.persona,
            "memory": "memory_read" in turn.session.tools,
            "workspaces": [[grant.folder.name, grant.write] for grant in turn.workspaces],
            "channels": [each.name for each in (await turn.call(ChannelList())).items if not each.outside],
        }
        await turn.call(Reply(item.id, json.dumps(seen)))
"""


class Serve:
    """One process. `output` is all that it has said so far."""

    def __init__(self, process):
        self.process, self.output = process, ""

    @classmethod
    @asynccontextmanager
    async def started(cls, file, *options, **environment):
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "botharness", "serve", file, *options),
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            env={"PATH": os.environ["PATH"], "HOME": str(file.parent), **environment},
        )
        try:
            yield cls(process)
        finally:
            if process.returncode is None:
                process.kill()
            await process.communicate()

    async def says(self, pattern):
        async with asyncio.timeout(60):
            while not (found := re.search(pattern, self.output, re.MULTILINE)):
                line = await self.process.stdout.readline()
                assert line, self.output
                self.output += line.decode()
        return found

    async def ended(self, number=None):
        if number:
            self.process.send_signal(number)
        self.output += (await self.process.stdout.read()).decode()
        return await self.process.wait()


def signed(payload, *, age=0):
    id, at, body = uuid4().hex, time.time() - age, json.dumps(payload)
    signature = Webhook(SECRET).sign(id, datetime.fromtimestamp(at, UTC), body)
    return {
        "data": body,
        "headers": {"webhook-id": id, "webhook-timestamp": str(int(at)), "webhook-signature": signature},
    }


def created(text, sender="sam", **data):
    data = {"chat_id": "c1", "sender": {"id": sender}, "text": text, **data}
    return {"type": "message.created", "timestamp": datetime.now(UTC).isoformat(), "data": data}


class Site:
    """A folder to serve from, and the application at the far end of its webhook provider."""

    def __init__(self, folder, stack):
        self.folder, self.file, self._stack = folder, folder / "botharness.toml", stack
        self.replies = asyncio.Queue()

    async def open(self):
        async def receive(request):
            self.replies.put_nowait(Webhook(SECRET).verify(await request.read(), dict(request.headers))["data"])
            return web.Response()

        (self.folder / "probe.py").write_text(PROBE)
        self.url = await self._stack.enter_async_context(serving([web.post("/replies", receive)])) + "/replies"
        self.client = await self._stack.enter_async_context(aiohttp.ClientSession())
        return self

    def write(self, tables="", *, top="", bot="", desk='allow_senders = ["sam"]', engine=ENGINE, port=0):
        self.file.write_text(
            f'profile = "profile"\n{top}\n{engine}\n[listen]\nport = {port}\n[bots.ada]\n{bot}\n{tables}\n'
            f'[providers.desk]\nkind = "webhook"\nbot = "ada"\nsecret_env = "DESK_SECRET"\nurl = "{self.url}"\n{desk}'
        )

    async def launch(self, *options, **environment):
        started = Serve.started(self.file, *options, DESK_SECRET=SECRET, **environment)
        return await self._stack.enter_async_context(started)

    async def start(self, *options, **environment):
        serve = await self.launch(*options, **environment)
        await serve.says("^Ready")
        self.webhook = (await serve.says(r"^Webhook: (\S+/desk)$"))[1]
        return serve

    async def say(self, *message, **data):
        async with self.client.post(self.webhook, **signed(created(*message, **data))) as response:
            return response.status

    async def reply(self):
        return await asyncio.wait_for(self.replies.get(), 60)

    async def probe(self, text="Hello", **data):
        assert await self.say(text, **data) == 200
        return json.loads((await self.reply())["text"])

    async def gate(self):
        """A message that holds its turn, and a queue of the held turns: closing one lets it go on."""
        held = asyncio.Queue()
        server = await asyncio.start_server(lambda _, writer: held.put_nowait(writer), "127.0.0.1", 0)
        self._stack.callback(server.close)
        return f"wait for {server.sockets[0].getsockname()[1]}", held

    def host(self, **options):
        engine = LocalEngine(orchestrator=orchestrator, assignment=assignment)
        return Host.open(self.folder / "profile", **{"engine": engine} | options)


@pytest.fixture
async def site(tmp_path):
    async with AsyncExitStack() as stack:
        yield await Site(tmp_path, stack).open()


async def test_the_example_answers_a_signed_webhook_on_loopback_and_stops_on_sigterm(site):
    shutil.copy(EXAMPLE / "desk_agents.py", site.folder)
    example = (EXAMPLE / "botharness.toml").read_text()
    assert example in (ROOT / "docs" / "serve.md").read_text()
    site.file.write_text(example.replace("http://127.0.0.1:9000/replies", site.url) + "[listen]\nport = 0\n")
    serve = await site.start()
    assert site.webhook.startswith("http://127.0.0.1:")

    assert await site.say("Let me in", "eve") == 200
    assert await site.say("Paint the shed", id="m1", thread_id="t1") == 200
    reply = await site.reply()
    assert (reply["text"], reply["reply_to"], reply["thread_id"]) == ("Done: Paint the shed", "m1", "t1")
    async with site.client.get((await serve.says(r"^Inspector: (http://127\.0\.0\.1:\S+)"))[1]) as page:
        assert page.status == 200

    assert await serve.ended(signal.SIGTERM) == 0
    assert serve.output.endswith("Stopped.\n") and "Traceback" not in serve.output
    assert re.search("eve.*c1", serve.output), "the operator is not told whom to allow"
    kept = b"".join(path.read_bytes() for path in (site.folder / "profile").rglob("*") if path.is_file())
    assert SECRET[6:].encode() not in kept + serve.output.encode()
    assert site.replies.empty()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
async def test_a_stop_lets_the_running_turn_reply_and_acknowledges_nothing_new(site, number):
    site.write("[inspector]\nenabled = false")
    serve, (text, held) = await site.start(), await site.gate()
    await site.say(text)
    turn = await held.get()
    serve.process.send_signal(number)
    await serve.says("^Stopping")
    assert await site.say("Too late") == 503
    turn.close()
    assert json.loads((await site.reply())["text"])["text"] == text
    assert await serve.ended() == 0
    assert "Inspector" not in serve.output


async def test_what_the_file_no_longer_grants_is_gone_before_the_first_turn(site):
    for folder in "shed", "barn":
        (site.folder / folder).mkdir()
    site.write(
        '[channels.general]\nbots = ["ada"]\nhumans = ["sam"]\n[providers.old]\nkind = "custom"\nbot = "ada"\n'
        'factory = "probe:own"\nallow_chats = ["c9"]',
        top='assignment_limit = 9\npolicy = "probe:policy"',
        bot='instructions = "Be brief"\nmemory = "memory"\npersona = "You are Ada."\nwake = {progress = "none"}\n'
        'scope = "shared"\n'
        'modes = {"desk:group" = "all"}\nworkspaces = [{folder = "shed", write = true}, {folder = "barn"}]',
        desk='allow_senders = ["sam", "kim"]\nallow_chats = ["group"]\nservice_grants = ["news"]',
    )
    serve, (text, held) = await site.start(), await site.gate()
    await site.say("spam")
    before = await site.probe("No mention", sender="eve", chat_id="group", direct=False)
    assert before | {"session": ""} == {
        "text": "No mention",
        "session": "",
        "instructions": "Be brief",
        "persona": "You are Ada.",
        "memory": True,
        "workspaces": [["shed", True], ["barn", False]],
        "channels": ["general"],
    }
    await site.say(text)
    turn = await held.get()
    serve.process.send_signal(signal.SIGTERM)
    await serve.says("^Stopping")
    assert await serve.ended(signal.SIGTERM) == -signal.SIGTERM
    turn.close()

    site.write(bot='workspaces = [{folder = "shed"}]')
    serve = await site.start()
    recovered = json.loads((await site.reply())["text"])
    assert recovered.pop("session") != before["session"]
    assert recovered == {
        "text": text,
        "instructions": None,
        "persona": None,
        "memory": False,
        "workspaces": [["shed", False]],
        "channels": [],
    }
    await site.say("Not heard", "kim")
    await site.say("No mention", chat_id="group", direct=False)
    assert (await site.probe("spam"))["text"] == "spam"
    await serve.ended(signal.SIGTERM)
    for gone in "sender kim", "chat group", "chat c9", "desk:news", "barn", "Channel general", "Detached":
        assert gone in serve.output
    assert (site.folder / "memory" / "persona.md").exists()
    async with site.host() as host:
        assert [(each.account, each.id) for each in await host.allowances()] == [("desk", "sam")]
        assert await host.service_grants() == []
        assert [entry.detail for entry in await host.audit() if entry.action == "configure"][-1].endswith("=3")


async def test_a_send_queued_under_a_grant_that_the_file_drops_never_goes(site):
    async def announce(turn):
        await turn.call(ChannelSend("desk:news", "News"))
        await turn.call(Reply(turn.items[0].id, "Queued"))

    engine = LocalEngine(orchestrator=announce, assignment=announce)
    async with site.host() as host:
        await host.add_bot("ada", scope="shared")
        await host.connect(WebhookProvider(name="desk", secret=SECRET, url=site.url), bot="ada")
        await host.grant_service("desk", "news")
    async with site.host(engine=engine) as host:
        await host.wait_reply(await host.send_dm("ada", "Announce", sender="sam"))

    site.write()
    serve = await site.start()
    assert (await site.probe())["text"] == "Hello"
    await serve.ended(signal.SIGTERM)
    assert site.replies.empty()


async def test_a_restart_keeps_the_session_until_it_is_renewed_for_an_edited_persona(site):
    site.write(bot='instructions = "Be brief"\nmemory = "memory"\npersona = "You are Ada."')
    seen = []
    for options in (), (), ("--renew", "ada"):
        serve = await site.start(*options)
        seen.append(await site.probe())
        await serve.ended(signal.SIGTERM)
        if len(seen) == 1:
            Human(site.folder / "memory").commit({"persona.md": "You are Countess Ada."})
    assert seen[0] == seen[1]
    assert (seen[1]["persona"], seen[2]["persona"]) == ("You are Ada.", "You are Countess Ada.")
    assert "differs from `persona` in the file" in serve.output


async def test_a_bot_that_the_file_leaves_out_is_removed_only_when_the_file_says_so(site):
    async with site.host() as host:
        await host.add_bot("bob")
    site.write()
    serve = await site.launch()
    assert await serve.ended() == 1
    assert "`bots.bob` is in the profile but not in the file" in serve.output

    site.write(top='removed_bots = ["bob"]')
    await (await site.start()).ended(signal.SIGTERM)
    async with site.host() as host:
        assert await host.bots() == ["ada"]


async def test_a_memory_folder_that_will_not_do_is_told_by_its_key_and_costs_nothing(site):
    async with site.host() as host:
        await host.add_bot("ada")
        await host.attach_memory("ada", site.folder / "memory")
    site.write(bot='memory = "probe.py"')
    serve = await site.launch()
    assert (await serve.ended(), "Error: `bots.ada.memory`" in serve.output) == (1, True), serve.output
    async with site.host() as host:
        assert (await host.memory("ada")).repository.folder == site.folder / "memory"
        assert "renew_orchestrator" not in [entry.action for entry in await host.audit()]


async def test_a_memory_is_known_by_its_identity_and_one_that_is_gone_is_not_made_anew(site):
    async def seen():
        serve = await site.start()
        probe = await site.probe()
        await serve.ended(signal.SIGTERM)
        return probe["session"], probe["persona"]

    site.write(bot='memory = "memory"\npersona = "You are Ada."')
    first = await seen()
    (site.folder / "memory").rename(site.folder / "moved")
    serve = await site.launch()
    assert (await serve.ended(), "`bots.ada.memory` no longer holds" in serve.output) == (1, True), serve.output
    assert not (site.folder / "memory").exists()

    site.write(bot='memory = "moved"')
    assert await seen() == first

    (site.folder / "moved").rename(site.folder / "origin")
    Human(site.folder).git("clone", "origin", "moved")
    session, persona = await seen()
    assert (session != first[0], persona) == (True, "You are Ada.")


@pytest.mark.parametrize("persona", [None, "You are Ada."])
async def test_a_session_is_not_renewed_for_a_persona_that_is_not_committed(site, persona):
    async with site.host() as host:
        await host.add_bot("ada")
        await host.attach_memory("ada", site.folder / "memory", persona=persona)
    Human(site.folder / "memory").save("persona.md", "You are Countess Ada.")
    site.write(bot='memory = "memory"')
    serve = await site.launch("--renew", "ada")
    await serve.says("persona.md has a change .* Commit it first")
    assert await serve.ended() == 1
    async with site.host() as host:
        assert "renew_orchestrator" not in [entry.action for entry in await host.audit()]


async def test_a_restored_profile_is_served_paused_until_a_human_resumes_it(site):
    async def command(*arguments):
        process = await asyncio.create_subprocess_exec(sys.executable, "-m", "botharness", *arguments, cwd=site.folder)
        assert await process.wait() == 0

    async with site.host():
        await command("backup", "--profile", "profile", "backup")
    shutil.rmtree(site.folder / "profile")
    await command("restore", "--profile", "profile", "backup")
    site.write()
    serve = await site.start()
    assert "restored from a backup" in serve.output
    assert (await site.say("Hello"), site.replies.empty()) == (200, True)
    await command("resume", "--profile", "profile", "--yes")
    assert json.loads((await site.reply())["text"])["text"] == "Hello"


@pytest.mark.parametrize("table", ["listen", "inspector"])
async def test_a_busy_port_is_told_by_its_key(site, table):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        site.write(port=port) if table == "listen" else site.write(f"[inspector]\nport = {port}")
        serve = await site.launch()
        assert await serve.ended() == 1
    assert f"Error: `{table}" in serve.output and "cannot-listen" in serve.output and "Traceback" not in serve.output
