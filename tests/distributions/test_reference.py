from pathlib import Path

import jinja2
from distributions.cases import form_of

from ppl.algebra import pretty
from ppl.distributions import DISTRIBUTIONS, ScalarForm, custom
from ppl.distributions.primitives import MOST_TERMS

HERE = Path(__file__).parent
PAGE = HERE.parents[1] / "docs" / "distributions.md"


def section(form):
    if not isinstance(form, ScalarForm):
        return "Vectors and matrices" if form.rank else "Numbers with vector parameters"
    if not form.normalised:
        return "Flat priors and pure likelihoods"
    return "Discrete" if form.discrete else "Continuous"


def symbol_name(node):
    return node.name if node.is_Symbol else None


def values(form):
    if isinstance(form, ScalarForm):
        ends = [pretty(end, symbol_name) for end in (form.lower, form.upper)]
        return " to ".join(f"`{end}`" for end in ends)
    if form.space:
        return form.space.name
    kind = ("whole number" if form.discrete else "real") + "s" * form.rank
    return f"{kind} from `{form.lower}` to `{form.upper}`" if form.lower else kind


def row(distribution):
    form = form_of(distribution.name)
    conditions = dict.fromkeys(f"`{r.parameter}` {r.text}" for r in form.requirements)
    return [
        f"`{distribution.name}({', '.join(distribution.parameters)})`",
        ", ".join(f"`{new}=` for `{old}`" for new, old in distribution.spellings.items()),
        values(form),
        distribution.summary,
        "; ".join(conditions),
    ]


def test_the_reference_page_matches_the_declarations(golden):
    sections = {"Continuous": [], "Discrete": []}
    for name, distribution in sorted(DISTRIBUTIONS.items()):
        if name not in custom._DECLARED:
            sections.setdefault(section(form_of(name)), []).append(row(distribution))
    template = (HERE / "reference.md.jinja").read_text(encoding="utf-8")
    page = jinja2.Template(template).render(sections=sections, most_terms=f"{MOST_TERMS:,}")
    golden(PAGE, page + "\n")
