"""The profile `dsh` of release 0.1.0, read back and finished on the real DSH runtime."""

import asyncio

import pytest

from tests.engines.dsh.servers import MessagesServer, engine_for
from tests.team import texts

from . import agents, kept


@pytest.mark.parametrize("way", ["crashed", "restored"])
async def test_each_model_goes_on_from_its_history(home, way):
    was, read = kept.expected()["dsh"], {}
    profile = home / "dsh" if way == "crashed" else await asyncio.to_thread(kept.restored, home, "dsh")

    async def prepare(host):
        read.update(await kept.read_back(host, was["stored"]))

    async with MessagesServer(agents.model) as server, kept.harness_at(profile, was["at"]) as harness:
        host = await harness.open(engine=engine_for(server), prepare=prepare)
        assert kept.losses(read, was["read"]) == []
        await harness.settle()
        [ask] = await host.open_asks()
        await host.answer(ask.id, "teal", sender="sam")
        await harness.settle()

        assert texts(await host.read_dm("mia", "sam")) == [
            "My gate is made of oak",
            "Re: My gate is made of oak",
            "Paint the gate",
            "Paint the porch",
            "Painted it, as told: Go on",
            "Painted it, as told: teal",
        ]
        assert len((await host.assignments("mia", history=True)).items) == 2

    first = {agents.speaker(request): agents.history(request) for request in reversed(server.requests)}
    assert set(first) == {"mia", "Paint the gate", "Paint the porch"}
    for speaker, earlier in was["histories"].items():
        assert first[speaker][: len(earlier)] == earlier
        assert any(message["calls"] for message in first[speaker])
    assert kept.problems(profile) == []
