import base64
import re
from html.parser import HTMLParser
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pytest
from results.synthetic import quantity, record, running

from ppl.errors import UsageError
from ppl.results import plot, report, write_plot
from ppl.results.layout import lay_out

MARKUP = "<i>$\\no{$&"
pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def run():
    normal = np.random.default_rng(1).normal
    return record(
        quantity("alpha", normal(size=(2, 50, 2)), labels=((MARKUP, "b"),)),
        quantity("mu", normal(size=(2, 50))),
        running("large", normal(size=(2, 50, 5000))),
        model_name=MARKUP,
        model_text=f"# {MARKUP}",
    )


def test_plot_draws_each_chain(run):
    figure = plot(run)
    titles = [axes.get_title("left") for axes in figure.axes[::2]]
    assert titles == ["mu", f"alpha[{MARKUP}]", "alpha[b]"]
    assert np.array_equal(figure.axes[0].lines[1].get_ydata(), run.quantities["mu"].draws[1])
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_plot_by_name(run, tmp_path):
    write_plot(run, tmp_path / "plot.svg", "alpha[b]")
    assert ">alpha[b]<" in (tmp_path / "plot.svg").read_text(encoding="utf-8")
    for name, hint in ("alpah", "'alpha'"), ("alpha[c]", r"'alpha\[b\]'"), ("large", "--monitor"):
        with pytest.raises(UsageError, match=hint):
            plot(run, [name])


def test_report_is_self_contained_and_keeps_text_as_text(run):
    replicated = np.random.default_rng(2).normal(size=(100, 20))
    page = report(
        run,
        steps=[{"variables": [MARKUP], "kind": "gibbs", "family": None, "conditional": MARKUP}],
        graph=([(MARKUP, "unknown"), ("y", "observed")], [(MARKUP, "y")]),
        predictive={MARKUP: (replicated[0], replicated)},
    )
    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(page)
    assert not {"i", "script", "link"} & {tag for tag, _ in tags}
    sections = [attributes["id"] for tag, attributes in tags if tag == "h2"]
    assert sections == ["summary", "chains", "pairs", "arrays", "check", "model", "steps"]
    assert all(link.startswith(("#", "data:")) for link in re.findall('(?:src|href)="(.*?)"', page))
    pictures = [base64.b64decode(each["src"].split(",")[1]) for tag, each in tags if tag == "img"]
    texts = {text for svg in pictures for text in ElementTree.fromstring(svg).itertext()}
    assert f"alpha[{MARKUP}]" in texts
    assert "large[5000]" in page
    assert len(page) < 3_000_000


def test_report_of_extreme_draws():
    normal = np.random.default_rng(3).normal(size=(1, 20))
    extremes = [np.where(normal > 0, np.inf, normal), normal * np.nan, normal * 1e307, 0 * normal]
    extremes += [normal * 1e-310, 1e16 + 2 * np.round(normal)]
    draws = np.stack(extremes, axis=2)
    page = report(record(quantity("x", draws)), predictive={"y": (np.zeros(6), draws[0])})
    assert page.count("<img") == 9
    assert "overflowed to infinity" in page


def test_report_without_draws():
    assert "too few draws" in report(record(quantity("x", np.zeros((2, 0, 2)))))


def test_layout_puts_parents_above_and_boxes_apart():
    edges = ["ac", "bc", "cd", "ad", "ed", "df", "gf", "hf"]
    drawing = lay_out([(name, "unknown") for name in "fedcbaghz"], edges)
    nodes = {node.text: node for node in drawing.nodes}
    assert all(nodes[parent].y < nodes[child].y for parent, child in edges)
    assert all(node.width / 2 < node.x < drawing.width - node.width / 2 for node in drawing.nodes)
    for one, other in combinations(drawing.nodes, 2):
        assert one.y != other.y or abs(one.x - other.x) > (one.width + other.width) / 2


def test_layout_of_cycles():
    edges = ["ab", "bc", "ca", "cc", "cy", "yz", "zy"]
    drawing = lay_out([(name, "unknown") for name in "zyabc"], edges)
    heights = {node.text: node.y for node in drawing.nodes}
    assert heights["a"] < heights["b"] < heights["c"] < heights["y"]
    heads = sorted((arrow.forward, arrow.backward) for arrow in drawing.arrows)
    assert heads == [(False, True), *[(True, False)] * 4, (True, True)]
