import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy import nan
from numpy.testing import assert_array_equal

from ppl.data import parse_setting, read, read_matrix
from ppl.errors import DataError, UsageError

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    "value",
    [
        [1, None, 0],
        (True, nan, False),
        ["1", "NA", "0"],
        [np.int8(1), np.ma.masked, np.False_],
        np.ma.array([1, 9, 0], mask=[0, 1, 0]),
        pd.Series([1, None, 0], dtype="Int64"),
        pd.Series([True, None, False], dtype="boolean"),
        pd.Series([1, None, 0], dtype="category"),
        pl.Series([1, None, 0]),
        pl.Series([True, None, False]),
    ],
)
def test_missing_values(value):
    assert_array_equal(read({"y": value}).arrays["y"], np.array([1, nan, 0]), strict=True)


def test_arrays_are_copies_and_keep_their_shape():
    given = np.ones((2, 1))
    arrays = read({"y": given, "N": 2, "rows": [np.ma.array([1, 2], mask=[0, 1])]}).arrays
    given[:] = 5
    assert arrays["y"].tolist() == [[1], [1]]
    assert arrays["N"].shape == ()
    assert_array_equal(arrays["rows"], [[1, nan]])


@pytest.mark.parametrize(
    "make",
    [dict, pd.DataFrame, pl.DataFrame, pl.LazyFrame, lambda c: pd.DataFrame(c).set_index("g")],
)
def test_frames(make):
    dataset = read(make({"g": ["b", None, "a"], "y": [1.5, 2, None]}), wanted={"y"})
    assert dataset.labels == {"g": ("a", "b")}
    assert_array_equal([dataset.arrays["g"], dataset.arrays["y"]], [[2, nan, 1], [1.5, 2, nan]])
    assert read(dataset).labels == dataset.labels


@pytest.mark.parametrize(
    "text",
    [
        '{"x": [1, 2], "y": [3, null]}',
        '[{"x": 1, "y": 3}, {"x": 2}]',
        '{"x": {"0": 1, "1": 2}, "y": {"0": 3, "1": NaN}}',
    ],
)
def test_json(file, text):
    assert_array_equal(list(read(file(text)).arrays.values()), [[1, 2], [3, nan]])


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("[[1, 2], [3]]", "differ in length"),
        ('{"a": 1}', "holds an object"),
        ('[[1, 2], [3, "four"]]', "y[2,2] has 'four'"),
        ('1, "y": 2', "given twice"),
        ("1" + "0" * 400, "too large"),
    ],
)
def test_json_faults(file, value, message):
    dataset = read(file(f'{{"N": 1, "y": {value}}}', "d.json"))
    assert list(dataset.arrays) == ["N"]
    assert message in str(dataset.faults["y"])
    assert "d.json" in str(dataset.faults["y"])


@pytest.mark.parametrize(
    ("text", "message"),
    [('{"y":\n [1, NA]}', ":2:6: error"), ("[1, 2]", "no names"), ("[" * 100_000, "too deeply")],
    ids=["syntax", "bare", "deep"],
)
def test_bad_json(file, text, message):
    with pytest.raises(DataError, match=message):
        read(file(text))


def test_json_and_mappings_do_not_import_pandas(file):
    code = "import sys, ppl.data; ppl.data.read([sys.argv[1], {'x': ['a']}]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code, file('{"y": [1]}')], text=True)
    assert "pandas" not in modules.split()


def test_npz_never_unpickles(tmp_path):
    np.savez(tmp_path / "d.npz", y=[[1, 2]], g=["b", "a"], o=np.array([{}], dtype=object))
    dataset = read(tmp_path / "d.npz")
    assert dataset.arrays["y"].tolist() == [[1, 2]]
    assert dataset.labels == {"g": ("a", "b")}
    assert "pickled" in str(dataset.faults["o"])


def test_what_is_not_data():
    assert read(None).arrays == {}
    with pytest.raises(UsageError, match="type ndarray"):
        read(np.ones(3))


@pytest.mark.parametrize(
    ("text", "value"),
    [("3", 3), (" -.5", -0.5), ("NA", nan), ("[[1, NA]]", [[1, nan]]), ("c(1, 3:4)", [1, 3, 4])],
)
def test_settings(text, value):
    assert_array_equal(parse_setting(f"n.x={text}")["n.x"], np.array(value, float), strict=True)


@pytest.mark.parametrize("text", ["N", "N=", "=1", "N=ten", "N=0,5", "N=[1,", "y[1]=2", 'N="a"'])
def test_bad_settings(text):
    with pytest.raises(UsageError, match="NAME=VALUE"):
        parse_setting(text)


@pytest.mark.parametrize(
    "text",
    [
        "[[0, 1], [0.25, 0.75]]",
        '{"P": [[0, 1], [0.25, 0.75]], "states": ["a", "b"]}',
        "0,1\n0.25,0.75\n",
        "0 1\n0.25 0.75",
        "0;1\n0,25;0,75\n",
        "a,b\n0,1\n0.25,0.75\n",
        "0,1\n0,1\n0.25,0.75\n",
        ",a,b\na,0,1\nb,0.25,0.75\n",
        ",0,1\n0,0,1\n1,0.25,0.75\n",
        "from,1,2\n1,0,1\n2,0.25,0.75\n",
        "from,a,b\na,0,1\nb,0.25,0.75\n",
        "a,0,1\nb,0.25,0.75\n",
        '"V1" "V2"\n"1" 0 1\n"2" 0.25 0.75\n',
    ],
)
def test_matrix_files(file, text):
    assert read_matrix(file(text)).tolist() == [[0, 1], [0.25, 0.75]]


def test_matrices_in_memory():
    rows = [[0, 1], [0.25, 0.75]]
    for source in (rows, np.array(rows), pd.DataFrame(rows, index=["a", "b"]), {"P": rows}):
        assert read_matrix(source).tolist() == rows
    with pytest.raises(DataError, match="found 0"):
        read_matrix([1, 2])


@pytest.mark.parametrize("text", ["0,1\n0.25,oops\n", "0,oops\n0.25,0.75\n"])
def test_a_word_in_a_matrix_is_an_error(file, text):
    with pytest.raises(DataError, match="oops"):
        read_matrix(file(text))


def test_a_record_may_not_give_a_name_two_values(file):
    dataset = read(file('[{"x": 1, "y": 2}, {"x": 3, "y": 4, "y": 5}]'))
    assert list(dataset.arrays) == ["x"]
    assert "given twice" in str(dataset.faults["y"])
