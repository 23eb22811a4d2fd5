import csv

import numpy as np
import pytest
from results.synthetic import quantity, record, running

from ppl.errors import UsageError
from ppl.results import atomic, check_writable, export, write_coda, write_csv
from ppl.results.numerals import delimited


@pytest.fixture
def run():
    rng = np.random.default_rng(1)
    return record(
        quantity("mu", rng.normal(size=(2, 7)) * 1e-300),
        quantity("Sigma", rng.normal(size=(2, 7, 2, 2)), free=np.array([[1, 1], [1, 0]]) > 0),
        quantity("k", rng.poisson(3, (2, 7, 2)), discrete=True, labels=(('St "Louis"', "a;=1\n"),)),
        quantity("draw", np.full((2, 7), np.inf)),
        running("large", rng.normal(size=(2, 8, 3))),
        warmup=100,
        thin=2,
    )


def test_csv_keeps_every_digit(run, tmp_path, monkeypatch):
    monkeypatch.setattr(export, "_CHUNK_VALUES", 20)
    write_csv(run, tmp_path / "draws.csv")
    headings, *rows = csv.reader((tmp_path / "draws.csv").read_text().splitlines())
    assert headings[:6] == ["chain", "draw", "mu", "Sigma[1,1]", "Sigma[1,2]", "Sigma[2,1]"]
    assert headings[6:] == ['k[St "Louis"]', "k[a;'=1 ]", "draw_"]
    assert rows[8][:2] == ["2", "2"]
    assert rows[0][6].isdigit()
    values = np.array(rows, dtype=float).reshape(2, 7, -1)
    assert np.array_equal(values[..., 2], run.quantities["mu"].draws)
    assert np.array_equal(values[..., 4], run.quantities["Sigma"].draws[..., 0, 1])
    assert np.isinf(values[..., 8]).all()


def test_coda(run, tmp_path):
    index, _, second = write_coda(run, tmp_path / "CODA")
    assert index == str(tmp_path / "CODAindex.txt")
    entries = [line.split() for line in (tmp_path / "CODAindex.txt").read_text().splitlines()]
    assert [entry[0] for entry in entries[:4]] == ["mu", "Sigma[1,1]", "Sigma[2,1]", "Sigma[1,2]"]
    assert entries[2][1:] == ["15", "21"]
    assert {len(entry) for entry in entries} == {3}
    iterations, values = np.loadtxt(second)[14:21].T
    assert iterations.tolist() == list(range(102, 116, 2))
    assert np.array_equal(values, run.quantities["Sigma"].draws[1, :, 1, 0])


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "draws.csv"
    path.write_text("old")
    with pytest.raises(UsageError, match="No space left"), atomic(path) as scratch:
        scratch.write_text("half")
        raise OSError(28, "full")
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("run.txt", "no known format"),
        ("absent/run.nc", "No such file"),
        ("data.csv/run.nc", "Not a directory"),
        ("folder.nc", "not a file"),
        ("data.csv", "overwrite an input"),
        ("link.csv", "overwrite an input"),
        ("x" * 300 + ".nc", "too long"),
    ],
)
def test_bad_paths_are_refused(tmp_path, name, cause):
    (tmp_path / "data.csv").write_text("y\n1\n")
    (tmp_path / "link.csv").symlink_to(tmp_path / "data.csv")
    (tmp_path / "folder.nc").mkdir()
    with pytest.raises(UsageError, match=cause):
        check_writable(tmp_path / name, [tmp_path / "absent.json", tmp_path / "data.csv"])


def test_checking_a_good_path_leaves_nothing(tmp_path):
    check_writable(tmp_path / "run.NC", [])
    assert list(tmp_path.iterdir()) == []


def test_an_input_under_the_home_folder_is_not_overwritten(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "data.csv").write_text("y\n1\n")
    with pytest.raises(UsageError, match="overwrite an input"):
        check_writable(tmp_path / "data.csv", ["~/data.csv"])


def test_every_kind_of_float_reads_back():
    rows = np.random.default_rng(1).integers(2**64, size=(500, 7), dtype=np.uint64).view(float)
    rows[0] = np.inf, -np.inf, np.nan, 10, 10.05, 1e16, 5e-324
    lines = delimited(rows, b" ").decode().splitlines()
    assert lines[0].startswith("inf -inf nan 10 10.05 ")
    np.testing.assert_array_equal(np.loadtxt(lines), rows)
