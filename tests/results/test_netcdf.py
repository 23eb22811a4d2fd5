from dataclasses import asdict
from pathlib import Path

import arviz as az
import h5py
import numpy as np
import pytest
from results.synthetic import normal_fit, quantity, record, running

from ppl.data.dataset import Dataset
from ppl.errors import DataError
from ppl.results import Summary, compare, load, save, to_arviz


def ramp(*shape):
    return np.arange(np.prod(shape), dtype=float).reshape(shape) / 4


def awkward():
    """The record that version-1.nc holds."""
    undefined = np.where([True, False], ramp(2, 6, 2), np.nan)
    return record(
        quantity("tau.c", ramp(2, 6), derived=True),
        quantity("τ", ramp(2, 6, 2, 3), labels=(("Hennepin", "東京\0"), None)),
        quantity("chain", 4 * ramp(2, 6), discrete=True),
        quantity("τ_dim_0", undefined, discrete=True, free=np.array([True, False])),
        running("large", ramp(2, 8, 3), batches=2),
        seed=2**100,
        interrupted=True,
        divergences=np.arange(12).reshape(2, 6) % 3,
        model_text="τ ~ Normal(0, 1) # \0\n",
        data=Dataset(
            arrays={"y": np.array([1, np.nan]), "a/b": np.array(2.0), "": ramp(0), "g": ramp(2)},
            labels={"g": ("a", "=b")},
            origins={"y": "data.csv"},
        ),
        observed=("y",),
        settings={"monitor": None, "steps": {"x": "slice"}},
        states=ramp(2, 3, 5),
        state_draws=np.array([1, 3, 5]),
        checkpoint={
            "random": np.array([[2**64 - 1, 2**63 + 1]], dtype=np.uint64),
            "a/b": np.array(1.5, dtype=np.float16),
            "empty": np.zeros((2, 0, 3)),
            "flags": np.array([True, False]),
        },
    )


def assert_same(found, expected):
    np.testing.assert_equal(asdict(found), asdict(expected))
    assert list(found.quantities) == list(expected.quantities)
    for name, values in expected.checkpoint.items():
        np.testing.assert_array_equal(found.checkpoint[name], values, strict=True)


@pytest.mark.parametrize("run", [awkward(), record(quantity("x", ramp(2, 0))), record()])
def test_round_trip(run, tmp_path):
    save(run, tmp_path / "run.nc")
    assert_same(load(tmp_path / "run.nc"), run)


def test_a_file_of_version_1_opens():
    assert_same(load(Path(__file__).with_name("version-1.nc")), awkward())


def test_arviz_opens_awkward_names(tmp_path):
    save(awkward(), tmp_path / "run.nc")
    for data in az.from_netcdf(tmp_path / "run.nc"), to_arviz(awkward()):
        assert data.posterior["τ"].sel(chain=0, draw=0, τ_dim_0="Hennepin", τ_dim_1=2) == 0.25
        assert data.posterior["chain_"].dtype == np.int64
        assert data.sample_stats["diverging"].dtype == bool
        assert data.observed_data["y"][0] == 1
        assert data.constant_data["a_b"] == 2


def test_arviz_summary_and_loo_agree_when_few_states_are_kept(tmp_path):
    run, likelihood = normal_fit()
    save(run, tmp_path / "run.nc", likelihood.values)
    ours = Summary(run)["mu"]
    for data in az.from_netcdf(tmp_path / "run.nc"), to_arviz(run, likelihood.values):
        theirs = az.summary(data, round_to="none").loc["mu"]
        for column in "mean", "sd", "ess_bulk", "r_hat":
            assert float(theirs[column]) == pytest.approx(ours[column])
        assert data.log_likelihood["draw"].values.tolist() == run.state_draws.tolist()
        loo = az.loo(data)
        elpd = loo.elpd if hasattr(loo, "elpd") else loo.elpd_loo
        assert elpd == pytest.approx(compare({"a": likelihood}).scores["a"].elpd_loo, abs=0.05)


def test_unreadable_files(tmp_path):
    def refused(name, cause):
        with pytest.raises(DataError, match=cause):
            load(tmp_path / name)

    save(awkward(), tmp_path / "run.nc")
    (tmp_path / "short.nc").write_bytes((tmp_path / "run.nc").read_bytes()[:-100])
    (tmp_path / "text.nc").write_text("chain,draw\n")
    h5py.File(tmp_path / "foreign.nc", "w").close()
    refused("short.nc", "cut short")
    refused("text.nc", "not a saved run")
    refused("foreign.nc", "not saved by ppl")
    refused("absent.nc", "No such file")
    refused(".", "Is a directory")
    with h5py.File(tmp_path / "run.nc", "r+") as file:
        as_objects = file["ppl/manifest"][:].tobytes().replace(b'"<u8"', b'"O"  ')
        file["ppl/manifest"][:] = np.frombuffer(as_objects, dtype=np.uint8)
    refused("run.nc", "damaged")
    with h5py.File(tmp_path / "run.nc", "r+") as file:
        file["ppl"].attrs["format_version"] = 2
    refused("run.nc", "format version 2")
