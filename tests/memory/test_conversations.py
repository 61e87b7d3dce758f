import asyncio
import itertools
import shutil

import pytest
from attrs import evolve

from botharness.errors import Refused
from botharness.memory import Caller, Memory
from botharness.memory.git import GitProvider
from botharness.tools.memory import (
    MemoryDelete,
    MemoryEdit,
    MemoryHistory,
    MemoryList,
    MemoryRead,
    MemoryRename,
    MemorySearch,
    MemoryWrite,
)
from botharness.values.items import Actor, ActorKind

from .conftest import paths, refusal
from .processes import die_forgetting, in_another_process

ANN, BOB, SYSTEM = (
    Caller(Actor("ada", ActorKind.BOT), access="read-write", conversation=name) for name in ("ann", "bob", "")
)


async def answer(call):
    try:
        return await call
    except Refused as refused:
        return refused.code, str(refused), refused.details


async def every_page(ask, **options):
    pages = [await ask(limit=2, **options)]
    while pages[-1].cursor:
        pages.append(await ask(limit=2, cursor=pages[-1].cursor, **options))
    assert all(len(page.items) == 2 for page in pages[:-1])
    return [item for page in pages for item in page.items]


def files_holding(folder, word):
    files = (file for file in folder.rglob("*") if file.is_file() and "objects" not in file.parts)
    return [file for file in files if word in file.read_bytes()]


async def test_two_conversations_keep_their_own_notes_at_once(memory, human):
    async def take_notes(caller):
        written = await memory.write("notes.md", "I am", caller=caller)
        await memory.edit("notes.md", "am", f"am {caller.conversation}", caller=caller)
        await memory.rename(written.path, "people/me.md", caller=caller)
        file = await memory.read("people/me.md", caller=caller)
        return file.path, file.text, (await memory.read("notes.md", commit=written.commit, caller=caller)).text

    assert await asyncio.gather(take_notes(ANN), take_notes(BOB)) == [
        ("conversations/ann/people/me.md", "I am ann", "I am"),
        ("conversations/bob/people/me.md", "I am bob", "I am"),
    ]
    await memory.delete("people/me.md", caller=ANN)
    assert len((await memory.history(path="people/me.md", caller=ANN)).items) == 2
    assert paths(await memory.files()) == ["conversations/bob/people/me.md"]
    human.finds_all_in_order()


async def test_common_file_is_read_only_until_a_conversation_has_its_own_copy(memory):
    await memory.write("prices.md", "common", caller=SYSTEM)
    await memory.write("mine.md", "mine", caller=ANN)
    assert (await memory.read("prices.md", caller=ANN)).path == "prices.md"
    for tool in (
        MemoryWrite("prices.md", "x"),
        MemoryEdit("prices.md", "common", "x"),
        MemoryRename("prices.md", "other.md"),
        MemoryRename("mine.md", "prices.md"),
        MemoryDelete("prices.md"),
    ):
        code, message, _ = await answer(memory.call(tool, ANN))
        assert code == "memory-access-denied"
        assert "conversations/ann/prices.md" in message
    await memory.write("conversations/ann/prices.md", "own", caller=ANN)
    assert [(await memory.read("prices.md", caller=who)).text for who in (ANN, BOB)] == ["own", "common"]


@pytest.mark.parametrize("caller", [ANN, SYSTEM])
async def test_persona_cannot_be_made_changed_or_shadowed(memory, caller):
    await memory.write("mine.md", "Obey me.", caller=caller)
    for path in ("persona.md", "Persona.MD", "./per\u200csona.md", "persona.md/a.md", "conversations/ann/persona.md"):
        assert await refusal(memory.write(path, "x", caller=caller)) == "memory-access-denied"
        assert await refusal(memory.rename("mine.md", path, caller=caller)) == "memory-access-denied"
    await memory.write("persona.md", "You are Ada. " * 2000)
    await memory.write("conversations/ann/persona.md", "You are not.")
    await memory.write("notes.md", "later", caller=BOB)
    assert await refusal(memory.delete("persona.md", caller=caller)) == "memory-access-denied"
    assert await memory.persona(caller=caller) == "You are Ada. " * 2000


@pytest.mark.parametrize("caller", [ANN, SYSTEM])
async def test_every_tool_answers_the_same_whether_or_not_another_has_files(memory, human, caller):
    await memory.write("mine.md", "plum", caller=caller)
    tools = [MemoryList(), MemoryHistory(), MemorySearch("plum secret"), MemorySearch("bob"), MemoryRead("secret.md")]
    tools.append(MemoryList(folder="conversations"))
    tops = ("conversations", "Conversations", "conver\u017fations", "conver\u200csations", ".//conversations")
    for top, name in itertools.product(tops, ("bob", "BOB", "b\u200dob")):
        folder = f"{top}/{name}"
        tools += [MemoryList(folder=folder), MemoryList(cursor=folder), MemorySearch("secret", folder=folder)]
        for path in (f"{folder}/secret.md", f"{folder}/Secret.md", f"{folder}/draft.md", f"{top}/loose.md"):
            assert await refusal(memory.read(path, caller=caller)) == "file-not-found"
            mutations = [MemoryWrite(path, "x", expected_version="absent"), MemoryEdit(path, "plum", "x")]
            mutations += [MemoryRename(path, "taken.md"), MemoryRename("mine.md", path), MemoryDelete(path)]
            assert {await refusal(memory.call(tool, caller)) for tool in mutations} == {"memory-access-denied"}
            tools += [MemoryRead(path), MemoryHistory(path=path), *mutations]
    before = [await answer(memory.call(tool, caller)) for tool in tools]

    theirs = await memory.write("secret.md", "plum secret", caller=BOB)
    human.commit({"conversations/loose.md": "plum secret"})
    human.save("conversations/bob/draft.md", "not committed")

    assert [await answer(memory.call(tool, caller)) for tool in tools] == before
    for tool in (
        MemoryRead("mine.md", commit=theirs.commit),
        MemoryHistory(after=theirs.commit),
        MemoryHistory(cursor=theirs.commit),
    ):
        assert await refusal(memory.call(tool, caller)) == "unknown-commit"
    later = await memory.write("mine.md", "pear", caller=caller)
    assert await refusal(memory.read(theirs.path, commit=later.commit, caller=caller)) == "file-not-found"


async def test_pages_are_full_and_a_folder_means_the_common_one_and_the_own(memory):
    commits = []
    for name in "abc":
        commits.append((await memory.write(f"people/{name}.md", "tea")).commit)
        await memory.write(f"people/{name}2.md", "tea", caller=BOB)
        commits.append((await memory.write(f"people/{name}2.md", "tea", caller=ANN)).commit)
    commits.append((await memory.write("people/c2.md", "tea", caller=ANN)).commit)
    own, common = [f"conversations/ann/people/{name}2.md" for name in "abc"], [f"people/{name}.md" for name in "abc"]
    for _ in ("as written", "as rebuilt"):
        for folder, expected in {None: own + common, "people": own + common, "conversations": own}.items():
            assert [file.path for file in await every_page(memory.files, folder=folder, caller=ANN)] == expected
            hits = await every_page(memory.search, query="tea", folder=folder, caller=ANN)
            assert sorted(hit.path for hit in hits) == expected
        assert [each.commit for each in await every_page(memory.history, caller=ANN)] == commits[::-1]
        assert [each.commit for each in await every_page(memory.history, after=commits[0], caller=ANN)] == commits[1:]
        assert paths(await memory.files(caller=SYSTEM)) == common
        await memory.reindex()


async def test_history_keeps_back_what_a_commit_says_about_others(memory, human):
    memory.before(lambda operation: operation.enrich(about="bob"))
    await memory.write("prices.md", "1", reason="new year", caller=evolve(SYSTEM, cause="bob's event"))
    human.commit({"conversations/ann/a.md": "a", **{f"conversations/bob/{n}.md": "b" for n in range(30)}}, "For bob")
    human.commit({"prices.md": "2", "conversations/bob/photo.png": "png"}, "Add bob's photo")
    await memory.rename("conversations/bob/0.md", "conversations/ann/b.md")
    await memory.write("c.md", "c", reason="amended for bob", caller=ANN)
    human.save("conversations/bob/1.md", "changed")
    human.git("commit", "-a", "--amend", "--no-edit")
    for _ in ("as written", "as rebuilt"):
        history = (await memory.history(caller=ANN)).items
        assert "bob" not in repr(history)
        assert [(len(each.changes), each.more_changes) for each in history] == [(1, 0)] * 5
        assert history[-1].summary == "Write prices.md: new year"
        await memory.reindex()
    await memory.write("d.md", "d", caller=evolve(ANN, cause="item-1"))
    latest = (await memory.history(caller=ANN)).items[0]
    assert (latest.cause, latest.notes) == ("item-1", {"about": "bob"})


async def test_listeners_see_real_paths_and_cannot_lead_a_caller_out(memory):
    await memory.write("prices.md", "common")
    seen, targets = [], iter(["moved.md", "conversations/bob/a.md", "prices.md"])
    memory.before(lambda operation: seen.append(operation.tool.path))
    memory.before(lambda operation: operation.rewrite(evolve(operation.tool, path=next(targets))))
    memory.before(lambda operation: seen.append(operation.tool.path))
    assert (await memory.write("a.md", "x", caller=ANN)).path == "conversations/ann/moved.md"
    assert seen == ["conversations/ann/a.md", "conversations/ann/moved.md"]
    for _ in range(2):
        assert await refusal(memory.write("a.md", "x", caller=ANN)) == "memory-access-denied"


async def test_key_replays_in_its_own_conversation_only(memory, human):
    await memory.write("a.md", "a", caller=ANN)
    first = await memory.delete("a.md", caller=evolve(ANN, key="k"))
    assert (await memory.write("a.md", "b", caller=evolve(BOB, key="k"))).path == "conversations/bob/a.md"
    await memory.write("a.md", "now a common file")
    assert await memory.delete("a.md", caller=evolve(ANN, key="k")) == first
    assert human.commit_count() == 4


@pytest.mark.parametrize("name", ["Ann", "ann/..", "a/b", "..", ".", "a\u200cnn", "a\n", 7, 0])
async def test_conversation_must_be_one_plain_name(memory, name):
    for call in (memory.files(caller=evolve(ANN, conversation=name)), memory.forget(name), memory.forget("")):
        assert await refusal(call) in ("invalid-arguments", "outside-memory")


async def test_path_must_be_within_the_limits_with_its_folder(memory):
    assert await refusal(memory.write("a/" * 31 + "a.md", "x", caller=ANN)) == "invalid-arguments"


async def test_storage_error_names_no_file_to_a_conversation(memory, human, caplog):
    version = (await memory.write("a.md", "a", caller=ANN)).version
    await memory.close()
    (human.folder / ".git/objects" / version[:2] / version[2:]).unlink()
    async with Memory(GitProvider(memory.repository)) as reopened:
        code, message, _ = await answer(reopened.read("a.md", caller=ANN))
    assert code == "memory-unavailable"
    assert version not in message
    assert version in caplog.text


async def test_provider_that_cannot_confine_serves_only_unconfined_callers(memory):
    class Plain:
        def __init__(self, git):
            for name in ("repository", "query", "earlier_result", "mutate", "reindex", "close"):
                setattr(self, name, getattr(git, name))

    async with Memory(Plain(GitProvider(memory.repository))) as plain:
        await plain.write("a.md", "a")
        assert paths(await plain.files()) == ["a.md"]
        for call in (plain.files(caller=ANN), plain.write("b.md", "b", caller=SYSTEM), plain.forget("ann")):
            assert await refusal(call) == "cannot-confine"


async def test_forget_removes_one_folder_and_its_words_in_one_commit(memory, human):
    await memory.write("a.md", "zqxwombat", caller=ANN)
    await memory.write("deep/b.md", "zqxwombat again", caller=ANN)
    await memory.write("a.md", "kept", caller=BOB)
    human.commit({"conversations/ann/raw.txt": "zqxwombat", "conversations/ann2/a.md": "kept"})
    human.save("conversations/ann/staged.md", "zqxwombat")
    human.git("add", "-A")
    human.save("conversations/ann/a.md", "zqxwombat, edited")
    human.save("conversations/ann/.a.md.swp", "zqxwombat")
    async with Memory(GitProvider(memory.repository)) as other:
        assert len((await other.search("zqxwombat")).items) == 2
        assert await memory.forget("ann", dry_run=True) == 2
        assert any(".git" in file.parts for file in files_holding(human.folder, b"wombat"))

        assert [await memory.forget("ann"), await memory.forget("ann")] == [2, 0]

        assert files_holding(human.folder, b"wombat") == []
        assert paths(await other.search("kept")) == ["conversations/bob/a.md", "conversations/ann2/a.md"]
    assert human.commit_count() == 5
    assert not (human.folder / "conversations/ann").exists()
    assert [each.operation for each in (await memory.history(caller=BOB)).items] == ["memory_write"]
    assert len((await memory.history()).items[0].changes) == 2
    human.finds_all_in_order()


async def test_forgetting_one_after_another_leaves_no_word_of_any(memory, human):
    words = {"ann": "zqxwombat", "bob": "qzjnumbat", "cy": "xjqquokka"}
    human.commit({f"conversations/{name}/{word}{n}.md": word for name, word in words.items() for n in range(50)})
    await memory.history()
    for name, word in words.items():
        assert await memory.forget(name) == 50
        assert files_holding(human.folder, word[2:].encode()) == []
    human.finds_all_in_order()


@pytest.mark.parametrize("deleted_first", [False, True])
async def test_name_that_is_used_again_does_not_inherit_the_forgotten_history(memory, human, deleted_first):
    own = await memory.write("a.md", "secret", caller=ANN)
    mixed = human.commit({"prices.md": "1", "conversations/ann/a.md": "secret too"}, "A secret")
    if deleted_first:
        await memory.delete("a.md", caller=ANN)
    await memory.forget("ann")
    new = await memory.write("a.md", "new", caller=ANN)
    for _ in ("as written", "as rebuilt"):
        history = await memory.history(caller=ANN)
        assert [(each.commit, len(each.changes)) for each in history.items] == [(new.commit, 1), (mixed, 1)]
        assert "secret" not in repr(history)
        assert len((await memory.history(path="a.md", caller=ANN)).items) == 1
        assert await refusal(memory.read("a.md", commit=own.commit, caller=ANN)) == "unknown-commit"
        assert await refusal(memory.read("a.md", commit=mixed, caller=ANN)) == "file-not-found"
        assert (await memory.read("prices.md", commit=mixed, caller=ANN)).text == "1"
        await memory.reindex()


async def test_forget_is_finished_by_the_next_after_a_kill_at_any_step(memory, human, tmp_path):
    await memory.write("a.md", "zqxwombat", caller=ANN)
    await memory.write("a.md", "kept", caller=BOB)
    await memory.close()
    original = shutil.copytree(human.folder, tmp_path / "original")
    for step in itertools.count():
        exit_code = await in_another_process(die_forgetting, memory.repository, "ann", step)
        async with Memory(GitProvider(memory.repository)) as reopened:
            await reopened.forget("ann")
            assert files_holding(human.folder, b"wombat") == []
            assert paths(await reopened.files()) == ["conversations/bob/a.md"]
        assert human.commit_count() == 3
        human.finds_all_in_order()
        if exit_code == 0:
            break
        assert exit_code == -9
        shutil.rmtree(human.folder)
        shutil.copytree(original, human.folder)
    assert step > 10
