"""The manual names all that the language has, and its examples build."""

import re
from pathlib import Path

from graph.models import build

from ppl.graph import functions, limits, macros
from ppl.graph.arrays import ARRAY_FUNCTIONS
from ppl.syntax.vocabulary import DISTRIBUTIONS

DOCS = Path(__file__).parents[2] / "docs"
LANGUAGE, JAGS = ((DOCS / name).read_text(encoding="utf-8") for name in ("language.md", "jags.md"))


def test_every_function_is_listed():
    every = {
        *functions.ELEMENTWISE,
        *functions.OF_DISTRIBUTIONS,
        *ARRAY_FUNCTIONS,
        *macros.FUNCTIONS,
    }
    internal = {"neg", "array", "components", "log_subset_sums"}
    assert set(filter(str.isidentifier, every)) - set(re.findall(r"`(\w+)", LANGUAGE)) == internal


def test_every_bugs_distribution_is_listed_under_some_name():
    listed = [DISTRIBUTIONS.get(name) for name in re.findall(r"`([\w.]+)`", JAGS)]
    assert [name for name, rules in DISTRIBUTIONS.items() if rules not in listed] == []


def test_the_limits_are_stated():
    for name in ("MOST_ELEMENTS", "LONGEST_RECURSION", "MOST_PIECES", "MOST_OPERATIONS"):
        assert f"| {getattr(limits, name):,} |" in LANGUAGE


def test_the_examples_build():
    for text in re.findall(r"```\n(.*?)```", LANGUAGE, re.DOTALL):
        assert build(text, county=[1, 2], floor=[0, 1], log_radon=[0.3, 1.2]).unknown.any()
