"""A module's tools reach a model, or a worker's agent, on every engine."""

import json
import re
import signal
from contextlib import AsyncExitStack

import pytest
from temporalio.client import Client

from botharness import Host, LocalEngine
from botharness.agents.model import ModelAgent
from botharness.engines.temporal import TemporalEngine
from botharness.tools import Reply

from ..cli.test_serve import ROOT, Site
from ..engines.dsh.servers import engine_for
from ..engines.model.scripted_app import client
from ..engines.model_server import ModelServer, call, say
from ..engines.temporal import conftest as temporal
from ..engines.temporal.cluster import Server
from ..programs import require
from ..team import refused
from .hotel import Book, Booked, Booking, Hotel


def sloppy_clerk(request):
    """A model that first gets the argument's type wrong, then books the room twice, and says what came of each."""
    message = re.search(r"\be\d+\b", json.dumps([each for each in request.messages if each["role"] == "user"]))[0]
    outcomes = [json.loads(result) for result in request.results]
    said = " ".join(outcome.get("code") or outcome.get("state", "") for outcome in outcomes)
    steps = [call("book", room=1), call("book", room="1"), call("book", room="1"), call("reply", to=message, text=said)]
    return [*steps, say("Done.")][len(outcomes)]


def model_engine(server):
    agent = ModelAgent(client(server.url))
    return LocalEngine(orchestrator=agent, assignment=agent)


@pytest.mark.parametrize("engine", [model_engine, lambda server: engine_for(server)()], ids=["model", "dsh"])
async def test_a_model_is_offered_the_tool_and_told_of_its_refusals(tmp_path, engine):
    async with ModelServer(sloppy_clerk) as server, Host.open(tmp_path, engine=engine(server), modules=[Hotel]) as host:
        await host.add_bot("ada")
        reply = await host.wait_reply(await host.send_dm("ada", "Room 1, please", sender="sam"))
        assert reply.text == "invalid-arguments held room-taken"
        assert [booking.room for booking in (await host.rows(Booking)).items] == ["1"]
    [tool] = [tool["function"] for tool in server.requests[0].body["tools"] if tool["function"]["name"] == "book"]
    assert (tool["description"], tool["parameters"]["required"]) == ("Hold a room for ten minutes.", ["room"])


async def test_an_agent_on_a_temporal_worker_gets_the_typed_result(tmp_path):
    async def clerk(turn):
        booked = await turn.call(Book("1"))
        with refused("room-taken"):
            await turn.call(Book("1"))
        await turn.call(Reply(turn.items[0].id, f"{isinstance(booked, Booked)} {booked.state}"))

    with Server(require("temporal")) as server:
        async with AsyncExitStack() as stack:
            site = temporal.Site(server.address, await Client.connect(server.address), tmp_path, stack)
            site.work(clerk, clerk)
            engine = TemporalEngine(site.client, task_queue=site.task_queue)
            async with Host.open(tmp_path, engine=engine, modules=[Hotel]) as host:
                await host.add_bot("ada")
                assert (await host.wait_reply(await host.send_dm("ada", "Hi", sender="sam"))).text == "True held"


async def test_serve_loads_the_modules_that_its_file_names(tmp_path):
    async with AsyncExitStack() as stack:
        site = await Site(tmp_path, stack).open()
        (tmp_path / "shop.py").write_bytes((ROOT / "docs" / "examples" / "own_machine.py").read_bytes())
        engine = '[engine]\nkind = "functions"\norchestrator = "shop:clerk"\nassignment = "shop:clerk"\n'
        site.write(top='modules = ["shop:Shop"]', engine=engine)
        serve = await site.start()
        await site.say("2")
        assert (await site.reply())["text"].startswith("order-")
        assert await serve.ended(signal.SIGTERM) == 0
