from attrs import evolve

from botharness.memory import Memory
from botharness.memory.git import GitProvider, adopt, create, create_or_adopt, delete

from .conftest import Human, paths, refusal


async def test_identity_stays_with_a_repository_that_moves(memory, human, tmp_path):
    await memory.write("a.md", "one")
    moved = human.folder.rename(tmp_path / "moved")
    assert await refusal(memory.read("a.md")) == "not-a-memory-repository"
    repository = await create_or_adopt(moved)
    assert repository.id == memory.repository.id != (await create_or_adopt(tmp_path / "new/other")).id
    async with Memory(GitProvider(repository)) as reopened:
        assert (await reopened.read("a.md")).text == "one"


async def test_adopting_a_git_repository_changes_none_of_its_work(tmp_path):
    human = Human(tmp_path)
    human.git("init", "-b", "trunk")
    head = human.commit({"a.md": "one"})
    human.save("draft.md", "unsaved")
    assert await refusal(create(tmp_path)) == "folder-not-empty"
    async with Memory(GitProvider(await adopt(tmp_path))) as memory:
        await memory.write("b.md", "two")
    assert (human.git("rev-parse", "trunk~"), human.git("status", "--porcelain")) == (head, "?? draft.md")


async def test_adopting_a_plain_folder_commits_its_markdown(tmp_path):
    human = Human(tmp_path)
    for path, text in {"a.md": "", "b/c.md": "c", "private.md": "", "x.txt": "", ".gitignore": "private.md"}.items():
        human.save(path, text)
    async with Memory(GitProvider(await adopt(tmp_path))) as memory:
        assert paths(await memory.files()) == ["a.md", "b/c.md"]
    assert human.git("status", "--porcelain").splitlines() == ["?? .gitignore", "?? x.txt"]


async def test_only_an_ordinary_folder_is_adopted(memory, human, tmp_path):
    human.commit({"a.md": "one"})
    human.git("clone", "--bare", ".", "../bare")
    human.git("worktree", "add", "../linked")
    for name in ("missing", "bare", "linked", "memory/a.md", "memory/.git", "memory/.git/refs"):
        assert await refusal(adopt(tmp_path / name)) == "cannot-adopt"


async def test_delete_takes_only_the_named_repository(memory, human, tmp_path):
    await memory.write("notes/a.md", "one")
    human.git("clone", ".", "../clone")
    repository = memory.repository
    for folder in (tmp_path, tmp_path / "clone", tmp_path / "missing", human.folder / "notes"):
        assert await refusal(delete(evolve(repository, folder=folder), force=True)) == "not-a-memory-repository"
    assert await refusal(delete(evolve(repository, id="mem_other"))) == "not-a-memory-repository"
    await delete(repository)
    assert await refusal(memory.write("b.md", "two")) == "not-a-memory-repository"
    assert [entry.name for entry in tmp_path.iterdir()] == ["clone"]


async def test_delete_spares_uncommitted_work_unless_forced(memory, human):
    human.save("draft.md", "unsaved")
    assert await refusal(delete(memory.repository)) == "uncommitted-edit"
    await delete(memory.repository, force=True)
    assert not human.folder.exists()


async def test_a_shallow_clone_with_converted_line_ends_is_adopted(memory, human, tmp_path):
    await memory.write("a.md", "zero\n")
    await memory.write("a.md", "one\n")
    human.git("clone", "--depth=1", "-c", "core.autocrlf=true", human.folder.as_uri(), "../clone")
    async with Memory(GitProvider(await adopt(tmp_path / "clone"))) as clone:
        await clone.edit("a.md", "one", "two")
        assert len((await clone.history(path="a.md")).items) == 2
    assert clone.repository.id != memory.repository.id
    Human(tmp_path / "clone").finds_all_in_order()
