import subprocess
import sys

import pytest

from ppl.errors import ModelError
from ppl.syntax import parse, parse_expression, show
from ppl.syntax.tree import Call, Range, walk


def statements(text):
    (reading,) = parse(text).readings
    return reading.statements


def bracketed(node):
    match node:
        case Call(function, arguments):
            return f"({function} {' '.join(map(bracketed, arguments))})"
        case Range(first, last):
            return f"(: {bracketed(first)} {bracketed(last)})"
    return show(node)


@pytest.mark.parametrize(
    ("text", "shape"),
    [
        ("-2^2", "(neg (^ 2 2))"),
        ("2^3^2", "(^ 2 (^ 3 2))"),
        ("2^-1", "(^ 2 (neg 1))"),
        ("1:N-1", "(: 1 (+ N (neg 1)))"),
        ("a - b + c - d*e", "(+ a (neg b) c (neg (* d e)))"),
        ("a - (b - c)", "(+ a (neg (+ b (neg c))))"),
        ("a*b*c/d/e*f", "(* (/ (/ (* a b c) d) e) f)"),
        ("a / (b * c)", "(/ a (* b c))"),
        ("2 * X @ b", "(@ (* 2 X) b)"),
        ("not a < b and c or d", "(or (and (not (< a b)) c) d)"),
        ("a<-1", "(< a (neg 1))"),
        ("1:K == k", "(== (: 1 K) k)"),
        ("+.5e1 + 3.", "(+ 5 3)"),
        ("[[1, 2], [3, 4],]", "(array (array 1 2) (array 3 4))"),
    ],
)
def test_precedence_survives_printing(text, shape):
    expression = parse_expression(text, "test")
    assert bracketed(expression) == shape
    assert bracketed(parse_expression(show(expression), "test")) == shape


def test_open_ranges():
    indexes = parse_expression("x[, :, 2:, :3, 2:3, ]", "test").indexes
    ends = [(r.first and r.first.value, r.last and r.last.value) for r in indexes]
    assert ends == [(None, None), (None, None), (2, None), (None, 3), (2, 3), (None, None)]


@pytest.mark.parametrize(
    "text",
    [
        "for i in 1:N { a[i] ~ Normal(b + c, sd=1); d = 2 }",
        "for (i in 1:N)\n{\n\n a[i] ~ Normal(b + c, sd=1);\n d = 2\n};",
        "# é\nfor i in 1:N { # note\n a[i] ~\n Normal(b # note\n + c,\n sd=1,\n)\n d =\n 2\n} #",
        "\ufefffor i in 1:N {\r\n\u00a0\ta[i] ~ Normal(b + c, sd=1)\r\n d = 2\r}\r\n",
    ],
)
def test_layout_has_no_meaning(text):
    assert show(parse(text)) == "for i in 1:N {\n  a[i] ~ Normal(b + c, sd=1)\n  d = 2\n}\n"


def test_a_line_goes_on_after_an_operator():
    assert show(parse("a = 1 -  # note\n\n 2")) == "a = 1 - 2\n"


@pytest.mark.parametrize(
    "name", ["floor", "lambda", "I", "τ", "x̄", "model", "data", "var", "format", "index", "order"]
)
def test_good_names(name):
    (draw,) = statements(f"{name} ~ Normal({name}, 1)")
    assert draw.target.name == draw.distribution.arguments[0].name == name


def test_spans_cover_what_was_written():
    (_, draw) = statements("a = 1\n  y[i] ~ Normal((a + b) * c, sd = -s)  # note")
    assert (str(draw.span), draw.span.text) == ("model:2:3", "y[i] ~ Normal((a + b) * c, sd = -s)")
    texts = [node.span.text for node in walk(draw.distribution)]
    assert texts[1:] == ["(a + b) * c", "(a + b)", "a", "b", "c", "-s", "s"]


def test_carriage_returns_count_as_line_ends():
    with pytest.raises(ModelError, match=r"^m:3:5: "):
        parse("\ufeffa = 1\r\nb = 2\rc = *\r\n", "m")


def test_parsing_imports_no_numerical_library():
    program = (
        "import sys, ppl.syntax; ppl.syntax.parse('model { x ~ dnorm(0, 1) }');"
        "print({'numpy', 'sympy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
