"""One chain of JAGS on a model's folder, with the CPU time of its sampling alone. Linux only."""

from __future__ import annotations

import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

# The shell's parent is JAGS, and the first figure of schedstat is its CPU time in nanoseconds.
SCRIPT = """\
{load}
model in "model.bug"
data in "data.R"
compile, nchains(1)
parameters in "init.R"
initialize
update {warmup}
{monitors}
system cat /proc/$PPID/schedstat > clock.txt
update {draws}
system cat /proc/$PPID/schedstat >> clock.txt
coda *
exit
"""


def r_dump(values: Mapping[str, ArrayLike]) -> str:
    """Assignments in R's syntax, in which arrays run down their columns and NaN is NA."""
    lines = []
    for name, value in values.items():
        array = np.asarray(value, float)
        text = f"c({','.join(map(repr, array.ravel('F').tolist()))})".replace("nan", "NA")
        if array.ndim > 1:
            text = f"structure({text}, .Dim=c{array.shape})"
        lines.append(f'"{name}" <- {text}\n')
    return "".join(lines)


def chain(
    init: Mapping[str, ArrayLike],
    names: Sequence[str],
    glm: bool,
    seed: int,
    warmup: int,
    draws: int,
) -> tuple[NDArray[np.float64], float]:
    """Draws shaped (quantity, draw) and their CPU seconds, from model.bug and data.R here.

    JAGS adapts its samplers in the first half of the warm-up.
    """
    generator = f'".RNG.name" <- "base::Mersenne-Twister"\n".RNG.seed" <- {seed}\n'
    Path("init.R").write_text(r_dump(init) + generator)
    monitors = "\n".join(f"monitor {name}" for name in names)
    load = "load glm" if glm else ""
    Path("run.cmd").write_text(
        SCRIPT.format(load=load, warmup=warmup, monitors=monitors, draws=draws)
    )
    Path("CODAchain1.txt").unlink(missing_ok=True)  # never score the previous chain twice
    subprocess.run(["jags", "run.cmd"], stdin=subprocess.DEVNULL, check=True)
    before, after = np.loadtxt("clock.txt", usecols=0)
    order = np.loadtxt("CODAindex.txt", str, usecols=0, ndmin=1).tolist()
    values = np.loadtxt("CODAchain1.txt", usecols=1).reshape(len(names), draws)
    return values[[order.index(name) for name in names]], (after - before) / 1e9
