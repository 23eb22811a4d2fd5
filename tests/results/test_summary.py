import json
import subprocess
import sys

import numpy as np
import pytest
from results.synthetic import quantity, record, running

from ppl.errors import Error
from ppl.results import Summary
from ppl.results.text import to_precision


@pytest.fixture(scope="module")
def summary():
    """A summary of made-up sequences, so that its text does not depend on a random generator."""
    steps = np.arange(4 * 500 * 60, dtype=np.int64).reshape(4, 500, 60)
    values = (steps**3 % 100_003) / 100_003
    return Summary(
        record(
            quantity("mu", 1e9 + values[..., 0]),
            quantity("tiny", 1e-12 * values[..., 1]),
            quantity("huge", np.where(values[..., 2] > 0.99, np.inf, values[..., 2])),
            quantity("alpha", 50 * values[..., 3:5], labels=(("Hennepin", "<b>東京\x1b"),)),
            quantity("Sigma", values[..., 5:9].reshape(4, 500, 2, 2), free=np.tri(2) > 0),
            quantity("z", np.ones((4, 500)), discrete=True),
            quantity("long", values[..., 9:50]),
            running("large", values[..., 50:52]),
        )
    )


def test_text(summary, golden):
    golden("results/summary.txt", f"{summary}\n")


def test_json_is_strict_and_complete(summary):
    parsed = json.loads(json.dumps(summary.to_json(), allow_nan=False))
    assert (parsed["converged"], parsed["seed"], len(parsed["parameters"])) == (True, 1, 52)
    huge = parsed["parameters"]["huge"]
    assert " ".join(huge) == "mean sd mcse q2.5 q50 q97.5 ess_bulk ess_tail r_hat"
    assert huge["mean"] is None
    assert 0.4 < huge["q50"] < 0.6


def test_access_by_name(summary):
    assert "Sigma[2,1]" in summary
    assert "Sigma[1,2]" not in summary
    assert summary.get("nothing") is None
    assert summary.to_pandas().loc["alpha[Hennepin]"].to_dict() == summary["alpha[Hennepin]"]
    with pytest.raises(Error, match=r"did you mean 'alpha\[Hennepin\]'"):
        summary["alpha[hennepin]"]


def test_html_escapes_labels(summary):
    assert "&lt;b&gt;" in summary._repr_html_()
    assert "<b>" not in summary._repr_html_()


def test_a_run_with_nothing_free():
    assert Summary(record()).to_json()["parameters"] == {}


@pytest.mark.parametrize(
    ("value", "unit", "text"),
    [
        (1234.567, 0.01, "1234.57"),
        (1234.567, 50, "1235"),
        (-0.0001, 0.01, "0.00"),
        (1.23456e300, 1e298, "1.23e+300"),
        (1.23456e-300, 1e-303, "1.235e-300"),
        (0.0, 0.01, "0.00"),
        (3.0, 0.0, "3"),
        (np.inf, np.nan, "inf"),
        (np.nan, 1.0, "-"),
    ],
)
def test_digits(value, unit, text):
    assert to_precision(value, unit) == text


def test_importing_needs_only_numpy():
    heavy = "{'scipy', 'pandas', 'xarray', 'matplotlib', 'arviz', 'h5py', 'jinja2', 'lark'}"
    code = f"import sys, ppl.results; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
