import numpy as np
import pytest

from ppl import jit


def _kind(argument):
    if isinstance(argument, np.ndarray):
        return jit.REALS if argument.dtype.kind == "f" else jit.INTS
    return {bool: jit.BOOL, int: jit.INT, float: jit.REAL}[type(argument)]


@pytest.fixture
def run():
    """Emit a function with argument kinds taken from the arguments, and call it."""

    def run(body, *arguments, checked=False):
        program = jit.Program(checked)
        function = program.function(body, *map(_kind, arguments))
        return program.memory(np.random.default_rng(1)).call(function, *arguments)

    return run


@pytest.fixture(params=[False, True], ids=["vector", "scalar"])
def elementwise(request, run):
    """Apply a staged formula to arrays inside `lanes`, of either width."""

    def elementwise(formula, *columns):
        def body(n, out, *arrays):
            with jit.lanes(n, scalar=request.param) as i:
                out[i] = formula(*(array[i] for array in arrays))

        out = np.empty(len(columns[0]))
        run(body, len(out), out, *map(np.ascontiguousarray, columns))
        return out

    return elementwise
