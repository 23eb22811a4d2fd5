"""A compiled model, and all that can be done with it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from ppl.errors import Error
from ppl.graph.statements import check_calls
from ppl.model import inputs
from ppl.model.fit import Fit, fit_of
from ppl.run.options import Options, forced_steps, seed_of, whole
from ppl.run.program import Posterior, Program
from ppl.syntax.tree import Tree

if TYPE_CHECKING:
    from ppl.model.simulation import Simulation
    from ppl.plan import Explanation
    from ppl.run.anneal import Mode


class Model:
    """What `ppl.compile` returns.

    In every method, `data` is a mapping, a frame, a path or a list of these, and `set` is a mapping
    whose values take the place of those in `data`.
    """

    def __init__(self, tree: Tree, dialect: str | None = None):
        faults = []
        for reading in tree.readings:
            try:
                check_calls(reading)
            except Error as fault:
                faults.append(fault)
        if len(faults) == len(tree.readings):
            raise faults[0]
        self._program = Program(tree, dialect)

    @property
    def name(self) -> str:
        return self._program.tree.source.name

    @property
    def text(self) -> str:
        return self._program.tree.source.text

    def __repr__(self) -> str:
        return f"<ppl.Model {self.name!r}>"

    def _posterior(self, data: Any, settings: Any, seed: int) -> Posterior:
        return inputs.posterior_of(self._program, inputs.read(self._program, data, settings), seed)

    def sample(self, data: Any = None, *, set: Any = None, **options: Any) -> Fit:
        """Draw from the posterior, by default until the draws have converged.

        chains=4, warmup, thin=1, seed
        draws       kept from each chain, in place of running until convergence
        ess=1000    the effective sample size to run to
        monitor     the variables or elements to store and judge, or "deviance"
        step        kinds of step to force, as in {"x1,x2": "metropolis"}
        init        starting values: one mapping or file, or a list with one for each chain
        jobs        threads, by default one a core
        executor    a concurrent.futures.Executor or Dask client to run the chains
        checkpoint  a .nc file to which the run is saved as it goes and when it ends
        check=True  False puts diagnostics off until they are asked for; it needs `draws`
        quiet=False True hides the progress bar

        Ctrl-C ends the run and returns the draws so far.
        """
        checked = Options.of(options)
        fit = fit_of(self._posterior(data, set, checked.seed), checked)
        fit.conclude(checked)
        return fit

    def sample_many(self, datasets: Iterable[Any], **options: Any) -> list[Fit | Error]:
        """A fit for each data set, or the error that it met. The options are those of `sample`."""
        from ppl.model.many import sample_many

        return sample_many(self._program, datasets, options)

    def explain(
        self, data: Any = None, *, set: Any = None, step: Any = None, seed: int = 0
    ) -> Explanation:
        """The steps that `sample` would run, with their conditionals and reasons."""
        from ppl.plan import explain

        forced = forced_steps(step)
        return explain(self._posterior(data, set, seed_of(seed)).sampler(forced).plan)

    def simulate(
        self,
        data: Any = None,
        *,
        fit: Any = None,
        set: Any = None,
        draws: int | None = None,
        seed: int | None = None,
        monitor: Any = None,
    ) -> Simulation:
        """Draw from the prior predictive or, given a fit or its file, the posterior predictive."""
        from ppl.model.simulation import simulate

        options = Options.of({"draws": draws, "seed": seed, "monitor": monitor})
        return simulate(self._program, data, set, fit, options)

    def anneal(
        self,
        data: Any = None,
        *,
        set: Any = None,
        seed: int | None = None,
        sweeps: int | None = None,
        init: Any = None,
    ) -> Mode:
        """The posterior mode, by simulated annealing."""
        from ppl.run.anneal import anneal
        from ppl.run.blas import one_blas_thread

        seed, [inits] = seed_of(seed), inputs.read_inits(init, 1)
        sweeps = None if sweeps is None else whole("sweeps", sweeps, 1)
        graph = self._posterior(data, set, seed).graph
        with one_blas_thread():
            return anneal(graph, seed=seed, sweeps=sweeps, inits=inits)
