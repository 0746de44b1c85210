from random import Random

import pytest

from tests.fuzz.targets import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_a_target_holds_on_its_seeds_and_a_few_mutations(mysql, name):
    chance = Random(1)
    with TARGETS[name](mysql) as target:
        for seed in target.seeds:
            target.check(seed)
            target.check(seed[: chance.randrange(len(seed))])
            if target.splice:
                target.check(target.splice(seed, chance.choice(target.seeds), chance))
