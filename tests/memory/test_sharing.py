import asyncio
import itertools
import os
import signal

import pytest

from botharness.memory import Memory
from botharness.memory.git import GitProvider, create_or_adopt
from botharness.tools.memory import MemoryEdit, MemoryRename

from .conftest import Human, paths, refusal
from .processes import append_lines, die_adopting, die_during, in_another_process, keyed, write_without_room


async def test_tasks_and_processes_lose_no_write(memory, human):
    await memory.write("log.md", "")
    ends = await asyncio.gather(
        *(in_another_process(append_lines, memory.repository, name, 15) for name in "ab"),
        *(append_lines(memory.repository, name, 15) for name in "cd"),
        *(memory.write(f"{n}.md", "x") for n in range(10)),
    )
    assert ends[:2] == [0, 0]
    assert set(human.sees("log.md").decode().split()) == {f"{name}{n}" for name in "abcd" for n in range(15)}
    assert human.commit_count() == 71
    human.finds_all_in_order()


@pytest.mark.parametrize("kind", ["edit", "rename"])
async def test_a_kill_at_any_step_leaves_all_or_nothing_and_a_retry_commits_once(memory, human, kind):
    await memory.write("0/a.md", "v0")
    had_committed = set()
    for step in itertools.count():
        rename = MemoryRename(f"{step}/a.md", f"{step + 1}/a.md")
        tool = rename if kind == "rename" else MemoryEdit("0/a.md", f"v{step}", f"v{step + 1}")
        code = await in_another_process(die_during, memory.repository, tool, f"k{step}", step)
        if code == 0:
            break
        assert code == -signal.SIGKILL
        had_committed.add(human.commit_count() == step + 2)
        await memory.files()
        assert human.git("status", "--porcelain") == ""
        result = await memory.call(tool, keyed(f"k{step}"))
        commits = human.git("rev-list", "HEAD").split()
        assert (commits[0], len(commits)) == (result.commit, step + 2)
    assert had_committed == {False, True}
    human.finds_all_in_order()


async def test_what_a_human_saves_after_a_crash_survives_the_recovery(memory, human):
    await memory.write("a.md", "one")
    for step in itertools.count(20):
        await in_another_process(die_during, memory.repository, MemoryEdit("a.md", "one", "two"), "k", step)
        if human.commit_count() == 2:
            break
    assert human.sees("a.md") == b"one"
    human.save("a.md", "mine")
    assert (await memory.read("a.md")).text == "two"
    assert (human.sees("a.md"), human.git("status", "--porcelain")) == (b"mine", " M a.md")


async def test_an_interrupted_adoption_is_done_again(tmp_path):
    for step in itertools.count(0, 3):
        human = Human(tmp_path / str(step))
        human.save("a.md", "one")
        code = await in_another_process(die_adopting, human.folder, step)
        async with Memory(GitProvider(await create_or_adopt(human.folder))) as memory:
            assert paths(await memory.files()) == ["a.md"]
        human.finds_all_in_order()
        if code == 0:
            break
        assert code == -signal.SIGKILL


async def test_a_full_disk_refuses_the_write_and_then_recovers(memory, human):
    await memory.write("a.md", "one")
    assert await in_another_process(write_without_room, memory.repository) == 0
    assert (human.sees("a.md"), human.commit_count()) == (b"one", 2)
    human.finds_all_in_order()


async def test_a_humans_uncommitted_work_is_neither_overwritten_nor_committed(memory, human):
    human.commit(dict.fromkeys(["edited.md", "staged.md", "removed.md", "free.md"], "one"))
    human.save("staged.md", "only in the index")
    human.git("add", "staged.md")
    human.save("staged.md", "one")
    human.save("edited.md", "two")
    human.save("new.md", "draft")
    (human.folder / "removed.md").unlink()
    status = human.git("status", "--porcelain")
    for path in ("edited.md", "staged.md", "new.md", "removed.md"):
        assert await refusal(memory.write(path, "bot")) == "uncommitted-edit"
    assert await refusal(memory.delete("edited.md")) == "uncommitted-edit"
    assert await refusal(memory.rename("free.md", "new.md")) == "uncommitted-edit"
    await memory.write("free.md", "bot")
    assert human.git("show", "--name-only", "--format=") == "free.md"
    assert (human.git("status", "--porcelain"), human.git("show", ":staged.md")) == (status, "only in the index")
    file = await memory.read("edited.md")
    assert (file.text, file.uncommitted) == ("one", True)
    human.commit()
    await memory.edit("edited.md", "two", "three")
    assert human.sees("free.md") == b"bot"


async def test_a_write_does_not_hide_an_edit_made_in_the_same_tick_as_git_add(memory, human):
    human.git("config", "core.trustctime", "false")
    human.save("a.md", "one")
    os.utime(human.folder / "a.md", (1e9, 1e9))
    human.commit()
    human.save("a.md", "two")
    for path in ("a.md", ".git/index"):
        os.utime(human.folder / path, (1e9, 1e9))
    await memory.write("b.md", "bot")
    assert human.git("status", "--porcelain") == " M a.md"


@pytest.mark.parametrize("lock", [".git/index.lock", ".git/refs/heads/main.lock"])
async def test_a_lock_of_the_humans_git_is_never_broken(memory, human, lock):
    await memory.write("a.md", "one")
    human.save(lock, "")
    assert await refusal(memory.write("a.md", "two")) == "memory-busy"
    assert (await memory.read("a.md")).text == "one"
    (human.folder / lock).unlink()
    await memory.write("a.md", "two")
    human.finds_all_in_order()


async def test_writes_wait_for_the_end_of_a_merge_or_a_detached_head(memory, human):
    await memory.write("a.md", "one")
    human.git("switch", "-c", "side")
    human.commit({"b.md": "side"})
    human.git("switch", "--detach", "main")
    assert await refusal(memory.write("c.md", "x")) == "memory-busy"
    human.git("switch", "main")
    human.git("merge", "--no-ff", "--no-commit", "side")
    assert await refusal(memory.write("c.md", "x")) == "memory-busy"
    human.commit()
    assert await memory.write("c.md", "x")


async def test_a_human_committing_at_the_same_time_reverts_nothing(memory, human):
    await memory.write("start.md", "")

    def commit_notes():
        for number in range(15):
            human.save(f"human-{number}.md", "mine")
            while f"human-{number}.md" not in human.git("ls-tree", "--name-only", "HEAD"):
                human.git("add", f"human-{number}.md", check=False)
                human.git("commit", "-m", "Note", check=False)

    committing, written = asyncio.create_task(asyncio.to_thread(commit_notes)), 0
    while not committing.done() and written < 150:
        [outcome] = await asyncio.gather(memory.write(f"bot-{written}.md", "bot"), return_exceptions=True)
        assert getattr(outcome, "code", "memory-busy") == "memory-busy"
        written += not isinstance(outcome, Exception)
    await committing
    assert len(human.git("ls-tree", "HEAD").splitlines()) == 16 + written
    human.finds_all_in_order()


async def test_a_commit_is_on_disk_before_it_is_announced(memory, human, monkeypatch):
    flushed, announced, fsync = [], [], os.fsync
    monkeypatch.setattr(os, "fsync", lambda file: fsync(file) or flushed.append(os.fstat(file).st_ino))
    memory.after(lambda _: announced.extend(flushed))
    await memory.write("people/sam.md", "Likes tea")
    git = human.folder / ".git"
    ids = human.git("rev-list", "--objects", "--no-object-names", "HEAD").split()
    objects = [git / "objects" / id[:2] / id[2:] for id in ids]
    files = [*objects, git / "refs/heads/main", git / "index", human.folder / "people/sam.md"]
    assert len(objects) == 4
    assert [path for file in files for path in (file, file.parent) if path.stat().st_ino not in announced] == []


async def test_a_branch_that_a_human_moves_during_a_write_is_not_overwritten(memory, human, monkeypatch):
    await memory.write("a.md", "one")
    theirs, fsync = human.git("commit-tree", "HEAD^{tree}", "-p", "HEAD", "-m", "Mine"), os.fsync
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", lambda file: fsync(file) or human.git("update-ref", "HEAD", theirs))
        assert await refusal(memory.write("a.md", "two")) == "memory-busy"
    assert human.git("rev-parse", "HEAD") == theirs
    human.finds_all_in_order()
