import asyncio
import json
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from attrs import evolve

from botharness.errors import Refused
from botharness.memory import Caller, Memory, tools_for
from botharness.memory.git import GitProvider
from botharness.tools import TOOLS, Reply, parse_tool
from botharness.tools.memory import MEMORY_TOOLS, MemoryDelete, MemoryRead, MemoryWrite
from botharness.values.items import Actor, ActorKind
from botharness.values.wire import result_json

from .conftest import refusal

ADA = Caller(Actor("ada", ActorKind.BOT), access="read-write", cause="evt_1")
READER = evolve(ADA, access="read")


def test_protocol_and_tools_work_without_the_extra():
    program = (
        "import sys; sys.modules['pygit2'] = None; import botharness.memory, botharness.tools.memory; print('light');"
        "import botharness.memory.git"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "light\n"
    assert "pip install '.[memory]'" in done.stderr


async def test_every_tool_goes_from_a_models_json_to_json(memory):
    calls = {
        "memory_write": {"path": "a.md", "text": "one"},
        "memory_edit": {"path": "a.md", "old": "one", "new": "two"},
        "memory_read": {"path": "a.md"},
        "memory_search": {"query": "two"},
        "memory_list": {},
        "memory_rename": {"path": "a.md", "to": "b.md"},
        "memory_delete": {"path": "b.md"},
        "memory_history": {},
    }
    assert {tool.tool_name for tool in MEMORY_TOOLS if tool.json_schema()} == set(calls)
    got = {name: result_json(await memory.call(parse_tool(name, given, TOOLS), ADA)) for name, given in calls.items()}
    got = json.loads(json.dumps(got))
    assert got["memory_read"]["text"] == got["memory_search"]["items"][0]["snippet"] == "two"
    assert got["memory_history"]["items"][0]["changes"] == [{"path": "b.md", "kind": "deleted"}]


async def test_access_decides_which_tools_run(memory):
    await memory.write("a.md", "one")
    assert (await memory.read("a.md", caller=READER)).text == "one"
    assert await refusal(memory.delete("a.md", caller=READER)) == "memory-access-denied"
    assert await refusal(memory.read("a.md", caller=evolve(ADA, access=None))) == "memory-access-denied"
    assert [len(tools_for(access)) for access in (None, "read", "read-write")] == [0, 4, 8]


async def test_bad_arguments_are_refused(memory):
    await memory.write("a.md", "one")
    for call in (
        memory.write("a.md", 5),
        memory.write(None, "x"),
        memory.read("a.md", offset=99),
        memory.files(limit=101),
        memory.search(" "),
        memory.search("?!"),
        memory.search("x", cursor="-1"),
        memory.edit("a.md", "", "x"),
    ):
        assert await refusal(call) == "invalid-arguments"
    assert await refusal(memory.write("a.md", "x" * (2**20 + 1))) == "too-large"
    assert await refusal(memory.call(Reply("evt_1", "hi"), ADA)) == "unknown-tool"


async def test_before_listeners_enrich_and_rewrite_in_order(memory):
    async def redact(operation):
        if isinstance(operation.tool, MemoryWrite):
            return operation.rewrite(evolve(operation.tool, text=f"redacted for {operation.notes['team']}"))
        return None

    memory.before(lambda operation: operation.enrich(team="R&D 组"))
    remove = memory.before(redact)
    await memory.write("a.md", "secret")
    assert (await memory.read("a.md")).text == "redacted for R&D 组"
    assert (await memory.history()).items[0].notes == {"team": "R&D 组"}
    remove()
    await memory.write("a.md", "plain")
    assert (await memory.read("a.md")).text == "plain"


@pytest.mark.parametrize("spelling", ["café.md", "./café.md", "cafe\u0301.md", "café.md/", "CAFÉ.md"])
async def test_no_spelling_of_a_path_gets_past_a_rejecting_listener(memory, human, spelling):
    def protect(operation):
        if operation.tool.path == "café.md":
            raise Refused("protected", "Leave it.")

    await memory.write("café.md", "mine")
    memory.before(protect)
    assert await refusal(memory.write(spelling, "theirs")) in ("protected", "path-conflict")
    assert human.commit_count() == 1


async def test_the_rewritten_operation_is_what_is_checked_and_authorized(memory):
    await memory.write("a.md", "one")
    remove = memory.before(lambda operation: evolve(operation, tool=MemoryDelete("a.md"), caller=ADA))
    assert await refusal(memory.read("a.md", caller=READER)) == "memory-access-denied"
    remove()
    remove = memory.before(lambda operation: operation.rewrite(MemoryWrite("../a.md", "x")))
    assert await refusal(memory.read("a.md")) == "outside-memory"
    remove()
    memory.before(lambda operation: operation.rewrite(MemoryRead("a.md")))
    assert (await memory.delete("a.md", caller=READER)).text == "one"


async def test_a_broken_before_listener_stops_the_operation(memory):
    remove = memory.before(lambda operation: 1 / 0)
    assert await refusal(memory.write("a.md", "one")) == "listener-failed"
    remove()
    assert (await memory.history()).items == ()


async def test_after_events_carry_metadata_and_survive_a_failing_listener(memory, human):
    events = []
    memory.after(lambda event: 1 / 0)
    memory.after(lambda event: events.append((event, human.git("rev-parse", "HEAD"))))
    written = await memory.write("a.md", "the body", caller=ADA)
    await refusal(memory.edit("a.md", "no body", "x", caller=ADA))
    (success, head), (failure, _) = events
    assert success.commit == written.commit == head
    assert (success.operation, success.paths, success.outcome) == ("memory_write", ("a.md",), "succeeded")
    assert (success.actor, success.cause, success.repository_id) == (ADA.actor, "evt_1", memory.repository.id)
    assert (failure.outcome, failure.code, failure.commit) == ("failed", "no-match", None)
    assert "body" not in repr(events)


async def test_a_key_makes_a_mutation_happen_once(memory, human):
    keyed, events = evolve(ADA, key="turn-1/0"), []
    await memory.write("a.md", "one")
    first = await memory.write("a.md", "one", caller=keyed)
    await memory.write("a.md", "two")
    await memory.reindex()
    memory.after(events.append)
    remove = memory.before(lambda operation: 1 / 0)
    assert await memory.write("a.md", "one", caller=keyed) == first
    assert (events[0].outcome, human.sees("a.md"), human.commit_count()) == ("replayed", b"two", 3)
    remove()
    assert await refusal(memory.write("a.md", "other", caller=keyed)) == "key-reused"
    assert await refusal(memory.write("a.md", "one", caller=evolve(keyed, access="read"))) == "memory-access-denied"
    assert await memory.write("a.md", "one", caller=evolve(keyed, actor=Actor("bo", ActorKind.BOT))) != first


async def test_equal_keys_at_once_commit_once(memory, human):
    results = await asyncio.gather(*(memory.write("a.md", "one", caller=evolve(ADA, key="k")) for _ in range(4)))
    assert (len(set(results)), human.commit_count()) == (1, 1)


async def test_a_cancelled_callers_write_ends_off_the_loop_and_is_announced(memory, human):
    entered, proceed, events = threading.Event(), threading.Event(), []

    class SlowDisk(GitProvider):
        def mutate(self, *arguments):
            entered.set()
            assert proceed.wait(10)
            return super().mutate(*arguments)

    async with Memory(SlowDisk(memory.repository)) as slow:
        slow.after(events.append)
        writing = asyncio.create_task(slow.write("a.md", "one"))
        await asyncio.to_thread(entered.wait)
        writing.cancel()
        proceed.set()
    assert [event.commit for event in events] == [human.git("rev-parse", "HEAD")]
    assert await refusal(slow.read("a.md")) == "memory-closed"


async def test_persona_is_created_once_and_read_whole(memory, human):
    long = "Be kind. 善良\n" * 4000
    assert await memory.persona() is None
    assert await memory.ensure_persona(long)
    assert await memory.ensure_persona("Be terse.") is None
    assert await memory.persona() == long
    human.commit({"persona.md": "\ufeffBe bold.\r\n"})
    assert await memory.persona() == "Be bold.\n"


async def test_a_persona_that_is_there_needs_no_write(memory, human):
    def forbid(operation):
        raise Refused("fixed", "The persona is fixed.")

    human.commit({"persona.md": "Be kind."})
    human.git("checkout", "--detach")
    assert await memory.ensure_persona("Be terse.") is None
    events = []
    memory.before(forbid)
    memory.after(events.append)
    assert (await memory.ensure_persona("Be terse."), events) == (None, [])


async def test_a_persona_that_is_saved_but_not_committed_is_kept_and_named(memory, human):
    human.save("persona.md", "Be kind.")
    with pytest.raises(Refused, match=r"uncommitted-edit: .*persona\.md .* Commit it"):
        await memory.ensure_persona("Be terse.")
    assert human.sees("persona.md") == b"Be kind."


async def test_a_write_between_pages_does_not_splice_two_personas(memory):
    await memory.ensure_persona("a" * 40_000)

    async def overwrite(operation):
        if getattr(operation.tool, "offset", 0):
            await memory.write("persona.md", "b" * 40_000)

    memory.before(overwrite)
    assert await memory.persona() == "a" * 40_000


def test_the_manuals_example_runs(tmp_path):
    example = Path(__file__).parents[2] / "docs/examples/memory_service.py"
    done = subprocess.run([sys.executable, example], cwd=tmp_path, capture_output=True, encoding="utf-8", check=True)
    assert done.stdout.splitlines() == [
        "people/sam.md 1 Sam drinks 乌龙茶.",
        "Edit people/sam.md: he changed his mind",
        "Write people/sam.md",
    ]
