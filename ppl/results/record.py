"""What a run leaves behind: all that summaries, files and pictures are made from."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from ppl.data.dataset import Dataset

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]


@dataclass
class Quantity:
    """One named scalar or array of the model, with its draws or its running moments.

    `free` is False for observed, fixed and undefined elements, which are neither summarised nor
    judged. `labels` has one entry an axis. `draws` is (chain, draw, *shape). An array too large to
    store has `moments` instead, (chain, batch, 3, *shape): the count, mean and sum of squared
    deviations of consecutive batches of draws. A `derived` quantity is defined by `=`, so it may be
    constant, where a continuous unknown that never moves is stuck.
    """

    name: str
    shape: tuple[int, ...]
    free: Flags
    discrete: bool
    labels: tuple[tuple[str, ...] | None, ...]
    draws: Floats | None = None
    moments: Floats | None = None
    derived: bool = False

    @property
    def elements(self) -> Integers:
        """The flat positions of the free elements."""
        return np.flatnonzero(self.free)

    def names(self, elements: Integers) -> list[str]:
        """What these elements are called: `mu`, `Sigma[1,2]`, `alpha[Hennepin]`."""
        if not self.shape:
            return [self.name] * len(elements)
        axes = [
            [labels[at] if labels else str(at + 1) for at in positions.tolist()]
            for labels, positions in zip(
                self.labels, np.unravel_index(elements, self.shape), strict=True
            )
        ]
        return [f"{self.name}[{','.join(index)}]" for index in zip(*axes, strict=True)]

    def series(self, elements: Integers) -> Floats:
        """A copy of these elements' draws, as (element, chain, draw)."""
        assert self.draws is not None
        draws = self.draws if self.shape else self.draws[..., None]
        chosen = np.moveaxis(draws, (0, 1), (-2, -1))[np.unravel_index(elements, draws.shape[2:])]
        return np.ascontiguousarray(chosen, dtype=np.float64)


@dataclass
class Record:
    """A run: its draws, what it was a run of, and the state from which it can go on.

    `divergences` is (chain, draw). `observed` names the arrays of `data` that are observations.
    `settings` must fit JSON. `states` is (chain, kept, size), evenly spaced full states, and
    `state_draws` gives the position of each among the draws, from 0. Only the sampler reads
    `checkpoint`.
    """

    quantities: dict[str, Quantity]
    seed: int
    warmup: int
    thin: int
    ess_target: float
    divergences: NDArray[np.integer]
    interrupted: bool
    model_name: str
    model_text: str
    data: Dataset
    observed: tuple[str, ...]
    settings: dict[str, Any]
    states: Floats
    state_draws: NDArray[np.integer]
    checkpoint: dict[str, NDArray[Any]]

    @property
    def chain_count(self) -> int:
        return self.divergences.shape[0]

    @property
    def draw_count(self) -> int:
        """The number of draws kept from each chain."""
        return self.divergences.shape[1]

    @property
    def divergent_count(self) -> int:
        """The number of draws that followed a divergent trajectory."""
        return int(np.count_nonzero(self.divergences))
