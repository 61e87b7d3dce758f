"""A script that plays both roles as a good model would, reading ids from the prompt alone."""

import re

from tests.engines.model_server import call, say


def painter(request):
    if request.last["role"] == "tool":
        return say("That is all.")
    if "report_to_orchestrator" in request.tools:
        if answer := re.search(r"^Answer from .*\n> (.*)", request.text, re.MULTILINE):
            return call("report_to_orchestrator", state="completed", summary=f"Painted it {answer[1]}.")
        return call("report_to_orchestrator", state="blocked", summary="Which colour?", expects_reply=True)
    message = re.search(r"^Message (\S+) .*\n> (.*)", request.text, re.MULTILINE)
    ask = re.search(r"Assignment (\S+), on \S+ from human \S+ asks question (\S+):.*\n> (.*)", request.text)
    if message and ask:
        return call("send_assignment_request", session_id=ask[1], answer_to=ask[2], text=message[2])
    if message:
        return call("create_assignment", purpose=message[2])
    if ask:
        return call("reply", to=ask[2], text=ask[3])
    news = re.search(r"^(?:Report|Notice) (\S+) .*\n> (.*)", request.text, re.MULTILINE)
    return call("reply", to=news[1], text=news[2])
