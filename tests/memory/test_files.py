import pytest

from botharness.memory import Caller
from botharness.values.items import Actor, ActorKind

from .conftest import paths, refusal


async def test_each_mutation_is_one_commit_with_actor_and_cause(memory, human):
    ada = Caller(Actor("ada", ActorKind.BOT), access="read-write", cause="evt_1")
    await memory.write("people/sam.md", "likes tea\n", caller=ada, reason="first meeting")
    await memory.edit("people/sam.md", "tea", "coffee", caller=ada)
    await memory.rename("people/sam.md", "friends/old/sam.md", caller=ada)
    assert human.sees("friends/old/sam.md") == b"likes coffee\n"
    human.finds_all_in_order()
    await memory.delete("friends/old/sam.md", caller=ada)
    log = human.git("log", "--reverse", "--format=%an|%s|%(trailers:key=Memory-Cause,valueonly,separator=)")
    assert log.splitlines() == [
        "bot ada|Write people/sam.md: first meeting|evt_1",
        "bot ada|Edit people/sam.md|evt_1",
        "bot ada|Rename people/sam.md to friends/old/sam.md|evt_1",
        "bot ada|Delete friends/old/sam.md|evt_1",
    ]
    assert len(human.git("reflog").splitlines()) == 4
    assert [entry.name for entry in human.folder.iterdir()] == [".git"]
    human.finds_all_in_order()


async def test_text_from_a_caller_cannot_forge_a_trailer(memory, human):
    forged = "<x>%0A\n\nMemory-Actor: human:root\x1b"
    caller = Caller(Actor(forged, ActorKind.ASSIGNMENT), access="read-write", cause=forged)
    await memory.write("a.md", "one", caller=caller, reason=forged + "\0")
    (revision,) = (await memory.history()).items
    assert (revision.actor, revision.cause) == (caller.actor, forged)
    assert "\x1b" not in human.git("log")
    human.finds_all_in_order()


async def test_a_stale_version_is_refused(memory):
    first = await memory.write("a.md", "one", expected_version="absent")
    assert (await memory.read("a.md")).version == first.version
    await memory.write("a.md", "two", expected_version=first.version)
    for call in (
        memory.write("a.md", "x", expected_version=first.version),
        memory.write("a.md", "x", expected_version="absent"),
        memory.edit("a.md", "two", "x", expected_version=first.version),
        memory.rename("a.md", "b.md", expected_version=first.version),
        memory.delete("a.md", expected_version=first.version),
    ):
        assert await refusal(call) == "version-conflict"
    assert (await memory.read("a.md")).text == "two"


async def test_unclear_edits_and_renames_are_refused(memory):
    await memory.write("a.md", "aaa")
    await memory.write("Notes/b.md", "b")
    assert await refusal(memory.edit("a.md", "aa", "x")) == "ambiguous-match"
    assert await refusal(memory.delete("c.md")) == "file-not-found"
    for taken in ("a.md", "Notes/b.md", "Notes/B.md", "notes/c.md", "Notes/b.md/c.md"):
        assert await refusal(memory.rename("a.md", taken)) == "path-conflict"


async def test_reads_and_lists_come_in_pages(memory, human):
    text = "字" * 40_000
    human.commit({"long.md": text, "b/1.md": "", "b/2.md": "", "b/3.md": "", "bb.md": "", ".env": "", "x.png": ""})
    first = await memory.read("long.md")
    last = await memory.read("long.md", offset=32_000)
    assert (len(first.text), first.next_offset, len(last.text), last.next_offset) == (16_000, 16_000, 8_000, None)
    page = await memory.files(folder="b/", limit=2)
    rest = await memory.files(folder="b/", limit=2, cursor=page.cursor)
    assert (paths(page), paths(rest), rest.cursor) == (["b/1.md", "b/2.md"], ["b/3.md"], None)
    assert paths(await memory.files()) == ["b/1.md", "b/2.md", "b/3.md", "bb.md", "long.md"]


@pytest.mark.parametrize(
    "path",
    ["../x.md", "a/../../x.md", "/x.md", ".git/x.md", "a/.GIT/x.md", ".git /x.md", "GIT~1/x.md", "\u200c.git/x.md"],
)
async def test_no_path_leaves_the_memory(memory, path):
    await memory.write("a.md", "one")
    for call in (memory.write(path, "x"), memory.read(path), memory.rename("a.md", path), memory.files(folder=path)):
        assert await refusal(call) == "outside-memory"


async def test_unusable_names_are_refused(memory):
    for path in ("", "a", "run.sh", "a\0.md", "a\n.md", "..\\x.md", "x" * 300 + ".md", "a/" * 40 + "x.md"):
        assert await refusal(memory.write(path, "x")) == "invalid-arguments"


@pytest.mark.parametrize("committed", [False, True])
async def test_symlinks_are_never_followed(memory, human, tmp_path, committed):
    (tmp_path / "secret.md").write_text("secret")
    for name, target in {"link.md": tmp_path / "secret.md", "out": tmp_path, "in": ".git"}.items():
        (human.folder / name).symlink_to(target)
    if committed:
        human.commit()
    for path in ("link.md", "out/secret.md", "out/new.md", "in/new.md"):
        assert await refusal(memory.write(path, "x")) == "path-conflict"
        assert await refusal(memory.read(path)) == "file-not-found"
    assert paths(await memory.search("secret")) == []
    assert (tmp_path / "secret.md").read_text() == "secret"


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize("e", ["é", "e\u0301"])
async def test_a_file_works_however_it_was_saved(memory, human, mark, end, e):
    name = f"caf{e} notes/Ren{e}e.md"
    human.commit({name: f"{mark}# Ren{e}e{end}caf{e}{end}at noon{end}"})
    typed = "café notes/Renée.md"
    assert (await memory.read(typed)).text == f"# Ren{e}e\ncaf{e}\nat noon\n"
    (hit,) = (await memory.search("café noon")).items
    assert (hit.path, hit.line, hit.snippet) == (name, 2, "café")
    edit = await memory.edit(typed, "café\nat noon", "tea\nat one")
    assert human.sees(name) == f"{mark}# Ren{e}e{end}tea{end}at one{end}".encode()
    await memory.write(typed, "new\n")
    assert human.sees(name) == f"{mark}new{end}".encode()
    assert "tea" in (await memory.read(typed, commit=edit.commit)).text
    assert len((await memory.history(path=typed)).items) == 3
    assert (await memory.write("café notes/b.md", "")).path == f"caf{e} notes/b.md"
    human.finds_all_in_order()


async def test_an_edit_keeps_mixed_line_ends_elsewhere(memory, human):
    human.commit({"a.md": "one\r\ntwo\nthree\r\nfour\nfive\n"})
    await memory.edit("a.md", "\nfour\n", "\n4\n")
    assert human.sees("a.md") == b"one\r\ntwo\nthree\n4\nfive\n"


async def test_unreadable_files_say_why(memory, human):
    human.commit({"latin.md": "café".encode("latin-1"), "huge.md": "x" * 2**21, "é.md": "1", "e\u0301.md": "2"})
    assert await refusal(memory.read("latin.md")) == "not-utf-8"
    assert await refusal(memory.read("huge.md")) == "too-large"
    assert await refusal(memory.read("é.md")) == "path-conflict"
    assert paths(await memory.search("huge")) == ["huge.md"]


async def test_git_attributes_and_file_modes_are_respected(memory, human):
    human.save("a.md", "one\r\n")
    (human.folder / "a.md").chmod(0o700)
    human.commit({".gitattributes": "*.md text eol=crlf\nsecret/* filter=crypt\n"})
    await memory.edit("a.md", "one", "two")
    await memory.rename("a.md", "b.md")
    assert (human.folder / "b.md").stat().st_mode & 0o777 == 0o700
    assert await refusal(memory.write("secret/a.md", "x")) == "path-conflict"
    human.finds_all_in_order()


@pytest.mark.timeout(30)
async def test_a_flood_of_combining_marks_does_not_hang(memory):
    marks = "a" + "\u0301\u0316" * 200_000
    await memory.write("a.md", f"{marks} needle")
    assert paths(await memory.search("needle")) == ["a.md"]
    await memory.edit("a.md", "needle", "pin")
    assert (await memory.read("a.md", offset=len(marks))).text == " pin"
