"""The Host's part of Memory: who has it, the frozen persona, and commits that survive recovery."""

import asyncio
import os
import shutil
import signal
import threading

import pytest

from botharness import Actor, Host, LocalEngine, Refused
from botharness.engines.prompts import offered_tools, render_input, role_prompt
from botharness.engines.protocol import ToolCall
from botharness.memory.git import GitProvider
from botharness.tools import MemoryEdit, MemoryHistory, MemoryRead, MemorySearch, MemoryWrite, Reply

from ..team import Team, refused
from .conftest import Human
from .processes import in_another_process


@pytest.fixture
async def memory(team, tmp_path):
    return await team.host.attach_memory("ada", tmp_path / "memory", persona="You are Ada.")


def memory_tools(turn):
    return {name.removeprefix("memory_") for name in turn.session.tools if name.startswith("memory_")}


async def test_with_no_memory_there_are_no_memory_tools_or_prompt_text(team):
    turn = await team.wake()
    with refused("memory-not-attached"):
        await turn.create(memory="read")
    await turn.create()
    for each in turn, await team.assignment.turn():
        schemas = offered_tools(each.session, models=True)
        assert "memory" not in f"{role_prompt(each.session)}{render_input(each.items)}{schemas}".lower()
        assert each.persona is None
        with refused("out-of-scope"):
            await each.call(MemoryRead("persona.md"))


async def test_each_mutation_is_one_commit_with_actor_and_cause(team, memory, human):
    before, turn = human.commit_count(), await team.wake()
    written = await turn.call(MemoryWrite("people/sam.md", "Likes red"))
    assert human.git("rev-parse", "HEAD") == written.commit
    await turn.create(memory="read-write")
    work = await team.assignment.turn()
    await work.call(MemoryEdit("people/sam.md", "red", "blue"))

    edit, write = (await turn.call(MemoryHistory(path="people/sam.md"))).items
    assert (write.actor, write.cause) == (Actor("ada", "bot"), turn.items[0].id)
    assert (edit.actor, edit.cause) == (Actor(work.session_id, "assignment"), work.items[0].id)
    assert turn.items[0].id in human.git("log", "-1", "--format=%(trailers)", written.commit)
    assert (human.commit_count(), human.sees(written.path)) == (before + 2, b"Likes blue")
    human.finds_all_in_order()


async def test_a_commit_in_a_turn_with_several_roots_has_a_cause_and_blames_neither_alone(team, memory):
    await team.host.add_bot("ada", scope="shared")
    turn = await team.wake()
    second = await team.send(sender="kim")
    await turn.step()
    await turn.call(MemoryWrite("a.md", "Both"))
    assert (await memory.history(path="a.md")).items[0].cause not in (None, turn.items[0].id, second)


@pytest.mark.parametrize(("access", "reads", "writes"), [(None, 0, 0), ("read", 1, 0), ("read-write", 1, 1)])
async def test_an_assignment_has_only_the_access_granted_at_creation(team, memory, access, reads, writes):
    await team.finished(memory=access, continuity_key="shed")
    await team.restart()
    turn = await team.wake()
    assert len(memory_tools(turn)) == 8
    await turn.call_json("create_assignment", {"purpose": "More", "continuity_key": "shed", "memory": "read-write"})
    [row] = await team.rows()
    await turn.request(row.session_id)
    work = await team.assignment.turn()

    assert len(memory_tools(work)) == 4 * (reads + writes)
    assert (await work.call_json("memory_search", {"query": "Ada"}))["ok"] == reads
    assert (await work.call_json("memory_write", {"path": "a.md", "text": "A"}))["ok"] == writes


async def test_a_subagent_has_no_memory(team, memory):
    work = await team.working(memory="read-write")
    for turn in work, await team.wake():
        with refused("out-of-scope"):
            await turn.port.call(ToolCall(turn.session_id, turn.id, "memory_read", {"path": "persona.md"}, "sub-1"))


async def test_a_stopped_assignment_and_an_aborted_turn_commit_nothing(team, memory, human):
    work, turn, before = await team.working(memory="read-write"), await team.wake(), human.commit_count()
    await team.host.stop_assignment(work.session_id)
    await team.host.abort_turn("ada")
    for each in work, turn:
        with pytest.raises(Refused):
            await each.call(MemoryWrite("late.md", "Late"))
    assert human.commit_count() == before


async def test_detaching_takes_effect_at_the_next_call_and_deletes_nothing(team, memory, human):
    work, turn = await team.working(memory="read"), await team.wake()
    await turn.call(MemoryWrite("a.md", "Kept"))
    await team.host.detach_memory("ada")
    for each in turn, work:
        with refused("out-of-scope"):
            await each.call(MemoryRead("a.md"))
    again = await team.host.attach_memory("ada", human.folder)
    assert again.repository.id == memory.repository.id
    assert (await turn.call(MemoryRead("a.md"))).text == "Kept"


async def test_a_repository_outlives_its_bot_and_serves_another(team, memory, human):
    await team.host.remove_bot("ada")
    await team.host.add_bot("ada")
    await team.host.add_bot("bob")
    await team.host.attach_memory("bob", human.folder, persona="You are Bob.")
    assert (await team.wake(bot="bob")).persona == "You are Ada."
    assert memory_tools(await team.wake()) == set()
    human.finds_all_in_order()


async def test_a_refused_attachment_touches_no_folder(team, memory, tmp_path):
    (notes := tmp_path / "notes").mkdir()
    for bot, code in ("ada", "memory-attached"), ("nobody", "not-found"):
        with refused(code):
            await team.host.attach_memory(bot, notes, persona="Other")
    assert list(notes.iterdir()) == []


async def test_no_repository_is_made_in_place_of_one_that_is_gone(team, memory, human, tmp_path):
    human.folder.rename(tmp_path / "unmounted")
    with refused("memory-attached"):
        await team.host.attach_memory("ada", human.folder, persona="You are Ada.")
    assert not human.folder.exists()


async def test_a_tilde_is_the_home_folder(team, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    assert (await team.host.attach_memory("ada", "~/memory")).repository.folder == tmp_path / "home" / "memory"


async def test_a_humans_commit_is_read_and_found_by_the_bot(team, memory, human):
    await team.host.add_bot("ada", scope="shared")
    human.commit({"Café notes.md": "\ufeff山姆喜欢蓝色\r\n"})
    turn = await team.wake()
    [hit] = (await turn.call(MemorySearch("蓝色"))).items
    assert (await turn.call(MemoryRead(hit.path))).text == "山姆喜欢蓝色\n"
    human.save(hit.path, "Half typed")
    with refused("uncommitted-edit"):
        await turn.call(MemoryWrite(hit.path, "Mine"))
    assert human.sees(hit.path) == b"Half typed"


@pytest.mark.parametrize("path", ["../outside.md", ".git/hooks/x.md", "link/outside.md"])
async def test_no_tool_call_reaches_outside_the_repository(team, memory, human, tmp_path, path):
    await team.host.add_bot("ada", scope="shared")
    (human.folder / "link").symlink_to(tmp_path)
    turn = await team.wake()
    assert not (await turn.call_json("memory_write", {"path": path, "text": "Out"}))["ok"]
    assert not (human.folder / path).exists()
    assert (await team.host.audit())[-1].action == "memory_write"


async def test_a_sessions_prompt_is_the_same_on_every_turn_and_after_a_restart(team, memory, human):
    await team.host.add_bot("ada", scope="shared")
    await memory.write("secret.md", "Quite unmistakable")
    prompts = []
    for between in team.pause, team.restart, team.crash, team.pause:
        turn = await team.wake()
        prompts.append((role_prompt(turn.session), turn.session.tools, turn.session_id))
        assert "unmistakable" not in repr(turn.session) + render_input(turn.items)
        await turn.call(MemoryWrite("persona.md", f"The bot's own, {len(prompts)}"))
        await turn.end()
        human.commit({"persona.md": f"A Human's, {len(prompts)}"})
        await between()
    assert len(set(prompts)) == 1 and "You are Ada." in prompts[0][0]


async def test_an_assignments_persona_is_the_one_at_its_creation(team, memory):
    await team.host.add_bot("ada", scope="shared")
    turn = await team.wake()
    await memory.write("persona.md", "Second")
    session_id = await turn.create()
    await turn.call(MemoryWrite("persona.md", "Third"))
    work = await team.assignment.turn()
    assert (turn.persona, work.persona) == ("You are Ada.", "Second")
    await work.complete()
    await team.host.detach_memory("ada")
    await turn.request(session_id)
    assert (await team.assignment.turn()).persona == "Second"


async def test_a_session_made_with_no_persona_gets_none_later(team, tmp_path):
    await (await team.wake()).end()
    await team.host.attach_memory("ada", tmp_path / "memory", persona="You are Ada.")
    turn = await team.wake()
    assert (turn.persona, len(memory_tools(turn))) == (None, 8)


async def test_renewal_brings_the_edited_persona_and_keeps_the_inbox_and_the_assignments(team, memory, human):
    ask = await team.waiting()
    old = await team.wake()
    human.commit({"persona.md": "You are Countess Ada."})
    await team.host.renew_orchestrator("ada", actor="sam")
    waiting = await team.send("Still to do")
    await old.call(Reply(old.items[0].id, "The running turn goes on"))
    await old.end()

    new = await team.orchestrator.turn()
    assert (new.persona, new.session_id != old.session_id) == ("You are Countess Ada.", True)
    assert ([item.id for item in new.items], new.open_asks) == ([waiting], (ask,))
    await new.answer(ask)
    assert (await team.assignment.turn()).persona == "You are Ada."


async def test_a_memory_that_is_gone_is_a_repair_and_no_session_starts_without_its_persona(team, memory, human):
    await team.close()
    shutil.move(human.folder, moved := human.folder.with_name("moved"))
    await team.restart()
    await team.send()
    await team.settle()
    [repair] = await team.host.repairs()
    assert "persona" in repair.text
    await team.host.attach_memory("ada", moved)
    await team.host.retry_repair(repair.id)
    assert (await team.orchestrator.turn()).persona == "You are Ada."


async def test_listeners_see_every_call_and_the_rewritten_one_is_what_is_authorized(harness, tmp_path):
    events = []

    def listen(memory):
        memory.before(lambda op: op.rewrite(MemoryWrite("a.md", "Sly")) if op.tool == MemoryRead("sly.md") else None)
        memory.after(events.append)
        memory.after(lambda event: 1 / 0)

    team = await Team(harness).open(prepare_memory=listen)
    await team.host.add_bot("ada", scope="shared")
    await team.host.attach_memory("ada", tmp_path / "memory")
    await team.restart()
    work, turn = await team.working(memory="read"), await team.wake()
    events.clear()
    with refused("memory-access-denied"):
        await work.call(MemoryRead("sly.md"))
    written = await turn.call(MemoryWrite("b.md", "Unmistakable"))
    assert [(event.outcome, event.commit) for event in events] == [("failed", None), ("succeeded", written.commit)]
    assert "Unmistakable" not in repr(events)
    assert Human(tmp_path / "memory").git("ls-files") == "b.md"


async def test_slow_git_holds_up_neither_the_loop_nor_the_hosts_transaction(team, memory, monkeypatch):
    loop, entered, release, mutate = asyncio.get_running_loop(), asyncio.Event(), threading.Event(), GitProvider.mutate

    def slowly(*arguments):
        loop.call_soon_threadsafe(entered.set)
        assert release.wait(20)
        return mutate(*arguments)

    monkeypatch.setattr(GitProvider, "mutate", slowly)
    writing = asyncio.create_task((await team.wake()).call(MemoryWrite("a.md", "Slow")))
    await entered.wait()
    await team.host.add_bot("bob")
    await (await team.wake(bot="bob")).end()
    release.set()
    assert (await writing).path.endswith("/a.md")


@pytest.mark.parametrize("ending", ["raises", "crashes", "is renewed"])
async def test_a_recovery_turn_repeats_no_commit_and_undoes_no_later_one(team, memory, human, ending):
    async def write_twice(turn):
        return [await turn.call(MemoryWrite("a.md", "Mine")) for _ in range(2)]

    turn = await team.wake()
    first = await write_twice(turn)
    head = human.commit({first[0].path: "A Human's"})
    if ending == "is renewed":
        await team.host.renew_orchestrator("ada")
    await (turn.fail() if ending == "raises" else team.crash())
    await team.advance(1)

    turn = await team.orchestrator.turn()
    assert (await write_twice(turn), human.git("rev-parse", "HEAD")) == (first, head)
    assert first[0].commit != first[1].commit
    await turn.end()
    assert (await (await team.wake()).call(MemoryWrite("a.md", "Mine"))).commit not in (first[0].commit, head)


async def take_notes(folder, scope, fatal):
    """Answer one message with two commits. Die by SIGKILL at the `fatal`th edge of a write, if there is one."""
    edges = iter(range(fatal, -99, -1))

    def edge(event):
        if "persona.md" not in repr(event) and next(edges) == 0:
            os.kill(os.getpid(), signal.SIGKILL)

    async def agent(turn):
        await turn.call(MemoryWrite("log.md", "end"))
        await turn.call(MemoryEdit("log.md", "end", "noted, end"))
        await turn.call(Reply(turn.items[0].id, "Noted"))

    engine = LocalEngine(orchestrator=agent, assignment=agent)
    async with Host.open(
        folder / "profile", engine=engine, prepare_memory=lambda m: (m.before(edge), m.after(edge))
    ) as host:
        await host.add_bot("ada", scope=scope)
        await host.attach_memory("ada", folder / "memory")
        await host.wait_reply(await host.send_dm("ada", "Note it", sender="sam", idempotency_key="once"))


@pytest.mark.parametrize("fatal", range(4))
@pytest.mark.parametrize("scope", ["conversation", "shared"])
async def test_a_recovery_turn_repeats_no_commit_after_kill_9(tmp_path, scope, fatal):
    assert await in_another_process(take_notes, tmp_path, scope, fatal) == -signal.SIGKILL
    assert await in_another_process(take_notes, tmp_path, scope, -1) == 0
    human = Human(tmp_path / "memory")
    log = human.git("ls-files", "*log.md")
    assert (human.git("rev-list", "--count", "HEAD", "--", log), human.sees(log)) == ("2", b"noted, end")
    assert len(human.git("log", "--format=%h", "--grep=Memory-Key").split()) == 2
    human.finds_all_in_order()
