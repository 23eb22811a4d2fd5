# Writes the examples' data, all of it simulated, beside this script.
#
#   python examples/data/simulate.py

import json
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import expit


def table(**columns: object) -> str:
    return pd.DataFrame(columns).to_csv(index=False, lineterminator="\n")


def image(name: str, pixels: np.ndarray) -> str:
    rows, columns = pixels.shape
    lines = ",\n".join(json.dumps(row, separators=(",", ":")) for row in (1 * pixels).tolist())
    return f'{{"rows": {rows}, "columns": {columns}, "{name}": [\n{lines}\n]}}\n'


def shapes() -> np.ndarray:
    """A disc and a rectangle."""
    i, j = np.indices((14, 32))
    return (np.hypot(i - 6.5, j - 7.5) < 5.2) | ((abs(i - 6.5) < 4) & (abs(j - 23) < 6))


def noisy_image(random: Generator) -> str:
    clean = shapes()
    return image("y", clean ^ (random.random(clean.shape) < 0.2))


def mixture(random: Generator) -> str:
    means = random.choice([-1.0, 3.0], size=150, p=[0.65, 0.35])
    return table(y=random.normal(means, 1).round(2))


def orchards(random: Generator) -> str:
    names = np.array(["Ash", "Brook", "Cliff", "Dale", "Fen", "Glen", "Heath", "Moor"])
    orchard = np.repeat(np.arange(8), [20, 16, 4, 18, 12, 22, 8, 20])
    water = random.uniform(2, 8, len(orchard)).round(1)
    crop = random.normal(random.normal(42, 6, 8)[orchard] + 1.5 * (water - 5), 4)
    return table(orchard=names[orchard], water=water, crop=crop.round(1))


def hmm(random: Generator) -> str:
    states = [0]
    for level in random.random(199):
        stays = level < (0.93, 0.85)[states[-1]]
        states.append(states[-1] if stays else 1 - states[-1])
    return table(count=random.poisson(np.array([2, 9])[states]))


def occupancy(random: Generator) -> str:
    forest = random.normal(size=120).round(2)
    visits = random.integers(3, 6, size=120)
    present = random.random(120) < expit(0.3 + forest)
    return table(forest=forest, visits=visits, seen=random.binomial(visits, 0.4 * present))


def survival(random: Generator) -> str:
    treated = np.arange(120) % 2
    lifetime = np.exp(3 + 0.5 * treated) * random.weibull(1.5, 120)
    follow_up = random.integers(18, 37, size=120)
    months = np.minimum(lifetime, follow_up).round(2)
    return table(treated=treated, follow_up=follow_up, months=months)


def bioassay(random: Generator) -> str:
    dose = 2.0 ** np.arange(-1, 5)
    exposed = np.full(6, 30)
    killed = random.binomial(exposed, expit(1.6 * np.log(dose / 3)))
    vectors = {"dose": dose, "exposed": exposed, "killed": killed}
    lines = [f"{name} <- c({', '.join(f'{x:g}' for x in v)})\n" for name, v in vectors.items()]
    return "N <- 6\n" + "".join(lines)


def files() -> dict[str, str]:
    random = np.random.default_rng(1)
    return {
        "bioassay.R": bioassay(random),
        "clean_image.json": image("x", shapes()),
        "hmm.csv": hmm(random),
        "mixture.csv": mixture(random),
        "noisy_image.json": noisy_image(random),
        "occupancy.csv": occupancy(random),
        "orchards.csv": orchards(random),
        "orchards_new.csv": table(orchard=["Ash", "Ash", "Cliff"], water=[3, 7, 7]),
        "survival.csv": survival(random),
    }


if __name__ == "__main__":
    for name, text in files().items():
        Path(__file__).with_name(name).write_text(text)
