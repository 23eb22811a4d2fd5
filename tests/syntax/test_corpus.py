from pathlib import Path

import pytest

from ppl.syntax import parse, show

CORPUS = Path(__file__).parents[3] / "shared" / "corpus"


@pytest.mark.skipif(not CORPUS.is_dir(), reason="the corpus is absent")
@pytest.mark.parametrize(
    ("pattern", "dialect"), [("*/model.model", "ppl"), ("*/model.bug", "jags")]
)
def test_every_model_parses_and_prints_as_native_text(pattern, dialect):
    paths = sorted(CORPUS.glob(pattern))
    assert paths
    for path in paths:
        (reading,) = parse(path.read_text(encoding="utf-8"), str(path)).readings
        assert reading.dialect == dialect
        assert len(parse(show(reading)).readings[0].statements) >= len(reading.statements) > 0
