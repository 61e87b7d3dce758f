import pytest

from botharness.engines.protocol import SubagentChanged, TokensUsed
from botharness.tools import InspectAssignment, ListAssignments

from ..team import refused


async def listed(team, **filters):
    await team.pause()
    return [row.purpose for row in (await team.host.assignments("ada", **filters)).items]


async def test_listing_is_by_last_update_newest_first_then_by_id(team):
    first, _ = await team.working("A"), await team.working("B")
    await team.advance(1)
    await team.working("C")
    assert await listed(team) == ["C", "A", "B"]

    await team.advance(1)
    await first.report("progress")

    assert await listed(team) == ["A", "C", "B"]
    assert await listed(team, order="created") == ["C", "B", "A"]


async def test_inactive_rows_need_the_history_filter_which_lists_every_row(team):
    await team.finished("done")
    await team.host.stop_assignment("ada", (await team.waiting("stopped")).session_id)
    await team.heard()
    await team.waiting("asking")
    for purpose, ending in (("silent", "end"), ("broken", "fail")):
        await getattr(await team.working(purpose), ending)()
        await team.heard()
    await team.working("running")

    assert await listed(team) == ["asking", "silent", "broken", "running"]
    assert await listed(team, history=True) == ["done", "stopped", "asking", "silent", "broken", "running"]
    assert await listed(team, liveness="error") == ["broken"]


async def test_row_shows_workspace_model_dependencies_activity_last_run_and_latest_report(team, tmp_path):
    grant = await team.host.grant_workspace("ada", tmp_path)
    began = team.clock.now()
    work = await team.working("Paint", continuity_key="shed", workspace=grant.id, model="small", dependencies=["rag"])
    await team.advance(7)
    ask = await work.ask("Which colour?")
    await work.end()

    row = await team.row(work.session_id)

    assert (row.purpose, row.continuity_key, row.liveness, row.ask_id) == ("Paint", "shed", "idle", ask)
    assert (row.workspace, row.model, row.dependencies, row.activity.turns) == (grant.id, "small", ("rag",), 1)
    assert (row.last_run.started_at, row.last_run.ended_at, row.last_run.outcome) == (began, began + 7, "completed")
    assert (row.latest_report.id, row.latest_report.state, row.latest_report.preview) == (
        ask,
        "blocked",
        "Which colour?",
    )
    assert (await (await team.orchestrator.turn()).call(ListAssignments())).items == (row,)


@pytest.mark.parametrize("order", ["updated", "created"])
async def test_pages_give_every_row_once(team, order):
    for number in range(7):
        await (team.finished if number % 2 else team.waiting)(str(number))
        await team.advance(number % 3 // 2)
    pages = [await team.host.assignments("ada", history=True, limit=3, order=order)]

    while cursor := pages[-1].cursor:
        pages.append(await team.host.assignments("ada", history=True, limit=3, order=order, cursor=cursor))

    assert [len(page.items) for page in pages] == [3, 3, 1]
    assert [row.purpose for page in pages for row in page.items] == await listed(team, history=True, order=order)


async def test_cursor_is_bound_to_its_bot_filter_and_order(team):
    await team.host.add_bot("bob")
    for purpose in "AB":
        await team.waiting(purpose)
    cursor = (await team.host.assignments("ada", limit=1)).cursor

    others = [{"bot": "bob"}, {"history": True}, {"order": "created"}, {"liveness": "idle"}, {"continuity_key": "k"}]
    for other in [*others, {"cursor": cursor[:-2]}, {"cursor": ""}, {"cursor": "第二页"}]:
        with refused("invalid-cursor"):
            await team.host.assignments(**{"bot": "ada", "cursor": cursor, **other})
    assert await listed(team, cursor=cursor) == ["B"]


async def test_subagents_are_never_rows_and_are_summed_on_their_roots(team):
    work = await team.working()
    for subagent, running in (("a", True), ("b", True), ("a", False)):
        work.port.emit(SubagentChanged(work.session_id, subagent, running))
        work.port.emit(TokensUsed(work.session_id, 10, 1))

    [row] = await team.rows()

    assert (row.activity.subagents, row.activity.running_subagents, row.activity.input_tokens) == (2, 1, 30)
    await team.crash()
    assert (await team.row(work.session_id)).activity.running_subagents == 0


async def test_reads_of_a_sessions_events_are_bounded_and_report_their_cost(team):
    work = await team.working("x" * 100_000)
    await work.port.record("note", [f"{number} " + "y" * 10_000 for number in range(59)])
    turn = await team.wake()

    newest = await turn.call(InspectAssignment(work.session_id, limit=50))
    oldest = await turn.call(InspectAssignment(work.session_id, limit=50, before=newest.next_before))

    assert (len(newest.events), len(oldest.events), oldest.next_before) == (50, 10, None)
    assert [event.text.split()[0] for event in (*oldest.events[1:], *newest.events)] == [str(n) for n in range(59)]
    assert newest.cost == sum(len(event.text) for event in newest.events) <= 25_000
    assert len(newest.assignment.purpose) <= 2000
    with refused("invalid-arguments", "limit"):
        await turn.call(InspectAssignment(work.session_id, limit=51))
