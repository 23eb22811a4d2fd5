# The bivariate normal by Gibbs sampling and by Metropolis. Both find variances 1 and correlation
# 0.8, but their draws are not worth the same.
#
#   python examples/gibbs_and_metropolis.py

from pathlib import Path

import numpy as np

import ppl

model = ppl.compile(Path(__file__).with_name("bivariate_normal.model"))
steps = {"Gibbs": {"x1": "gibbs", "x2": "gibbs"}, "Metropolis": {"x1,x2": "metropolis"}}
fits = {name: model.sample(step=step, draws=10_000, seed=1) for name, step in steps.items()}

print(f"{'':10}  var(x1)  var(x2)  correlation  ESS of 40,000")
for name, fit in fits.items():
    x1, x2 = fit["x1"].ravel(), fit["x2"].ravel()
    correlation = np.corrcoef(x1, x2)[0, 1]
    ess = fit.summary()["x1"]["ess_bulk"]
    print(f"{name:10}  {x1.var():7.2f}  {x2.var():7.2f}  {correlation:11.2f}  {ess:13,.0f}")
