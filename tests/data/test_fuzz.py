"""Damaged files give a dataset or one of our errors. PPL_FUZZ_CASES sets the cases a format."""

import os
import random
import re

import numpy as np
import pytest

from ppl.data import read, read_matrix
from ppl.errors import Error

CASES = int(os.environ.get("PPL_FUZZ_CASES", 300))
SAMPLES = {
    "r": [
        '"N" <- 3L\ny <-\nc(1.5, NA, -2e3)\nA <- structure(1:6, .Dim = 2:3) # note\n',
        'B = matrix(rep(c(p = 1, 2), 2), 2, byrow = T); g <- c("a", "b"); z <- numeric(2)',
        'd <- structure(list(x = array(0, c(1, 2)), as.integer(1)), .Names = c("x", "y"))',
    ],
    "bugs": [
        "list(N = 2, T = 3, Y = structure(.Data = c(1, 2, NA, 4), .Dim = c(2, 2)))",
        "list(N = 2)\nx[] Y[,1] Y[,2]\n1 2 3\n4 NA 6\nEND\nx[] Z[,1,2]\n4 1\n1 2\nEND\n",
    ],
    "json": ['{"N": 2, "y": [[1, null], [2.5, true]], "g": ["a", "b"]}', '[{"x": 1}, {"y": "a"}]'],
    "csv": [
        'Title\n\n,g,y\n1,"a b",1.5\n2,c,NA\n',
        "g;y\na;1,5\nb;\n",
        "x y\n1 2\n3 4\n",
        "1,0\n0,1",
    ],
}
EXTRAS = [*"()[]{},;:=\"'`#-.\n\t\\ é²\0", "<-", "0", "1e999", "9" * 30, "NA", "Inf", "NULL", "c()"]


def mutate(text, generator):
    pieces = re.findall(r"\w+|\W", text)
    for _ in range(generator.randint(1, 3)):
        start = generator.randrange(len(pieces) + 1)
        new = generator.choice([[], [generator.choice(EXTRAS)], [generator.choice(pieces or [""])]])
        pieces[start : start + generator.choice([0, 1, 1, 4])] = new
    return "".join(pieces)


@pytest.mark.filterwarnings("error", "ignore::ppl.errors.Notice")
@pytest.mark.parametrize("kind", SAMPLES)
def test_mutated_files(file, kind):
    generator, accepted = random.Random(kind), 0
    for case in range(CASES):
        text = mutate(generator.choice(SAMPLES[kind]), generator)
        try:
            arrays = read(file(text)).arrays.values() if case % 4 else [read_matrix(file(text))]
        except Error as error:
            assert "data.txt" in str(error), text
        except Exception as error:
            error.add_note(repr(text))
            raise
        else:
            assert all(type(each) is np.ndarray and each.dtype == float for each in arrays), text
            accepted += 1
    assert 0 < accepted < CASES
