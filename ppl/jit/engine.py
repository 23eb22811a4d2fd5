"""IR text in, machine code out. The only module that imports llvmlite."""

import functools
import hashlib
import itertools
import threading
from collections import OrderedDict
from collections.abc import Sequence

import llvmlite.binding as llvm

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()

_FEATURES = llvm.get_host_cpu_features()
AVX512 = bool(_FEATURES.get("avx512dq"))
WIDTH = 8 if AVX512 else 4 if _FEATURES.get("avx") else 2

_CACHED_MODULES = 64
_cache: OrderedDict[bytes, "Code"] = OrderedDict()
_lock = threading.Lock()
_compilations = 0
_module_numbers = itertools.count()
_foreign: dict[str, int] = {}


class Code:
    """A compiled module. Its addresses are valid for as long as this object lives."""

    def __init__(self, text: str, symbols: Sequence[str]) -> None:
        library = llvm.JITLibraryBuilder().add_object_img(_object_code(text)).add_current_process()
        for symbol, address in _foreign.copy().items():
            library.import_symbol(symbol, address)
        for symbol in symbols:
            library.export_symbol(symbol)
        self._library = library.link(_linker(), f"module{next(_module_numbers)}")

    def address(self, symbol: str) -> int:
        return self._library[symbol]


@functools.cache
def _linker() -> llvm.LLJIT:
    # JITLink keeps a module's code and constants together, as the small code model needs.
    return llvm.create_lljit_compiler(use_jit_link=True)


def _object_code(text: str) -> bytes:
    machine = _host_machine()
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.triple = machine.triple
        module.data_layout = str(machine.target_data)
        module.verify()
        _optimise(module)
        return machine.emit_object(module)


@functools.cache
def _host_machine() -> llvm.TargetMachine:
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=llvm.get_host_cpu_name(),
        features=_FEATURES.flatten(),
        opt=1,
        reloc="pic",
        codemodel="small",
    )


def _pass_builder() -> llvm.PassBuilder:
    options = llvm.create_pipeline_tuning_options(speed_level=1)
    options.loop_unrolling = False
    return llvm.create_pass_builder(_host_machine(), options)


@functools.cache
def _function_passes() -> llvm.FunctionPassManager:
    # Made once, because llvmlite never frees a pass manager.
    return _pass_builder().getFunctionPassManager()


def _optimise(module: llvm.ModuleRef) -> None:
    """Inline, then run O1's simplification of each function, which includes hoisting from loops.

    The whole of O1 takes half as long again, and explicit vectors leave it little to add.
    """
    passes = llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.add_post_order_function_attributes_pass()
    passes.run(module, _pass_builder())
    for function in module.functions:
        if not function.is_declaration:
            _function_passes().run(function, _pass_builder())


def compile_module(text: str, symbols: Sequence[str]) -> Code:
    """Compile IR text, or find it among the modules that this process used most recently."""
    global _compilations
    key = hashlib.sha256(text.encode()).digest()
    with _lock:
        if key not in _cache:
            _cache[key] = Code(text, symbols)
            _compilations += 1
            if len(_cache) > _CACHED_MODULES:
                _cache.popitem(last=False)
        _cache.move_to_end(key)
        return _cache[key]


def compilations() -> int:
    """How many modules LLVM has compiled in this process. Cache hits do not count."""
    return _compilations


def link(symbol: str, address: int) -> None:
    """Let every later module call the C function at `address` as `symbol`."""
    _foreign[symbol] = address
