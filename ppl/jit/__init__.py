"""A small typed staging layer over LLVM.

Code is written as ordinary Python over staged values. Running that Python emits IR, which a
`Program` compiles and a `Memory` runs:

    program = jit.Program()
    data = program.constant(np.arange(100.0))

    def log_total(n):
        total = jit.Sum()
        with jit.lanes(n) as i:
            total.add(jit.log1p(data[i]))
        return total.value

    function = program.function(log_total, jit.INT)
    program.memory(np.random.default_rng(1)).call(function, 100)
"""

from ppl.jit import linalg, random
from ppl.jit.arrays import Array, local
from ppl.jit.control import Sum, Variable, any_lane, break_if, lanes, leave, loop, otherwise, when
from ppl.jit.engine import WIDTH, compilations
from ppl.jit.foreign import special
from ppl.jit.functions import Function, routine
from ppl.jit.linalg import copy, fill
from ppl.jit.maths import (
    digamma,
    exp,
    expm1,
    ilogit,
    lgamma,
    log,
    log1p,
    scaled_normal_tail,
    softplus,
)
from ppl.jit.programs import Memory, Program
from ppl.jit.values import (
    BOOL,
    INT,
    INTS,
    REAL,
    REALS,
    Kind,
    Operand,
    Value,
    ceil,
    copysign,
    floor,
    integer,
    isfinite,
    isnan,
    maximum,
    minimum,
    real,
    select,
    sqrt,
    trunc,
)

__all__ = [
    "BOOL",
    "INT",
    "INTS",
    "REAL",
    "REALS",
    "WIDTH",
    "Array",
    "Function",
    "Kind",
    "Memory",
    "Operand",
    "Program",
    "Sum",
    "Value",
    "Variable",
    "any_lane",
    "break_if",
    "ceil",
    "compilations",
    "copy",
    "copysign",
    "digamma",
    "exp",
    "expm1",
    "fill",
    "floor",
    "ilogit",
    "integer",
    "isfinite",
    "isnan",
    "lanes",
    "leave",
    "lgamma",
    "linalg",
    "local",
    "log",
    "log1p",
    "loop",
    "maximum",
    "minimum",
    "otherwise",
    "random",
    "real",
    "routine",
    "scaled_normal_tail",
    "select",
    "softplus",
    "special",
    "sqrt",
    "trunc",
    "when",
]
