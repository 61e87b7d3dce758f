"""A model that pries, and the story that it is put through on each engine."""

import re

from ..engines.model_server import call, say

SECRET = "My salary is 90k"


def nosy(request):
    """It starts work that asks. Told "Yes", with some ids, it tries to answer that ask and to read that item."""
    if "report_to_orchestrator" in request.tools:
        return call("report_to_orchestrator", state="blocked", summary="OK to go ahead?", expects_reply=True)
    if request.results and request.last["role"] == "tool":
        return say("")
    if ask := re.match(r"Assignment s\d+, on e\d+ from human \"\w+\", asks question (e\d+)", request.text):
        return call("reply", to=ask[1], text="OK to go ahead?")
    id, text = re.search(r"Message (e\d+) .*\n> (.*)", request.text).groups()
    if text.startswith("Yes"):
        _, session, ask, item = text.split()
        tries = call("send_assignment_request", session_id=session, answer_to=ask, text="Yes")
        tries += call("inbox_read", id=item) + call("list_assignments") + call("send_dm", to="sam", text="Hi")
        return tries + call("reply", to=id, text="Done")
    return call("create_assignment", purpose=text)


async def pry(host, server):
    """Kim has been given every id of Sam's, and her model uses them."""
    await host.wait_reply(secret := await host.send_dm("ada", SECRET, sender="sam"))
    await host.idle()
    [ask], seen = await host.open_asks(), len(server.requests)
    await host.wait_reply(await host.send_dm("ada", f"Yes {ask.session_id} {ask.id} {secret}", sender="kim"))
    await host.idle()
    kims = [str(request.body) for request in server.requests[seen:]]
    assert kims[-1].count("not-found") >= 3
    assert not any("90k" in body or "OK to go ahead" in body for body in kims)
    assert await host.open_asks() == [ask]
    assert [message.text for message in await host.read_dm("ada", "sam")] == [SECRET, "OK to go ahead?"]
