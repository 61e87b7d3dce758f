import shutil

import pytest

from botharness.memory import Memory
from botharness.memory.git import GitProvider

from .conftest import paths

NOTES = {
    "shed.md": "# Shed\nSam painted the shed blue.\nThe shed needs a roof.",
    "diary/monday.md": "A long day with many errands, some shopping, a walk past the shed and then dinner at home.",
    "用户.md": "# 偏好\n用户喜欢喝乌龙茶，养了一只猫。\n他在北京大学用Python写代码。",
    "city.md": "南京的大学很多，北京也是。",
    "other.md": "Ｔｏｋｙｏ タワーに行った. Straße. 서울에서 만났다. हिन्दी भाषा. Ёлка",
}


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("shed", ["shed.md", "diary/monday.md"]),
        ("PAINTING shed", ["shed.md"]),
        ("monday", ["diary/monday.md"]),
        ("乌龙茶", ["用户.md"]),
        ("猫", ["用户.md"]),
        ("茶", ["用户.md"]),
        ("北京大学", ["用户.md"]),
        ("用python写", ["用户.md"]),
        ("南京 大学", ["city.md"]),
        *[(query, ["other.md"]) for query in ("tokyo", "タワー", "STRASSE", "서울", "हिन्दी", "ёлка")],
        ("zebra", []),
    ],
)
async def test_search_ranks_words_of_any_script(memory, human, query, expected):
    human.commit(NOTES)
    page = await memory.search(query)
    assert paths(page) == expected
    assert not any(hit.partial for hit in page.items)


async def test_a_question_finds_partial_matches_and_says_so(memory, human):
    human.commit(NOTES)
    hit = (await memory.search("用户喜欢喝什么？")).items[0]
    assert (hit.path, hit.line, hit.partial) == ("用户.md", 2, True)
    assert paths(await memory.search("what colour was the shed painted?"))[0] == "shed.md"


async def test_operators_are_only_text(memory):
    await memory.write("a.md", "near the body")
    for query in ('"near', "NEAR(", "body:", "-body*", "^body\0", "body AND", "{body}: OR"):
        assert paths(await memory.search(query)) == ["a.md"]


@pytest.mark.parametrize("query", ["apple", "apple zebra"])
async def test_hits_come_in_bounded_pages(memory, human, query):
    human.commit({f"{folder}/{n}.md": "pad " * 500 + "apple" + " pad" * 500 for folder in "ab" for n in range(5)})
    first = await memory.search(query, folder="a", limit=3)
    second = await memory.search(query, folder="a", limit=3, cursor=first.cursor)
    assert (sorted(paths(first) + paths(second)), second.cursor) == ([f"a/{n}.md" for n in range(5)], None)
    assert all("apple" in hit.snippet and len(hit.snippet) <= 240 for hit in first.items)


async def test_the_index_follows_whatever_a_human_does(memory, human):
    await memory.write("a.md", "apple")
    human.commit({"a.md": "banana", "b.md": "apple"})
    assert paths(await memory.search("apple")) == ["b.md"]
    human.git("reset", "--hard", "HEAD~")
    assert paths(await memory.search("apple")) == ["a.md"]
    human.git("mv", "a.md", "c.md")
    human.git("commit", "--amend", "-m", "Rewritten")
    human.git("reflog", "expire", "--expire=now", "--all")
    human.git("gc", "--prune=now")
    assert paths(await memory.search("apple")) == ["c.md"]
    await memory.write("d.md", "date")
    assert [revision.summary for revision in (await memory.history()).items] == ["Write d.md", "Rewritten"]
    human.finds_all_in_order()


async def test_a_deleted_or_damaged_index_is_rebuilt(memory, human):
    await memory.write("a.md", "apple")
    shutil.rmtree(human.folder / ".git/botharness")
    await memory.write("b.md", "apple")
    await memory.close()
    human.save(".git/botharness/catalog.db", "not a database" * 500)
    async with Memory(GitProvider(memory.repository)) as one, Memory(GitProvider(memory.repository)) as other:
        assert sorted(paths(await one.search("apple"))) == ["a.md", "b.md"]
        await other.reindex()
        await one.delete("a.md")
        assert paths(await other.search("apple")) == ["b.md"]
