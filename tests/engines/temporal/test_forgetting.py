"""`forget` with turns on Temporal's workers."""

import asyncio

from botharness import Message, Report
from botharness.tools import CreateAssignment, Reply, ReportToOrchestrator
from tests.forgetting.traces import NAME, SECRET, assert_gone, found


async def test_forget_cuts_off_a_workers_turn_and_the_others_go_on(site):
    holding, cancelled = asyncio.Event(), asyncio.Event()
    states = []

    async def orchestrator(turn):
        states.append(repr(turn.state))
        turn.state.setdefault("seen", []).append(repr(turn.items))
        for item in turn.items:
            match item:
                case Message():
                    await turn.call(CreateAssignment(item.text, cause=item.id))
                case Report():
                    await turn.call(Reply(item.root_id, item.text))

    async def assignment(turn):
        turn.state["purpose"] = turn.purpose
        if turn.purpose.startswith("hold"):
            holding.set()
            try:
                await asyncio.Future()
            finally:
                cancelled.set()
        await turn.call(ReportToOrchestrator("completed", turn.purpose))

    async def answer_to(text, sender):
        return (await host.wait_reply(await host.send_dm("cal", text, sender=sender))).text

    site.work(orchestrator, assignment)
    host = await site.open()
    await host.add_bot("cal", scope="shared")
    await answer_to(SECRET, NAME)
    await answer_to("Paint", "bob")
    await host.send_dm("cal", f"hold {SECRET}", sender=NAME)
    await holding.wait()

    gone = await host.forget(NAME)

    await cancelled.wait()
    states.clear()
    assert (gone.messages, gone.assignments) == (2, 2) and any("Temporal" in place for place in gone.unreached)
    assert await answer_to("Varnish", "bob") == "Varnish"
    assert SECRET not in str(states) and found(host.folder, "Paint")
    assert_gone(host.folder)
    assert await answer_to("Hello again", NAME) == "Hello again"
