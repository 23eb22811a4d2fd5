"""The classes are summed out, and people with the same population and results are pooled."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from benchmarks.pymc_models import Data


def build(data: Data) -> None:
    people = np.column_stack([data["population"] - 1, data["positive"]])
    patterns, counts = np.unique(people, axis=0, return_counts=True)
    population, positive = patterns[:, 0].astype(int), patterns[:, 1:]
    prevalence = pm.Uniform("prevalence", 0, 1, shape=2)[population]
    sensitivity = pm.Uniform("sensitivity", 0.5, 1, shape=int(data["J"]))
    specificity = pm.Uniform("specificity", 0.5, 1, shape=int(data["J"]))
    pm.Potential("beta_priors", pt.log(sensitivity * specificity).sum())
    if_ill = positive @ pt.log(sensitivity) + (1 - positive) @ pt.log1p(-sensitivity)
    if_well = positive @ pt.log1p(-specificity) + (1 - positive) @ pt.log(specificity)
    either = prevalence * pt.exp(if_ill) + (1 - prevalence) * pt.exp(if_well)
    pm.Potential("results", (counts * pt.log(either)).sum())
