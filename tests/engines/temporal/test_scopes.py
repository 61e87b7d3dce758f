from botharness import ModelAgent
from botharness.tools import CreateAssignment, Reply, ReportToOrchestrator, SendDm
from tests.engines.model.scripted_app import client
from tests.engines.model_server import ModelServer
from tests.scopes.nosy import nosy, pry


async def test_a_model_that_pries_learns_and_changes_nothing(site):
    async with ModelServer(nosy) as server:
        agent = ModelAgent(client(server.url))
        site.work(agent, agent)
        await pry(await site.open(), server)


async def test_a_worker_is_told_the_requester_and_what_was_posted_from_elsewhere(site):
    async def orchestrator(turn):
        [item] = turn.items
        if item.text == "Rain":
            await turn.call(SendDm("sam", "It rains"))
        elif item.id == item.root_id:
            await turn.call(CreateAssignment(str([message.text for message in turn.posted])))
        else:
            await turn.call(Reply(item.id, item.text))

    async def assignment(turn):
        await turn.call(ReportToOrchestrator("completed", f"{turn.requester.id}: {turn.purpose}"))

    site.work(orchestrator, assignment)
    host = await site.open()
    assert (await host.wait_reply(await host.send_dm("ada", "Hi", sender="sam"))).text == "sam: []"
    await host.emit("sensor", "Rain", bots=["ada"])
    await host.idle()
    assert (await host.wait_reply(await host.send_dm("ada", "Oh", sender="sam"))).text == "sam: ['It rains']"
