"""What it takes for a trace to catch a mutant."""

from botharness.testing.checker.commits import UNHANDLED
from botharness.testing.checker.model import UNFORESEEN, Model
from botharness.testing.checker.traces import attempt

ONLY_RAISE = {
    "liveness.store_result is dropped",
    "liveness.ended_well is always false",
    "admission.has_attempts_left is always true",
}
"""The edge that these wrongly take raises before anything is stored, so there is no wrong state to see."""


def catches(mutant, trace):
    """Whether it breaks a promise. An error that is only raised does not count."""
    with mutant.applied():
        violation = attempt(trace, Model)[1]
    incidental = {UNFORESEEN} if mutant.name in ONLY_RAISE else {UNFORESEEN, UNHANDLED}
    return violation is not None and violation.invariant not in incidental
