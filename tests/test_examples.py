"""Each example runs by the command in its header, and gives an answer found without ppl."""

import itertools
import json
import re
import runpy
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from harness.moments import assert_mean, assert_moments
from scipy import optimize, stats
from scipy.special import expit

import ppl
from ppl.cli import run

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples"
FILES = sorted(path.name for path in EXAMPLES.glob("*.*") if path.suffix != ".md")


def commands(name):
    text = (EXAMPLES / name).read_text(encoding="utf-8")
    return [shlex.split(line) for line in re.findall(r"^#   (.+)", text, re.MULTILINE)]


def table(name):
    return pd.read_csv(EXAMPLES / "data" / name)


def script(name):
    return runpy.run_path(str(EXAMPLES / name))


@pytest.fixture
def sample(tmp_path, monkeypatch):
    """The fit of an example's first command, which must converge."""

    def carry_out(name):
        monkeypatch.chdir(ROOT)
        assert run([*commands(name)[0][1:], "--seed", "1", "--out", str(tmp_path / "run.nc")]) == 0
        return ppl.load(tmp_path / "run.nc")

    return carry_out


def assert_posterior(fit, posterior, start):
    """Compare means and variances with importance sampling from a t around the mode.

    `posterior` maps real coordinates, one in each argument, to their log density and to the
    quantities of interest. With 20 times the effective draws of a run, its own error is slight.
    """
    mode = optimize.minimize(lambda point: -posterior(*point[:, None])[0][0], start).x
    centre, spread = mode, 0.05 * np.eye(len(mode))
    for size in 2_000, 2_000, 2_000, 2_000, 100_000:
        proposal = stats.multivariate_t(centre, spread, df=8, seed=1)
        points = proposal.rvs(size)
        log_density, quantities = posterior(*points.T)
        weights = np.exp(log_density - proposal.logpdf(points) - log_density.max())
        centre, spread = np.average(points, 0, weights), np.cov(points.T, aweights=weights)
    assert weights.sum() ** 2 / (weights**2).sum() > 70_000
    for name, values in quantities.items():
        mean = np.average(values, weights=weights)
        assert_moments(fit[name], mean, np.average((values - mean) ** 2, weights=weights))


def normal(x, mean, sd):
    return -0.5 * ((x - mean) / sd) ** 2 - np.log(sd)


def half_normal_of_log(log_x, sd):
    return normal(np.exp(log_x), 0, sd) + log_x


def beta_of_logit(logit, shape):
    return shape * np.log(expit(logit) * expit(-logit))


@pytest.mark.parametrize("name", FILES)
def test_every_example_has_a_command_and_is_listed(name):
    assert commands(name)
    assert all(f"examples/{name}" in command for command in commands(name))
    assert f"]({name})" in (EXAMPLES / "README.md").read_text(encoding="utf-8")


def test_the_data_are_those_of_the_script():
    for name, text in script("data/simulate.py")["files"]().items():
        assert (EXAMPLES / "data" / name).read_text() == text, name


def test_the_bivariate_normal_by_every_step(sample):
    by_step = script("gibbs_and_metropolis.py")["fits"]
    for fit in sample("bivariate_normal.model"), by_step["Gibbs"], by_step["Metropolis"]:
        assert_moments(fit["x1"], 0, 1)
        assert_moments(fit["x2"], 0, 1)
        assert_mean(fit["x1"] * fit["x2"], 0.8)


def test_the_two_state_chain(capsys, monkeypatch):
    monkeypatch.chdir(ROOT)
    assert run([*commands("two_state_chain.csv")[0][1:], "--json"]) == 0
    answer = json.loads(capsys.readouterr().out)
    assert answer["stationary"] == pytest.approx([5 / 8, 3 / 8])
    assert [row[0] for row in answer["trace"][:5]] == pytest.approx([0.5, 0.6, 0.62, 0.624, 0.6248])


def test_the_network_against_enumeration(sample):
    rush, disk, backlog = np.array(list(itertools.product([0, 1], repeat=3))).T
    mass = stats.bernoulli.pmf
    joint = mass(rush, 0.2) * mass(disk, 0.05)
    joint *= mass(backlog, 1 - 0.95 * (1 - 0.6 * rush) * (1 - 0.8 * disk))
    joint *= np.where(disk, 0.3, 0.98) * np.where(backlog, 0.9, 0.1)
    fit = sample("network.model")
    for name, values in {"rush": rush, "bad_disk": disk, "backlog": backlog}.items():
        assert_mean(fit[name], np.average(values, weights=joint))


def test_the_mixture(sample):
    def posterior(low, high, logit, log_sigma):
        share, sigma = expit(logit), np.exp(log_sigma)
        total = normal(low, 0, 5) + normal(high, 0, 5)
        total += beta_of_logit(logit, 2) + half_normal_of_log(log_sigma, 2)
        for y in ys:
            total += np.logaddexp(
                np.log(1 - share) + normal(y, low, sigma), np.log(share) + normal(y, high, sigma)
            )
        return total, {"low": low, "high": high, "share_high": share, "sigma": sigma}

    ys = table("mixture.csv").y
    assert_posterior(sample("mixture.model"), posterior, [-1, 3, 0, 0])


def test_the_hidden_markov_model_against_the_forward_algorithm(sample):
    def posterior(*point):
        log_rate, logit = np.array(point[:2]), np.array(point[2:])
        rate, stay = np.exp(log_rate), expit(logit)
        total = (2 * log_rate - 0.3 * rate + beta_of_logit(logit, 1)).sum(axis=0)
        belief = np.full_like(rate, 0.5)
        for count in counts:
            belief = belief * np.exp(count * log_rate - rate)
            total += np.log(evidence := belief.sum(axis=0))
            belief = (belief * stay + (belief * (1 - stay))[::-1]) / evidence
        names = "quiet", "busy", "stay_quiet", "stay_busy"
        return total, dict(zip(names, [*rate, *stay], strict=True))

    counts = table("hmm.csv")["count"]
    assert_posterior(sample("hmm.model"), posterior, [0.7, 2.2, 2, 2])


def test_occupancy_with_the_states_summed_out(sample):
    def posterior(a, b, logit):
        total = normal(a, 0, 1.5) + normal(b, 0, 1.5) + beta_of_logit(logit, 1)
        detection, occupied = expit(logit), 0
        for forest, visits, seen in sites:
            chance = expit(a + b * forest)
            present = chance * detection**seen * (1 - detection) ** (visits - seen)
            either = present + (1 - chance) * (seen == 0)
            total += np.log(either)
            occupied += random.random(len(a)) < present / either
        return total, {"a": a, "b": b, "detection": detection, "occupied": occupied}

    sites, random = table("occupancy.csv").to_numpy(), np.random.default_rng(2)
    assert_posterior(sample("occupancy.model"), posterior, [0, 0, 0])


def test_survival(sample):
    def posterior(log_shape, baseline, effect):
        shape = np.exp(log_shape)
        total = normal(log_shape, 0, 1) + normal(baseline, 3, 2) + normal(effect, 0, 1)
        for treated, follow_up, months in patients:
            log_hazard = shape * (np.log(months) - baseline - effect * treated)  # cumulative
            total += (months < follow_up) * (log_shape + log_hazard) - np.exp(log_hazard)
        return total, {"shape": shape, "baseline": baseline, "effect": effect}

    patients = table("survival.csv").to_numpy()
    assert_posterior(sample("survival.model"), posterior, [0, 3, 0])


def test_the_bioassay(sample):
    def posterior(alpha, beta):
        p = expit(alpha + beta * np.log(dose))
        total = normal(alpha, 0, 5) + normal(beta, 0, 5)
        total += stats.binom.logpmf(killed, exposed, p).sum(axis=0)
        return total, {"alpha": alpha, "beta": beta, "p[1]": p[0]}

    vectors = re.findall(r"c\((.*)\)", (EXAMPLES / "data/bioassay.R").read_text())
    dose, exposed, killed = np.array([each.split(",") for each in vectors], float)[:, :, None]
    assert_posterior(sample("bioassay.bug"), posterior, [0, 0])


def test_the_orchards_with_their_levels_integrated_out(sample):
    def posterior(mu, slope, log_tau, log_sigma):
        tau, sigma = np.exp(log_tau), np.exp(log_sigma)
        total = normal(mu, 40, 20) + normal(slope, 0, 5)
        total += half_normal_of_log(log_tau, 10) + half_normal_of_log(log_sigma, 10)
        for crop, water in orchards:
            rest = crop - slope * (water - 5)
            mean = rest.mean(axis=0)
            total += normal(rest, mean, sigma).sum(axis=0) + log_sigma
            total += normal(mean, mu, np.sqrt(tau**2 + sigma**2 / len(crop)))
        return total, {"mu": mu, "slope": slope, "tau": tau, "sigma": sigma}

    groups = table("orchards.csv").groupby("orchard")
    orchards = [trees[["crop", "water"]].to_numpy().T[:, :, None] for _, trees in groups]
    assert_posterior(sample("orchards.model"), posterior, [40, 0, 2, 1])


def test_the_pooled_orchards(sample):
    def posterior(mu, slope, log_sigma):
        sigma = np.exp(log_sigma)
        total = normal(mu, 40, 20) + normal(slope, 0, 5) + half_normal_of_log(log_sigma, 10)
        total += sum(normal(crop, mu + slope * (water - 5), sigma) for water, crop in trees)
        return total, {"mu": mu, "slope": slope, "sigma": sigma}

    trees = table("orchards.csv")[["water", "crop"]].to_numpy()
    assert_posterior(sample("orchards_pooled.model"), posterior, [40, 0, 2])


COUPLING = 0.45


def ising_total(field, combine):
    """Combine the log weights of all images, by dynamic programming over a column's pixels."""
    rows, spin = len(field), np.array([-1.0, 1.0])
    weights = np.full(2**rows, -np.inf)
    weights[0] = 0
    for j, i in np.ndindex(field.shape[::-1]):
        left = weights.reshape(2**i, 2, -1)
        bond = COUPLING * spin[:, None] * (j > 0)
        weights = combine(left[:, :1] - bond, left[:, 1:] + bond) + field[i, j] * spin[:, None]
        if i > 0:
            weights = weights.reshape(-1, 2, 2, left.shape[2])
            weights += COUPLING * np.outer(spin, spin)[:, :, None]
    return combine.reduce(weights.ravel())


def ising_log_weight(image, field):
    spins = 2 * np.asarray(image) - 1
    bonds = (spins[1:] * spins[:-1]).sum() + (spins[:, 1:] * spins[:, :-1]).sum()
    return COUPLING * bonds + (field * spins).sum()


def test_the_image_against_exact_sums_over_all_images(sample, capsys):
    restored = script("restore_image.py")
    field = np.log(2) * (2 * restored["images"]["Noisy"] - 1)
    step = 1e-3
    below, at, above = (ising_total(field + k * step, np.logaddexp) for k in (-1, 0, 1))
    for fit in restored["fit"], sample("ising.model"):
        magnetisation = (2 * fit["x"] - 1).sum(axis=(2, 3))
        assert_moments(
            magnetisation, (above - below) / (2 * step), (above - 2 * at + below) / step**2
        )

    capsys.readouterr()
    assert run([*commands("ising.model")[1][1:], "--seed", "1", "--json"]) == 0
    for mode in restored["images"]["Annealed"], json.loads(capsys.readouterr().out)["values"]["x"]:
        assert ising_log_weight(mode, field) == pytest.approx(ising_total(field, np.maximum))
