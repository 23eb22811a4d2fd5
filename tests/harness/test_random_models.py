"""The quick slice of the random models, which must reach every kind of step and move."""

import importlib
import inspect
import pkgutil
from collections import Counter

import pytest
from harness import identities, invariance
from harness.models import random_model
from harness.motifs import MOTIFS
from harness.rig import Rig
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import ppl.steps
from ppl.steps.joint import Move
from ppl.steps.step import Step

SEEDS = st.integers(0, 2**32 - 1)


def quickly(examples):
    """A smaller seed is not a simpler model, so there is nothing to shrink."""
    return settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
    )


@quickly(60)
@given(SEEDS)
def test_symbolic_identities(seed):
    identities.check_symbolic(Rig(random_model(seed)))


@pytest.mark.parametrize("motif", MOTIFS)
@quickly(2)
@given(seed=SEEDS)
def test_all_identities(motif, seed):
    identities.check(random_model(seed, [motif]))


def kinds_of_update():
    for module in pkgutil.iter_modules(ppl.steps.__path__, "ppl.steps."):
        for each in vars(importlib.import_module(module.name)).values():
            if isinstance(each, Move):
                yield each.words
            elif inspect.isclass(each) and issubclass(each, Step) and not inspect.isabstract(each):
                yield each.__name__


@pytest.fixture(scope="module")
def examples():
    """For each kind of step and move, the first random model that has it, and that plan's place."""
    wanted, found, seeds = set(kinds_of_update()), {}, Counter()
    for seed in range(400):
        motif = list(MOTIFS)[seed % len(MOTIFS)]
        model = random_model(seeds[motif], [motif])
        seeds[motif] += 1
        for place, plan in enumerate(invariance.plans_of(Rig(model))):
            for kind in invariance.kinds_in(plan):
                found.setdefault(kind, (model, place))
        if wanted <= found.keys():
            break
    return found


@pytest.fixture(scope="module")
def passed():
    return set()


@pytest.mark.parametrize("kind", sorted(set(kinds_of_update())))
def test_every_kind_of_update_is_invariant(kind, examples, passed):
    assert kind in examples, "no random model has this update in a plan: add a motif"
    model, place = examples[kind]
    if kind not in passed:
        rig = Rig(model)
        outcome = invariance.check(rig, invariance.balance, 2000, [invariance.plans_of(rig)[place]])
        passed.update(outcome.seen)
    assert kind in passed


@pytest.mark.parametrize("motif", ["hierarchy", "conjugate_layer", "markov_tree", "covariance"])
def test_the_joint_distribution_is_kept(motif):
    assert invariance.check_geweke(random_model(0, [motif])).p_values
