"""`botharness serve` on each engine that is not plain functions, with a Memory and its persona."""

import re
import signal
from contextlib import AsyncExitStack

import pytest

from ..engines.model_server import ModelServer, call, say
from ..engines.temporal.cluster import Server, Workers
from ..memory.conftest import Human
from ..programs import require
from .test_serve import Site

MEMORY = 'memory = "memory"\npersona = "You are Ada."\n'


@pytest.fixture
async def site(tmp_path):
    async with AsyncExitStack() as stack:
        yield await Site(tmp_path, stack).open()


@pytest.mark.parametrize("kind", ["model", "dsh"])
async def test_a_model_answers_with_the_files_instructions_key_and_first_persona(site, kind):
    def script(request):
        if request.last["role"] == "tool":
            return say("Done.")
        reply = call("reply", to=re.findall(r"\be\d+\b", request.text)[-1], text="Hi, Sam")
        return call("memory_write", path="persona.md", text="You are Bob.") + reply

    async with ModelServer(script) as server:
        site.write(
            engine=f'[engine]\nkind = "{kind}"\nmodel = "small"\nmodels = ["big"]\nbase_url = "{server.url}"\n'
            'api_key_env = "MODEL_KEY"',
            bot=MEMORY + 'scope = "shared"\ninstructions = "Rhyme."\nmodel = "big"',
        )
        for _ in range(2):
            serve = await site.start(MODEL_KEY="key-for-this-server", OPENAI_API_KEY="key-for-another")
            await site.say("Hello")
            assert (await site.reply())["text"] == "Hi, Sam"
            assert await serve.ended(signal.SIGTERM) == 0
    first = server.requests[0]
    headers = {name.lower(): value for name, value in first.headers.items()}
    assert (first.body["model"], headers["authorization"]) == ("big", "Bearer key-for-this-server")
    assert "Rhyme." in first.system and "You are Ada." in first.system
    assert {request.system for request in server.requests} == {first.system}
    assert Human(site.folder / "memory").git("show", "HEAD:persona.md") == "You are Bob."


async def test_temporal_workers_take_the_turns_with_persona_and_memory(site):
    with Server(require("temporal")) as server, Workers(server.address, "desk", "tests.memory.agents") as workers:
        workers.start()
        site.write(engine=f'[engine]\nkind = "temporal"\ntask_queue = "desk"\naddress = "{server.address}"', bot=MEMORY)
        serve = await site.start()
        await site.say("Paint the shed")
        assert (await site.reply())["text"] == "You are Ada. You are Ada. Paint the shed"
        assert await serve.ended(signal.SIGTERM) == 0
