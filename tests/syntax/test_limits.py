import pytest

from ppl.errors import ModelError
from ppl.syntax import parse, show
from ppl.syntax.limits import MAX_CHARACTERS, MAX_DEPTH, MAX_NODE_FUNCTIONS

in_both_dialects = pytest.mark.parametrize("frame", ["{}", "model {{ {} }}"])

NESTINGS = {
    "brackets": lambda n: "y = " + "(" * n + "x" + ")" * n,
    "calls": lambda n: "y = " + "exp(" * n + "x" + ")" * n,
    "indexes": lambda n: "y = " + "x[" * n + "1" + "]" * n,
    "minuses": lambda n: "y = " + "-" * n + "x",
    "powers": lambda n: "y = " + "x^" * n + "x",
    "quotients": lambda n: "y = " + "x/" * n + "x",
    "loops": lambda n: "for (i in 1:2) {" * n + "y = 1" + "}" * n,
}


@in_both_dialects
@pytest.mark.parametrize("kind", NESTINGS)
def test_nesting(frame, kind):
    assert "y = " in show(parse(frame.format(NESTINGS[kind](MAX_DEPTH - 2))))
    for depth in (MAX_DEPTH + 1, 10_000):
        with pytest.raises(ModelError, match=f"more than {MAX_DEPTH} levels"):
            parse(frame.format(NESTINGS[kind](depth)))


@in_both_dialects
@pytest.mark.parametrize("operator", "+-*")
def test_a_long_chain_is_one_call(frame, operator):
    tree = parse(frame.format("y = " + operator.join(f"x{i}" for i in range(5000))))
    assert len(tree.readings[0].statements[0].value.arguments) == 5000


def test_a_long_text_is_refused():
    with pytest.raises(ModelError, match=r"^big: error: the text is longer"):
        parse("#" * (MAX_CHARACTERS + 1), "big")


def test_shared_arguments_cannot_multiply_without_bound():
    with pytest.raises(ModelError, match="terms when it is written out"):
        parse("model { y <- " + "rank(" * 25 + "v" + ", 1)" * 25 + " }")


def test_functions_of_nodes_are_counted():
    uses = " ".join(f"p{i} <- density(y, 1)" for i in range(MAX_NODE_FUNCTIONS + 1))
    with pytest.raises(ModelError, match=f"more than {MAX_NODE_FUNCTIONS} times"):
        parse(f"model {{ y ~ dexp(1) {uses} }}")
