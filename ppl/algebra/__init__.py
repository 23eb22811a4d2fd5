"""Scalar expressions: SymPy trees over our own functions, and what the compiler does with them."""

from ppl.algebra.bounding import bounds
from ppl.algebra.conversion import from_sympy
from ppl.algebra.differentiation import differentiable
from ppl.algebra.elementwise import ELEMENTWISE, Elementwise
from ppl.algebra.emission import Emitter
from ppl.algebra.evaluation import evaluate
from ppl.algebra.logarithms import Expm1, Ilogit, Log, Log1mExp, Log1p, LogAddExp, Softplus
from ppl.algebra.logic import (
    And,
    Equal,
    IfElse,
    IsInteger,
    Less,
    LessEqual,
    Not,
    NotEqual,
    Or,
    Predicate,
    Weighted,
)
from ppl.algebra.numbers import number
from ppl.algebra.piecewise import Abs, Ceil, Floor, Max, Min, Sign, Trunc
from ppl.algebra.primitive import Primitive, declare, special
from ppl.algebra.printing import latex, latex_text, pretty
from ppl.algebra.routines import ROUTINES, Routine
from ppl.algebra.signs import is_nonnegative, is_positive, is_whole
from ppl.algebra.special_functions import Digamma, GammaP, Lgamma, LogAbsGamma, LogPhi, Phi, Probit
from ppl.algebra.trigonometry import (
    Acos,
    Acosh,
    Asin,
    Asinh,
    Atan,
    Atanh,
    Cos,
    Cosh,
    Sin,
    Sinh,
    Tan,
    Tanh,
)

__all__ = [
    "ELEMENTWISE",
    "ROUTINES",
    "Abs",
    "Acos",
    "Acosh",
    "And",
    "Asin",
    "Asinh",
    "Atan",
    "Atanh",
    "Ceil",
    "Cos",
    "Cosh",
    "Digamma",
    "Elementwise",
    "Emitter",
    "Equal",
    "Expm1",
    "Floor",
    "GammaP",
    "IfElse",
    "Ilogit",
    "IsInteger",
    "Less",
    "LessEqual",
    "Lgamma",
    "Log",
    "Log1mExp",
    "Log1p",
    "LogAbsGamma",
    "LogAddExp",
    "LogPhi",
    "Max",
    "Min",
    "Not",
    "NotEqual",
    "Or",
    "Phi",
    "Predicate",
    "Primitive",
    "Probit",
    "Routine",
    "Sign",
    "Sin",
    "Sinh",
    "Softplus",
    "Tan",
    "Tanh",
    "Trunc",
    "Weighted",
    "bounds",
    "declare",
    "differentiable",
    "evaluate",
    "from_sympy",
    "is_nonnegative",
    "is_positive",
    "is_whole",
    "latex",
    "latex_text",
    "number",
    "pretty",
    "special",
]
