"""The manual's commands run, its code compiles, its links resolve and its limits are true."""

import re
import shlex
import shutil
import textwrap
from pathlib import Path
from pkgutil import resolve_name

import pytest

import ppl
from ppl.cli import run
from ppl.cli.arguments import parse

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "examples/README.md", *sorted(ROOT.glob("docs/*.md"))]
TUTORIAL = ROOT / "docs/tutorial.md"
NUMBER = r"-?\d[\d,.]*\d|\d"

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def read(path):
    return path.read_text(encoding="utf-8")


def blocks(page):
    """The language and the text of each fenced block."""
    found = re.findall(r"^ *```(\w*)\n(.*?)^ *```", read(page), re.DOTALL | re.MULTILINE)
    return [(language, textwrap.dedent(text)) for language, text in found]


def command_lines(text):
    lines = re.findall(r"(?:^|&& )ppl (.+)", text, re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


def is_model(language, text):
    return not language and " ~ " in text and "| ..." not in text


def assert_shown(shown, printed):
    """The same words, and the same mean in each row, which its sd follows.

    Two means of 1,000 effective draws differ by 4.5 standard errors at a fifth of the sd.
    """
    rows = {tuple(re.sub(NUMBER, "", line).split()) for line in printed.splitlines()}
    by_label = {line.split()[0]: line for line in printed.splitlines()[::-1] if line.strip()}
    for line in filter(None, shown.replace("...\n", "").splitlines()):
        assert tuple(re.sub(NUMBER, "", line).split()) in rows
        label, mean, sd, *_ = line.split()
        if re.fullmatch(NUMBER, mean):
            found = float(by_label[label].split()[1])
            assert found == pytest.approx(float(mean), abs=float(sd) / 5), line


def follow(page, capsys, *extra):
    """Do as a reader would, and compare what is printed with what the page shows."""
    printed = ""
    for language, text in blocks(page):
        if language == "sh":
            for words in command_lines(text):
                assert run([*words, *extra]) == 0, words
                printed = capsys.readouterr().out
        elif language == "text":
            assert_shown(text, printed)
        elif language == "python":
            exec(text, {})


def test_the_readme(capsys, monkeypatch):
    monkeypatch.chdir(ROOT)
    follow(ROOT / "README.md", capsys, "--seed", "1")


def test_the_tutorial(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(shutil.copytree(ROOT / "examples", tmp_path / "examples"))
    follow(TUTORIAL, capsys)
    assert float(capsys.readouterr().out) == pytest.approx(0.73, abs=0.04)
    for name in "draws.csv", "traces.png", "predicted.csv", "report.html", "slope.png":
        assert Path(name).stat().st_size > 1000


@pytest.mark.parametrize("page", [ROOT / "README.md", TUTORIAL], ids=["readme", "tutorial"])
def test_quoted_files_are_those_of_the_examples(page):
    files = [read(path) for kind in ("model", "csv") for path in ROOT.glob(f"examples/**/*.{kind}")]
    quoted = [text for language, text in blocks(page) if language in ("", "csv")]
    assert quoted and all(any(text in file for file in files) for text in quoted)


@every_page
def test_code_blocks_compile(page):
    for language, text in blocks(page):
        if language == "python":
            compile(text, page.name, "exec")
        elif is_model(language, text):
            ppl.compile(text, name=page.name)
        elif language in ("", "sh"):
            for words in command_lines(text):
                assert parse(words).command == words[0]


@every_page
def test_links_resolve(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", read(page), flags=re.DOTALL)
    for path, anchor in re.findall(r'(?:\]\(|src=")(?!https?:)([^)"#]*)#?([^)"]*)', prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.+)", read(target).lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*?\]\((.*?)\)", read(ROOT / "README.md"), re.MULTILINE)
    assert {ROOT / path for path in listed} == set(ROOT.glob("docs/*.md"))


LIMITS = {
    "Characters": "syntax.limits:MAX_CHARACTERS",
    "Terms, with": "syntax.limits:MAX_TERMS",
    "Depth of nesting": "syntax.limits:MAX_DEPTH",
    "Elements in an array, a nest": "graph.limits:MOST_ELEMENTS",
    "An index": "graph.limits:LARGEST_INDEX",
    "Steps of a recursion": "graph.limits:LONGEST_RECURSION",
    "Differently shaped": "graph.limits:MOST_PIECES",
    "Operations": "graph.limits:MOST_OPERATIONS",
    "Unknowns in observed sums": "plan.tied_directions:MOST_CELLS",
    "Uses of `cumulative`": "syntax.limits:MAX_NODE_FUNCTIONS",
    "Elements, where unknown": "symbolic.joints.normaliser:MOST_FOR_EIGENVALUES",
    "Elements, where they": "symbolic.joints.normaliser:MOST_FOR_DETERMINANT",
    "Terms in a tail": "distributions.primitives:MOST_TERMS",
    "Bytes in a file": "data.text:MOST_BYTES",
    "Elements made by": "data.part:MOST_ELEMENTS",
    "Dimensions": "data.part:MOST_DIMENSIONS",
    "Nesting of R": "data.rvalues:_DEEPEST",
    "Rows searched": "data.layout:_SAMPLE_ROWS",
    "`--chains`": "run.options:MOST_CHAINS",
    "`--ess`": "run.options:MOST_ESS",
    "`--draws`": "run.options:MOST_SWEEPS",
    "Sweeps of a chain": "run.stopping:MOST_SWEEPS",
    "Units of work": "run.stopping:MOST_WORK",
    "Elements in an array that": "run.monitors:LARGEST_STORED",
    "Elements in all": "run.monitors:MOST_STORED",
    "Full states": "run.store:MOST_STATES",
    "Bytes of full": "run.store:STATE_BYTES",
    "Steps of `--trace`": "model.markov:MOST_STEPS",
}


def test_the_limits_are_those_of_the_source():
    rows = re.findall(r"\| ([^|]+) \| ([\d,]+) (\wiB )?\|", read(ROOT / "docs/limits.md"))
    units = {"": 1, "MiB ": 2**20, "GiB ": 2**30}
    for (what, figure, unit), (start, constant) in zip(rows, LIMITS.items(), strict=True):
        assert what.startswith(start)
        assert int(figure.replace(",", "")) * units[unit] == resolve_name(f"ppl.{constant}"), what
