"""Faults that the checker found in the kernel, each with the trace that showed it."""

import pytest

from botharness.testing import replay

CREATED = "dm ada; accept ada; create ada m1"
TRACES = {
    "ids go on rising when an engine that outlived its Host speaks first": (
        f"{CREATED}; accept a1; report a1 progress; crash_alone; restart"
    ),
    "a stop does not converge while a send is in flight": (
        f"{CREATED}; request ada a1 next-turn; break_off a1 started sure; hear a1; human_stop a1" + "; hear a1" * 4
    ),
    "a mention that an outside bot edits in counts against the loop limits": (
        "connect plain; inbound group mention; accept ada; reply ada m1; spend ada m1 messages;"
        " inbound group bot; inbound group bot; edit m2 mention; edit m3 mention"
    ),
    "a held notice is not seen after the report that followed it": (
        f"{CREATED}; request ada a1 next-turn; accept a1; report a1 blocked; interrupt a1; forge_refusal ada;"
        " accept a1; report a1 progress; report a1 completed; hear ada"
    ),
    "pruning straight after a restart frees no id": (
        "dm ada; accept ada; dm ada; step ada; reply ada m2; decide ada m2 handled; finish ada; hear ada; hear ada;"
        " crash; restart; prune stopped"
    ),
    "a renewal between turns is not filed under the last story": (
        "dm ada; accept ada; finish ada; hear_all ada; renew ada"
    ),
}


@pytest.mark.parametrize("trace", TRACES.values(), ids=TRACES.keys())
def test_a_fault_stays_fixed(trace):
    steps = trace.split("; ")
    assert replay(steps).trace[: len(steps)] == steps
