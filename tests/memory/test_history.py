from botharness.values.items import Actor, ActorKind

from .conftest import refusal


async def test_history_rebuilds_what_a_listener_missed(memory, human):
    events = []
    memory.after(events.append)
    seen = await memory.write("a.md", "one")
    await memory.rename("a.md", "b.md")
    await memory.edit("b.md", "one", "two")
    await memory.delete("b.md")
    missed = events[1:]
    first = await memory.history(after=seen.commit, limit=2)
    second = await memory.history(after=seen.commit, limit=2, cursor=first.cursor)
    revisions = first.items + second.items
    assert second.cursor is None
    assert [(r.commit, r.operation, r.actor, tuple(c.path for c in r.changes)) for r in revisions] == [
        (event.commit, event.operation, event.actor, event.paths) for event in missed
    ]
    assert (await memory.read("a.md", commit=seen.commit)).text == "one"
    assert await refusal(memory.read("b.md", commit=seen.commit)) == "file-not-found"
    assert await refusal(memory.history(after="HEAD")) == "unknown-commit"


async def test_a_humans_commits_and_merges_keep_their_order_in_a_rebuild(memory, human):
    await memory.write("a.md", "one")
    human.git("switch", "-c", "drafts/new")
    await memory.write("b.md", "side")
    human.git("switch", "main")
    human.commit({f"many/{n}.md": "" for n in range(25)}, "Add many")
    await memory.history()
    human.git("merge", "drafts/new", "-m", "Merge")
    history = await memory.history()
    assert [revision.summary for revision in history.items] == ["Merge", "Write b.md", "Add many", "Write a.md"]
    many = history.items[2]
    assert (many.actor, many.operation) == (Actor("sam@example.test", ActorKind.HUMAN), None)
    assert (len(many.changes), many.more_changes) == (20, 5)
    await memory.reindex()
    assert [revision.summary for revision in (await memory.history(path="a.md")).items] == ["Write a.md"]
    assert await memory.history() == history
