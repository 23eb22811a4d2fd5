"""Sample the model in the current folder with one tool, for about so many CPU seconds.

    python -m benchmarks.runners TOOL SETTING SECONDS

It writes `run.npz`, with `draws` shaped (quantity, chain, draw) and the CPU `seconds` that they
took, which leave out compilation and warm-up. Chains run in turn. Each runner imports its own
tool, as the tools need not share an environment.
"""

from __future__ import annotations

import json
import sys
import time
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks import jags

CHAINS = 2
MOST_DRAWS = 100_000  # in a chain; more would take longer to judge than to draw

Run = tuple[NDArray[np.float64], float]


def read_arrays(file: str) -> dict[str, NDArray[np.float64]]:
    return {name: np.array(x, float) for name, x in json.loads(Path(file).read_text()).items()}


def variables(names: list[str]) -> list[str]:
    """The variables to which elements such as `theta[1,2]` belong."""
    return sorted({name.partition("[")[0] for name in names})


def draws_to_fill(seconds: float, seconds_per_draw: float, least: int) -> int:
    return int(np.clip(seconds / max(seconds_per_draw, 1e-9), least, MOST_DRAWS))


def run_ppl(names: list[str], setting: str, seconds: float) -> Run:
    """The default steps and warm-up. What is timed and kept is the last extension of one run."""
    import ppl

    fit = ppl.compile(Path("model.model")).sample(
        "data.json", chains=CHAINS, draws=10, seed=1, monitor=names, jobs=1, check=False, quiet=True
    )

    def extend(draws: int) -> float:
        nonlocal fit
        start = time.process_time()
        fit = fit.resume(draws=fit.record.draw_count + draws, jobs=1, check=False, quiet=True)
        return time.process_time() - start

    draws = draws_to_fill(seconds, extend(200) / 200, least=1000)
    spent = extend(draws)
    return np.array([fit[name][:, -draws:] for name in names]), spent


def run_jags(names: list[str], setting: str, seconds: float) -> Run:
    """A short pilot sets the length, and the warm-up is a quarter of it."""
    Path("data.R").write_text(jags.r_dump(read_arrays("data.json")))
    init = read_arrays("init.json") if Path("init.json").exists() else {}
    glm = setting == "glm"
    _, pilot = jags.chain(init, names, glm, seed=1, warmup=10, draws=20)
    draws = draws_to_fill(seconds, CHAINS * pilot / 20, least=200)
    warmup = max(200, draws // 4)
    chains = [jags.chain(init, names, glm, seed, warmup, draws) for seed in range(1, CHAINS + 1)]
    return np.stack([values for values, _ in chains], axis=1), sum(spent for _, spent in chains)


def run_nutpie(names: list[str], setting: str, seconds: float) -> Run:
    """The time is that of a fit, less that of one with the same seed that stops after warm-up."""
    import nutpie
    import pymc

    with pymc.Model() as model:
        import_module(f"benchmarks.pymc_models.{Path.cwd().name}").build(read_arrays("data.json"))
    compiled = nutpie.compile_pymc_model(model, var_names=variables(names), freeze_model=True)

    def fit(draws: int, tune: int = 1000) -> tuple[Any, float]:
        start = time.process_time()
        trace = nutpie.sample(
            compiled,
            draws=draws,
            tune=tune,
            chains=CHAINS,
            cores=1,
            seed=1,
            adaptation=setting,
            save_warmup=False,
            progress_bar=False,
        )
        return trace.posterior, time.process_time() - start

    def element(name: str) -> NDArray[np.float64]:
        variable, _, subscripts = name.rstrip("]").partition("[")
        return posterior[variable].values[..., *(int(i) - 1 for i in subscripts.split(",") if i)]

    fit(1, tune=5)  # the first fit compiles more
    _, warmup = fit(1)
    posterior, total = fit(1000)
    # The floor keeps noise in a short difference from asking for a very long run.
    draws = draws_to_fill(seconds, max(total - warmup, total / 10) / 1000, least=1000)
    if draws > 1000:
        posterior, total = fit(draws)
    return np.array([element(name) for name in names]), total - warmup


RUNNERS = {"ppl": run_ppl, "jags": run_jags, "nutpie": run_nutpie}


def main() -> None:
    tool, setting, seconds = sys.argv[1:]
    names = json.loads(Path("quantities.json").read_text())
    draws, spent = RUNNERS[tool](names, setting, float(seconds))
    np.savez("run.npz", draws=draws, seconds=spent)


if __name__ == "__main__":
    main()
