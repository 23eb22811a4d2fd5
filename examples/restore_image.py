# Restores the image of ising.model in two ways: by each pixel's more probable value in the
# posterior draws, and by annealing to the most probable whole image.
#
#   python examples/restore_image.py

import json
from pathlib import Path

import numpy as np

import ppl

here = Path(__file__).parent
data = json.loads((here / "data/noisy_image.json").read_text())
original = np.array(json.loads((here / "data/clean_image.json").read_text())["x"])

model = ppl.compile(here / "ising.model")
fit = model.sample(data, monitor="x", seed=1)
mode = model.anneal(data, seed=1)

images = {
    "Noisy": np.array(data["y"]),
    "Sampled": fit["x"].mean(axis=(0, 1)) > 0.5,
    "Annealed": mode.values["x"],
}
for name, image in images.items():
    print(f"\n{name}: {np.mean(image != original):.1%} of pixels wrong")
    for row in image:
        print("".join("##" if pixel else ". " for pixel in row))
