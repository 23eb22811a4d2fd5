"""Damaged models give a tree or an error that shows a place. PPL_FUZZ_CASES sets how many."""

import os
import random
import re

import pytest

from ppl.errors import Error
from ppl.syntax import parse, show

CASES = int(os.environ.get("PPL_FUZZ_CASES", "1000"))

NATIVE = """# Every form
P = [[0.7, .3], [5e-1, 0.5]]; τ ~ Gamma(1, scale=2)
for i in 1:N-1 {
  z[i + 1] ~ Categorical(P[z[i], :])
  y[i, ] ~ Truncated(Normal(X[i, 2:] @ b - a^-2 / 3, τ), lower=0)
}
ok = not (a < b and c != d or -e >= 1)
"""
BUGS = """var x[N, 2], s; const K = 2; data x in "x.dat";
data { z <- log(w) }
model { /* Every form */
  for (i in 1:N-1) {
    y[i] ~ dnorm(inprod(x[i, ], b[]), tau.y) T(0, ) C(, 9)
    logit(p[i]) <- max(a, 1.0E-3) * trunc(b[2]) ** 2; q[i] <- cumulative(y[i], 1)
  }
  s ~ dsum(a, b[1])  u ~ T(dgamma(1, scale = 2), 1, )
  v = !pnorm(1, 0, 1) || t(x) %*% c(1, 2) > density(y[2], 0)
}
"""
PIECES = re.compile(r"\w+|\s+|.")
SPARE = [*PIECES.findall(NATIVE + BUGS), *"\x00\ufeff\r\u00a0−“'\\%?$²", "<-", "1e999", "list("]


def damaged(text, rng):
    pieces = PIECES.findall(text)
    for _ in range(rng.randint(1, 3)):
        at, other = rng.randrange(len(pieces)), rng.randrange(len(pieces))
        stop = at + rng.choice((0, 1, 1, 1, 4))
        pieces[at:stop] = rng.choice(([], [rng.choice(SPARE)], pieces[other : other + 5]))
    return "".join(pieces[: rng.choice((None,) * 9 + (at,))])


@pytest.mark.filterwarnings("ignore::ppl.errors.Notice")
@pytest.mark.parametrize("original", [NATIVE, BUGS], ids=["native", "bugs"])
def test_damaged_text(original):
    rng = random.Random(1)
    accepted = 0
    for _ in range(CASES):
        try:
            tree = parse(damaged(original, rng))
        except Error as error:
            assert re.match(r"model:\d+:\d+: error: .+\n.*\n.*\^\n  help: ", str(error))
            continue
        accepted += 1
        printed = show(tree)
        if tree.readings[0].dialect == "ppl":
            assert show(parse(printed)) == printed
    assert 0 < accepted < CASES
