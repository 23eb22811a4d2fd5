"""How a model is spelled does not change its factors."""

from pathlib import Path

import pytest

from ppl import data, graph, syntax

CORPUS = Path(__file__).parents[2].parent / "shared" / "corpus"


@pytest.mark.parametrize("folder", sorted(CORPUS.glob("*/")), ids=lambda folder: folder.name)
def test_twins_have_like_factors(folder):
    dataset = data.read(folder / "data.json")
    native, bugs = (
        graph.build(syntax.parse((folder / name).read_text()).readings[0], dataset)
        for name in ("model.model", "model.bug")
    )
    outlines = [sorted((len(f), len(f.checks)) for f in g.active_factors) for g in (native, bugs)]
    assert outlines[0] == outlines[1]
