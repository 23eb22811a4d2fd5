"""A second reading of a model: its joint density and a forward simulator, on many states at once.

It reads the part of the language that is also Python. Each line is one statement, perhaps inside
loops, and comes after those that it reads. Arrays are always indexed, and ranges have both ends.
A set of states maps each name to an array shaped (*shape, state).
"""

import re
from functools import reduce

import numpy as np
from harness import laws
from scipy import special


class Value(np.ndarray):
    """Shaped (*event, row, state)."""

    def __matmul__(self, other):
        return (self * other).sum(axis=-3)


FUNCTIONS = laws.LAWS | {
    **{name: getattr(np, name) for name in ("exp", "log", "log1p", "expm1", "sqrt", "abs")},
    **{name: getattr(np, name) for name in ("floor", "sin", "cos", "tanh")},
    "lgamma": special.gammaln,
    "logit": special.logit,
    "ilogit": special.expit,
    "Phi": special.ndtr,
    "probit": special.ndtri,
    "ifelse": np.where,
    "inverse": laws.inverse,
    "logdet": laws.logdet,
    "softmax": lambda x: special.softmax(x, axis=0),
    "sum": lambda x: x.sum(axis=0),
    "prod": lambda x: x.prod(axis=0),
    "mean": lambda x: x.mean(axis=0),
    "sd": lambda x: x.std(axis=0, ddof=1),
    "min": lambda *xs: reduce(np.minimum, xs if xs[1:] else xs[0]),
    "sort": lambda x: np.sort(x, axis=0),
    "max": lambda *xs: reduce(np.maximum, xs if xs[1:] else xs[0]),
}


class Indexed:
    """An array that counts from 1, and whose ranges include their ends."""

    def __init__(self, array):
        self.array = array

    def __getitem__(self, key):
        parts = zip(_subscripts(key), self.array.shape, strict=False)
        inside = [np.clip(part, 0, size - 1) for part, size in parts]
        return self.array[*inside, np.arange(self.array.shape[-1])[None]].view(Value)


class _Subscripts:
    def __getitem__(self, key):
        return _subscripts(key)


def _subscripts(key):
    parts, trailing = [], 2
    for part in reversed(key if isinstance(key, tuple) else (key,)):
        if isinstance(part, slice):
            part = np.arange(part.start, part.stop + 1).reshape(-1, *[1] * trailing)
            trailing += 1
        parts.insert(0, np.asarray(part).astype(int) - 1)
    return parts


class Statement:
    def __init__(self, line):
        loops = re.findall(r"for (\w+) in (\d+):(\d+) \{", line)
        body = line.rpartition("{")[2].strip("} ")
        self.name, index, sign, right = re.fullmatch(r"(\w+)(\[.*?\])? ([~=]) (.*)", body).groups()
        self.drawn, self.reads = sign == "~", set(re.findall(r"\w+", right))
        self._right = compile(right.replace("^", "**"), line, "eval")
        self._index = compile(f"at{index}" if index else "[]", line, "eval")
        grids = np.meshgrid(*(range(int(a), int(b) + 1) for _, a, b in loops), indexing="ij")
        counters = {loop[0]: grid.reshape(-1, 1) for loop, grid in zip(loops, grids, strict=True)}
        self.rows = grids[0].size if loops else 1
        self.plate = counters
        # A statement that reads its own array is worked out one row at a time.
        singly = [{k: v[[row]] for k, v in counters.items()} for row in range(self.rows)]
        self.turns = singly if self.name in self.reads else [counters]

    def subscripts(self, counters):
        return eval(self._index, {"at": _Subscripts()}, counters)

    def place(self, counters, array):
        return (*self.subscripts(counters), np.arange(array.shape[-1])[None])

    def right(self, counters, states):
        arrays = {name: states[name] for name in self.reads & states.keys()}
        names = {name: Indexed(a) if a.ndim > 1 else a[None] for name, a in arrays.items()}
        return eval(self._right, FUNCTIONS, names | counters)


class Reference:
    def __init__(self, text, inputs):
        self.inputs = {name: np.array(value, float)[..., None] for name, value in inputs.items()}
        statements = map(Statement, text.strip().splitlines())
        self.statements = [each for each in statements if each.rows]
        self.drawn = list(dict.fromkeys(each.name for each in self.statements if each.drawn))
        self.shapes = {}
        for each in self.statements:
            ends = [part.max() + 1 for part in each.subscripts(each.plate)]
            self.shapes[each.name] = tuple(map(max, ends, self.shapes.get(each.name, ends)))

    @np.errstate(all="ignore")
    def simulate(self, rng, count):
        states = {name: np.full((*shape, count), np.nan) for name, shape in self.shapes.items()}
        for each in self.statements:
            for counters in each.turns:
                array, right = states[each.name], each.right(counters, states | self.inputs)
                place = each.place(counters, array)
                array[place] = right.draw(rng, array[place].shape) if each.drawn else right
        return states

    @np.errstate(all="ignore")
    def terms(self, states, changed=None):
        """For each `~` statement, its log densities by (row, state), if it reads a changed name."""
        states, changed = states | self.inputs, set(self.shapes if changed is None else changed)
        terms = []
        for each in self.statements:
            if each.name not in changed and not each.reads & changed:
                continue
            if each.drawn:
                x = states[each.name][each.place(each.plate, states[each.name])]
                term = each.right(each.plate, states).log_density(x)
                terms.append((each, np.where(np.isnan(term), -np.inf, term)))
                continue
            changed.add(each.name)
            array = states[each.name] = states[each.name].copy()
            for counters in each.turns:
                array[each.place(counters, array)] = each.right(counters, states)
        return terms

    def log_density(self, states, changed=None, counted=None):
        """`counted` maps names to masks of the elements whose terms are wanted."""
        total = 0.0
        for each, term in self.terms(states, changed):
            if counted is not None:
                mask = counted[each.name][..., None]
                mask = mask[each.place(each.plate, mask)]
                term = np.where(mask.any(axis=tuple(range(mask.ndim - term.ndim))), term, 0.0)
            total = total + term.reshape(-1, term.shape[-1]).sum(axis=0)
        return total
