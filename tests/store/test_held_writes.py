"""What the store holds back or remembers changes nothing but its speed.

Here many jobs share each commit, so their writes wait in buffers while the checker's oracles judge every result.
"""

from random import Random

import pytest

from botharness.testing.checker.model import Model

CROWDED_COMMITS = {"share": 20, "commit": 0.15, "look": 10}


@pytest.mark.parametrize("seed", range(8))
def test_jobs_that_share_a_commit_see_what_the_earlier_ones_wrote(seed):
    world, random, crowded = Model(), Random(seed), 0
    world.do("limit 2")
    for _ in range(500):
        world.transcript = []
        world.wander(random, 1, CROWDED_COMMITS)
        crowded += len(world.transcript) > 3 and any(applied.code for applied in world.transcript)
    world.drain()
    assert crowded
