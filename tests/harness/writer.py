"""The vocabulary of random models: names, data columns, scalars, plates and likelihoods."""

import random

import numpy as np

# Tables of these lengths take the scalar path, part of a vector, and whole vectors with a tail.
ROWS = (1, 2, 3, 9, 20)

PRIORS = {
    "real": [
        *["Normal({number}, {size})"] * 5,
        "Normal({number}, precision={size})",
        "Normal({real}, {positive})",
        "StudentT(7, {number}, {size})",
        "Laplace({number}, 0.7)",
        "Logistic({number}, 0.6)",
        "Uniform(-{size}, {size})",
        "Truncated(Normal({number}, 1), upper={size})",
        "Truncated(Normal({number}, 1), lower=-{size})",
    ],
    "positive": [
        *["Gamma(3 + {size}, 3)"] * 4,
        "Gamma(4, scale=0.3)",
        "Gamma(4, 2 + {positive})",
        "InverseGamma(6, 4 + {size})",
        "LogNormal(0.1, 0.4)",
        "Uniform(0.3, 1 + {size})",
        "Weibull(3, {size})",
        "Pareto(6, {size})",
        "Truncated(HalfNormal({size}), lower=0.2)",
        "Truncated(HalfCauchy({size}), lower=0.2, upper=4)",
        "Truncated(Gamma(2, {size}), lower=0.3, upper=3)",
    ],
    "rate": ["Exponential({size})", "HalfNormal({size})", "ChiSquared(3)", "Uniform(0, 2)"],
    "unit": [
        *["Beta(1 + {size}, 1 + {size})"] * 3,
        "Beta(0.8, 0.9)",
        "Uniform(0, 1)",
        "Uniform(0.1, 0.8)",
        "Truncated(Beta(2, 3), lower=0.2)",
        "Truncated(Normal(0.4, 0.5), lower=0, upper=1)",
    ],
}

NORMALS = [
    "Normal({eta}, {positive})",
    "Normal({eta}, precision={positive})",
    "Normal({eta}, variance={positive})",
    "Normal({eta}, {sizes})",
    "Normal({eta}, precision={positive}*{sizes})",
]
LIKELIHOODS = [
    *NORMALS * 2,
    "LogNormal(({eta})/3, precision=1 + {positive})",
    "StudentT(2 + {positive}, {eta}, {positive})",
    "Cauchy({eta}, {positive})",
    "Laplace({eta}, {positive})",
    "Logistic({eta}, {positive})",
    "Bernoulli(ilogit({eta}))",
    "Bernoulli(Phi(({eta})/4))",
    "Binomial({counts}, ilogit({eta}))",
    "Poisson({sizes}*exp(({eta})/4))",
    "NegativeBinomial(1 + {positive}, ilogit(1 + ({eta})/4))",
    "Gamma(1 + {positive}, exp(({eta})/4))",
    "Weibull(1 + {unit}, exp(({eta})/4))",
    "Truncated(Normal(({eta})/4, 1 + {positive}), lower=-{sizes})",
]


class Writer:
    """`observed` maps each observed name to the share of its nodes that is missing."""

    def __init__(self, seed):
        self.random, self.rng = random.Random(seed), np.random.default_rng(seed)
        self.lines, self.inputs, self.observed = [], {}, {}
        self._scalars, self._names = {kind: [] for kind in PRIORS}, 0

    def pick(self, *options):
        return self.random.choice(options)

    def chance(self, probability):
        return self.random.random() < probability

    def rows(self, least=1, most=20):
        return self.pick(*(rows for rows in ROWS if least <= rows <= most))

    def name(self, letter):
        self._names += 1
        return f"{letter}{self._names}"

    def data(self, values):
        name = self.name("x")
        self.inputs[name] = np.asarray(values)
        return name

    def labels(self, rows, count):
        return self.data(self.rng.integers(1, count + 1, rows))

    def scalar(self, kind):
        """A number, an unknown that is already in use, or a new one."""
        if self.chance(0.15):
            return f"({self.fill('{number}')})" if kind == "real" else "0.6"
        if self._scalars[kind] and self.chance(0.3):
            return self.pick(*self._scalars[kind])
        name = self.name(kind[0])
        self.add(f"{name} ~ {self.pick(*PRIORS[kind])}")
        self._scalars[kind].append(name)
        return name

    def fill(self, template, rows=1, **given):
        """Each {field} is a new choice. The plural ones are data columns, indexed by i."""
        columns = {
            "numbers": lambda: self.pick(self.rng.normal(size=rows).round(2), np.arange(rows) % 2),
            "sizes": lambda: self.pick(self.rng.uniform(0.5, 2, rows).round(2), np.full(rows, 0.8)),
            "counts": lambda: self.rng.integers(0, 7, rows),
        }
        writer = self

        class Fields(dict):
            def __missing__(self, field):
                if field in columns:
                    return f"{writer.data(columns[field]())}[i]"
                if field in PRIORS:
                    return writer.scalar(field)
                return round(writer.random.uniform(*((0.5, 2) if field == "size" else (-1, 1))), 1)

        return template.format_map(Fields(given))

    def add(self, template, rows=None, first=1, **given):
        """A statement, in a loop over i if there are `rows`, or else on whole arrays."""
        line = self.fill(template, rows or 1, **given)
        if rows is None:
            self.lines.append(line)
        elif ":" not in line and "," not in _subscripts(line) and first == 1 and self.chance(0.3):
            self.lines.append(self._whole(line, rows))
        else:
            self.lines.append(f"for i in {first}:{rows} {{ {line} }}")

    def _whole(self, line, rows):
        whole = line.replace("[i]", f"[1:{rows}]")
        looped = "i" in "".join(c if c.isalnum() else " " for c in whole).split()
        return f"for i in 1:{rows} {{ {line} }}" if looped else whole

    def plate(self, letter, right, rows, sign="~", **given):
        name = self.name(letter)
        self.add(f"{name}[i] {sign} {right}", rows, **given)
        return name

    def observe(self, right, rows, **given):
        name = self.plate("y", right, rows, **given)
        self.observed[name] = self.pick(0, 0, 0, 0.3)
        return name

    def respond(self, eta, rows, likelihoods=LIKELIHOODS):
        """Observations whose distribution depends on a real predictor."""
        eta = self.fill(eta, rows)
        if self.chance(0.2):
            eta = self.plate("m", eta, rows, "=") + "[i]"
        return self.observe(self.pick(*likelihoods), rows, eta=eta)

    def formula(self, depth):
        """A real expression of moderate size."""
        if depth == 0:
            return self.pick("{real}", "{real}*{numbers}", "log({positive})", "{unit}", "{numbers}")
        shape = self.pick(
            *("A + B", "A - B", "A*tanh(B)", "A/(1 + B^2)", "sin(A)", "cos(A)*B", "abs(A)", "-A"),
            *("sqrt(1 + A^2)", "log1p(exp(A))", "expm1(tanh(A))", "lgamma(1 + ilogit(A))"),
            *("min(A, B)", "max(A, 0.3)", "ifelse(A > 0.17, B, 0.5)", "Phi(A)", "A + floor(B)"),
            *("{positive}^tanh(A)", "A + logit({unit})/3", "A + probit({unit})/3"),
        )
        return "".join(f"({self.formula(depth - 1)})" if c in "AB" else c for c in shape)


def _subscripts(line):
    depths = np.cumsum([(c == "[") - (c == "]") for c in line])
    return [c for c, depth in zip(line, depths, strict=True) if depth]
