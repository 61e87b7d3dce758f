import json

from botharness.agents.model import ModelAgent
from tests.engines.model.painter import painter
from tests.engines.model.scripted_app import client, done, in_order, relay
from tests.engines.model_server import ModelServer, call, say
from tests.programs import require


async def test_model_takes_both_roles_and_remembers_its_earlier_turn(site):
    async with ModelServer(painter) as server:
        agent = ModelAgent(client(server.url))
        site.work(agent, agent)
        host = await site.open()
        sent = await host.send_dm("ada", "Paint the shed", sender="sam")
        assert (await host.wait_reply(sent)).text == "Which colour?"
        await host.idle()
        await host.send_dm("ada", "blue", sender="sam")
        await host.idle()
    assert (await host.read_dm("ada", "sam"))[-1].text == "Painted it blue."
    resumed = [request for request in server.requests if "report_to_orchestrator" in request.tools][-1]
    assert "Which colour?" in str(resumed.messages[:-1])


async def test_subagent_writes_in_the_workspace_and_its_tokens_count(site, tmp_path):
    (shed := tmp_path / "shed").mkdir()
    script = in_order(
        call("run_subagent", task="Write the label"),
        call("write_file", path="label.txt", text="blue"),
        say("Written."),
        done(),
    )
    async with ModelServer(script) as server:
        site.work(relay, ModelAgent(client(server.url)))
        host = await site.open()
        await host.grant_workspace("ada", shed, write=True)
        assert (await host.wait_reply(await host.send_dm("ada", "Label it", sender="sam"))).text == "completed: Done."
        await host.idle()
    assert (shed / "label.txt").read_text() == "blue"
    activity = (await host.assignments("ada", history=True)).items[0].activity
    assert (activity.subagents, activity.running_subagents, activity.input_tokens) == (1, 0, 40)


async def test_worker_keeps_to_the_grant_and_out_of_the_profile_until_it_is_revoked(site, tmp_path):
    require("bwrap")

    async def revoke(_):
        await host.revoke_workspace(grant)
        return call("list_files")

    looks = call("read_file", path="../outside") + call("read_file", path="profile/botharness.db")
    script = in_order(looks + call("run_shell", command="ls -A profile"), revoke, done())
    async with ModelServer(script) as server:
        site.work(relay, ModelAgent(client(server.url)))
        host = await site.open()
        grant = await host.grant_workspace("ada", tmp_path, shell=True)
        await host.wait_reply(await host.send_dm("ada", "Look around", sender="sam"))
    results = [json.loads(result) for result in server.requests[-1].results]
    assert [each.get("code") for each in results] == ["outside-workspace", "outside-workspace", None, "grant-revoked"]
    assert (results[2]["exit_code"], results[2]["output"]) == (0, "")
