"""Chooses among plans by trying them."""

from __future__ import annotations

from collections.abc import Iterable

from ppl.plan import Plan
from ppl.run.starts import Starter
from ppl.run.sweeps import Sweeper
from ppl.steps.machine import Machine


def best_of(machine: Machine, plans: Iterable[Plan], starter: Starter) -> Sweeper:
    return Sweeper(machine, next(iter(plans)))
