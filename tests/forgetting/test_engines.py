"""What `forget` does to each engine's own stores."""

import pytest

from botharness import Host, LocalEngine

from ..engines.model_server import call, say
from ..team import assignment, orchestrator
from .traces import NAME, SECRET, assert_gone, found


async def test_an_engine_that_cannot_forget_is_reported_with_its_sessions(tmp_path):
    class OwnEngine:
        models = None

        def __init__(self):
            inner = LocalEngine(orchestrator=orchestrator, assignment=assignment)
            for name in "start", "deliver", "lookup", "cancel", "read", "close":
                setattr(self, name, getattr(inner, name))

    async with Host.open(tmp_path, engine=OwnEngine()) as host:
        await host.add_bot("ada")
        await host.wait_reply(await host.send_dm("ada", SECRET, sender=NAME))

        gone = await host.forget(NAME)

        assert len(gone.sessions) == 2 and any("has no `forget`" in place for place in gone.unreached)
        assert {line.partition(".")[0] for line in found(tmp_path)} == {"sessions"}


async def test_dsh_forgets_a_session_that_it_had_open_and_goes_on_without_its_history(tmp_path):
    pytest.importorskip("deepseek_harness")
    from ..engines.dsh.servers import MessagesServer, engine_for

    steps = []

    def model(request):
        return steps.pop(0) if steps and "create_assignment" in str(request.body["tools"]) else say("Done.")

    async def tell(sender, text, step):
        steps.append(step)
        await host.send_dm("ada", text, sender=sender)
        await host.idle()

    async with MessagesServer(model) as server, Host.open(tmp_path, engine=engine_for(server)()) as host:
        await host.add_bot("ada", scope="shared")
        await tell(NAME, SECRET, call("create_assignment", purpose=SECRET, continuity_key="k"))
        await tell("bob", "Paint", call("create_assignment", purpose="Paint", continuity_key="k"))
        assert any("jsonl" in line for line in found(tmp_path))

        await host.forget(NAME)

        server.requests.clear()
        await tell("bob", "Varnish", call("create_assignment", purpose="Varnish", continuity_key="j"))
        [kept] = [row for row in (await host.assignments("ada")).items if row.continuity_key is None]
        await tell("bob", "More", call("send_assignment_request", session_id=kept.session_id, text="Second coat"))
        [kept] = [row for row in (await host.assignments("ada")).items if row.continuity_key is None]
        assert (kept.activity.turns, kept.last_run.outcome) == (3, "completed")
        assert SECRET not in str([request.body for request in server.requests])
        assert_gone(tmp_path)
