"""Special functions borrowed from the C maths library and from SciPy."""

import ctypes
import functools
from collections.abc import Callable

from ppl.jit.builder import current
from ppl.jit.engine import WIDTH, link
from ppl.jit.functions import CHEAP, PURE, call_once_emitted
from ppl.jit.values import REAL, Operand, Value, call, convert, reals, stage

_LIBM_ARITIES = {
    **dict.fromkeys(["exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt"], 1),
    **dict.fromkeys(["sin", "cos", "tan", "asin", "acos", "atan", "erf", "erfc", "tgamma"], 1),
    **dict.fromkeys(["sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "round", "rint"], 1),
    **dict.fromkeys(["pow", "atan2", "hypot", "fmod", "nextafter"], 2),
}

_SCIPY_EFFORT = 1200  # eighths of a nanosecond, for an incomplete gamma or beta function

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _link_scipy(name: str, arity: int) -> str:
    """Find the variant of a SciPy function that takes only doubles, and give its symbol."""
    from scipy.special import cython_special

    signature = f"double ({'double, ' * arity}int __pyx_skip_dispatch)".encode()
    for exported, capsule in cython_special.__pyx_capi__.items():
        plain = exported.removeprefix("__pyx_fuse_").lstrip("0123456789_")
        if plain == name and _capsule_name(capsule) == signature:
            link(f"scipy.{name}", _capsule_pointer(capsule, signature))
            return f"scipy.{name}"
    raise LookupError(f"neither libm nor scipy.special has a function {name} of {arity} reals")


@functools.cache
def _on_scalars(name: str, arity: int) -> Callable[..., Value]:
    # LLVM finds libm among the libraries that the interpreter has loaded.
    in_libm = _LIBM_ARITIES.get(name) == arity
    symbol, extra = (name, []) if in_libm else (_link_scipy(name, arity), ["i32 0"])
    attributes = CHEAP if in_libm else PURE

    def evaluate(*values: Value) -> Value:
        arguments = [value.typed for value in values] + extra
        instruction = call(symbol, "double", *arguments, attributes=attributes)
        return Value(current().pure(instruction), REAL)

    return evaluate


@functools.cache
def _on_vectors(name: str, arity: int) -> Callable[..., Value]:
    def evaluate(*vectors: Value) -> Value:
        builder, result = current(), convert(stage(0), REAL, WIDTH)
        for lane in range(WIDTH):
            refs = [builder.pure(f"extractelement {v.typed}, i64 {lane}") for v in vectors]
            element = _on_scalars(name, arity)(*(Value(ref, REAL) for ref in refs))
            insertion = f"insertelement {result.typed}, {element.typed}, i64 {lane}"
            result = Value(builder.pure(insertion), REAL, WIDTH)
        return result

    return evaluate


def special(name: str, *arguments: Operand) -> Value:
    """Call a function of libm or `scipy.special.cython_special` on reals, lane by lane."""
    values = reals(*arguments)
    current().effort += values[0].width * (0 if name in _LIBM_ARITIES else _SCIPY_EFFORT)
    if values[0].width == 1:
        return _on_scalars(name, len(values))(*values)
    return call_once_emitted(_on_vectors(name, len(values)), values, f"noinline {PURE}")
