"""All features at once. TEST_SEEDS=FIRST:END chooses other seeds. A seed fixes the plan, but not the timing."""

import asyncio
import functools
import os
import random
import unittest

from python_mixture import play_connection
from python_rig import Rig, Test, scaled

SEEDS = range(*map(int, os.environ.get("TEST_SEEDS", f"0:{scaled(25, 3)}").split(":")))


async def play(seed: int, rig: Rig) -> None:
    """The connections share their sessions, and the end of one must not touch the others."""
    chance = random.Random(seed)
    await asyncio.gather(*(play_connection(rig, chance.random()) for _ in range(3)))


class MixtureTest(Test):
    def test_each_side_sees_what_the_model_says(self) -> None:
        for seed in SEEDS:
            try:
                self.run_on_loop(functools.partial(play, seed))
            except Exception as fault:  # a timeout means that something has starved
                raise AssertionError(f"seed {seed} fails: run it with TEST_SEEDS={seed}:{seed + 1}") from fault


if __name__ == "__main__":
    unittest.main()
