"""A script that makes a model server act as the conformance kit's puppet."""

from botharness.testing.engine_kit import LAST_WORDS, Cue, marks_in
from tests.engines.model_server import Failure, call, say

from .servers import news


def puppet_model(request):
    # Only the last message counts: a cue with input after it is a `step`, or belongs to a turn that has ended.
    match next((cue for cue in Cue if f'"text":"{cue}"' in request.text), None):
        case Cue.SAY:
            return say(LAST_WORDS)
        case Cue.FAIL:
            return Failure(400)
        case Cue.REPORT:
            return call("report_to_orchestrator", state="completed", summary="Done.")
    return call("inbox_read", id=" ".join(marks_in(news(request))))
