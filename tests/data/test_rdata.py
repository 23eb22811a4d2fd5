import numpy as np
import pytest
from numpy import inf, nan
from numpy.testing import assert_array_equal

from ppl.data import read, read_inits
from ppl.errors import DataError, Notice

pytestmark = pytest.mark.filterwarnings("error")
MATRIX = [[1, 2, 3], [4, 5, 6]]


@pytest.mark.parametrize(
    "text",
    [
        "A <- structure(c(1,4,2,5,3,6), .Dim = c(2L,3L))",
        '"A" <-\nstructure(c(1,4,2,5,3,6), .Dim = c(2,3))',
        "`A` <- structure(c(1,4,2,5,3,6), dim = c(2L, 3L))",
        'A = structure(c(1,4,2,5,3,6), .Dim = 2:3, .Dimnames = list(NULL, c("a", "b", "c")))',
        "A <- structure(as.integer(c(1,4,2,5,3,6)), .Dim = as.integer(c(2,3)))",
        "A <- matrix(c(1,4,2,5,3,6), 2, 3)",
        "A <- matrix(1:6, ncol = 3, byrow = TRUE)",
        "A <- array(c(1,4,2,5,3,6), c(2,3))",
        "data <- list(A = structure(c(1,4,2,5,3,6), dim = 2:3))",
        "list(A = structure(.Data = c(1,2,3,4,5,6), .Dim = c(2,3)))",
        "# rats\nlist(A = structure(\n.Data = c(1,2,3, # first\n4,5,6),\n.Dim = c(2,3)))",
        "A[,1] A[,2] A[,3]\n1 2 3\n4 5 6\nEND\n",
        "A[ ,3]\tA[ ,1]\tA[ ,2]\r\n3\t1\t2\r\n6\t4\t5\r\n",
        "A[,1] A[,2]\nA[,3]\n1 2\n3\n4 5\n6\nEND",
    ],
)
def test_sure_orders_are_read_quietly(file, text):
    assert_array_equal(read(file(text)).arrays["A"], MATRIX)


@pytest.mark.parametrize(
    ("text", "order"),
    [
        ("A <- structure(.Data = c(1,4,2,5,3,6), .Dim = c(2,3))", "column by column"),
        ("list(A = structure(c(1,4,2,5,3,6), .Dim = c(2L,3L)))", "column by column"),
        ("list(A = structure(c(1,4,2,5,3,6), dim = 2:3))", "column by column"),
        ("d <- list(A = structure(.Data = c(1,4,2,5,3,6), .Dim = c(2,3)))", "column by column"),
        ("list(A = structure(c(1,2,3,4,5,6), .Dim = c(2,3)))", "row by row"),
    ],
)
def test_an_order_chosen_on_weak_signs_is_reported(file, text, order):
    with pytest.warns(Notice, match=f"'A' {order}"):
        assert_array_equal(read(file(text)).arrays["A"], MATRIX)


def test_orders_hold_at_every_rank(file):
    bugs = read(file("list(A = structure(.Data = c(1:24), .Dim = c(2,3,4)))")).arrays["A"]
    dump = read(file("A <- structure(1:24, .Dim = c(2,3,4))")).arrays["A"]
    assert (bugs[0, 0, 1], bugs[0, 1, 0], bugs[1, 0, 0]) == (2, 5, 13)
    assert (dump[0, 0, 1], dump[0, 1, 0], dump[1, 0, 0]) == (7, 3, 2)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("3L", 3),
        ("-1e+05", -1e5),
        ("1.5D-2", 0.015),
        ("c(5)", [5]),
        ("3:1", [3, 2, 1]),
        ("c(-1:1, 7, - .5)", [-1, 0, 1, 7, -0.5]),
        ("c(TRUE, FALSE, T, F)", [1, 0, 1, 0]),
        ("c(NA, NA_real_, NA_integer_, NaN, Inf, -Inf)", [nan, nan, nan, nan, inf, -inf]),
        ("c(p = 1, q = 2, 3)", [1, 2, 3]),
        ("numeric(0)", []),
        ("c(rep(0, 2), rep(1:2, each = 2))", [0, 0, 1, 1, 2, 2]),
        ('structure(c(2L, 1L), levels = c("z", "a"), class = "factor")', [2, 1]),
        ('c("b", NA, "a")', [2, nan, 1]),
        ("1\nx <- 2", 2),
    ],
)
def test_values(file, text, value):
    assert_array_equal(read(file(f"x <- {text}")).arrays["x"], np.array(value, float), strict=True)


def test_names_that_look_like_constants(file):
    arrays = read(file("list(N = 3, T = 5, F=1, NAs = 2, Inf.rate = 4, c = c(1, 2))")).arrays
    assert [arrays[name] for name in ("N", "T", "F", "NAs", "Inf.rate")] == [3, 5, 1, 2, 4]


@pytest.mark.parametrize("order", [1, -1])
def test_a_list_and_a_block_in_one_file(file, order):
    pieces = ["list(N = 2)", "x[] Y[,1,2] Y[,2,1]\n1 2 NA\n4 5 6\nEND"]
    arrays = read(file("\n".join(pieces[::order]))).arrays
    assert arrays["N"] == 2
    assert_array_equal(arrays["x"], [1, 4])
    assert_array_equal(arrays["Y"], [[[nan, 2], [nan, nan]], [[nan, 5], [6, nan]]])


@pytest.mark.parametrize(
    "text",
    [
        'structure(list(x = 1:2, g = c("b", "a")), class = "data.frame", row.names = c(NA, -2L))',
        'd <- structure(list(1:2, c("b", "a")), .Names = c("x", "g"), class = "data.frame")',
    ],
)
def test_a_data_frame_gives_its_columns(file, text):
    dataset = read(file(text))
    assert_array_equal([dataset.arrays["x"], dataset.arrays["g"]], [[1, 2], [2, 1]])


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("structure(1:5, .Dim = 2:3)", "need 6 values, but there are 5"),
        ("structure(1:6, Dim = 2:3)", "must be called .Dim"),
        ("c(1, oops)", r":2:11: error: 'oops' is not a number"),
        ('system("ls")', r"cannot read system\("),
        ("1:1e12", "more than 100,000,000"),
        ("rep(1:1000, 1e7)", "more than 100,000,000"),
        ("c(" * 5000 + ")" * 5000, "nested"),
        ("1,5", r"need c\("),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_value_is_a_fault_of_its_name(file, value, message):
    dataset = read(file(f"N <- 2\nx <- {value}"))
    assert list(dataset.arrays) == ["N"]
    with pytest.raises(DataError, match=message):
        raise dataset.faults["x"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("list(y = c(1, 2)", "end too early"),
        ("list(N = 2,\n y = c(1 2))", ":2:10: error: unexpected '2"),
        ("x[] y[]\n1 2\n3\n4 5 6\nEND", ":3:1: error: this row has 1 values"),
        ("x[] y[]\n1 2\n3 four\nEND", ":3:3: error: 'four' is not a number"),
        ("list(a = 1)\nlist(a = 2)", "'a' is given different values"),
    ],
)
def test_bad_files(file, text, message):
    with pytest.raises(DataError, match=message):
        read(file(text))


def test_inits_leave_out_generator_settings(file):
    inits = read_inits(file('".RNG.name" <- "base::Super-Duper"\n.RNG.seed <- 1\nb <- c(1, NA)'))
    assert list(inits) == ["b"]
    assert_array_equal(inits["b"], [1, nan])
    with pytest.raises(DataError, match="'b' holds text"):
        read_inits({"b": "one"})
