"""Random models, each with data that it generated itself."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from harness.motifs import MOTIFS
from harness.reference import Reference
from harness.writer import Writer

from ppl import data, graph, syntax

_LARGEST = 1e4  # value in a state that is fit for comparing densities to nine digits


@dataclass
class Model:
    """`observed` maps each observed name to the share of its elements that is missing."""

    text: str
    inputs: dict = field(default_factory=dict)
    observed: dict = field(default_factory=dict)
    seed: int = 0

    @cached_property
    def reference(self):
        return Reference(self.text, self.inputs)

    @cached_property
    def truth(self):
        """One state from the joint, and so an exact draw from the posterior of its own data."""
        states = self.reference.simulate(np.random.default_rng([self.seed, 1]), 16)
        sizes = [np.abs(each).reshape(-1, 16).max(axis=0) for each in states.values()]
        chosen = np.argmax(np.max(sizes, axis=0) < _LARGEST)
        return {name: each[..., chosen] for name, each in states.items()}

    @cached_property
    def data(self):
        rng, data = np.random.default_rng([self.seed, 2]), dict(self.inputs)
        for name, share in self.observed.items():
            missing = rng.random(self.truth[name].shape) < share
            missing.flat[0] = False
            data[name] = np.where(missing, np.nan, self.truth[name])
        return data

    def graph(self, values=None):
        values = self.data if values is None else values
        return graph.build(syntax.parse(self.text).readings[0], data.read(values))

    def __str__(self):
        values = {name: np.asarray(each).tolist() for name, each in self.data.items()}
        return f"{self.text}\ndata = {values}"


def random_model(seed, motifs=None):
    """One or two motifs, which may share their scalars."""
    writer = Writer(seed)
    for name in motifs or writer.random.choices(list(MOTIFS), k=writer.pick(1, 1, 1, 2)):
        MOTIFS[name](writer)
    model = Model("\n".join(writer.lines), writer.inputs, writer.observed, seed)
    hidden = set(model.reference.drawn) - set(model.observed)
    return model if hidden else random_model(seed + 2**32, motifs)
