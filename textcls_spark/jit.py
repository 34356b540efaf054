"""How kernels are compiled.

`_UnsignedIndices` and the option `_nrt` are Numba internals. docs/architecture.md has their gains;
pyproject.toml caps Numba's version, and tests/test_jit.py fails if either stops working.
"""

import logging
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils, event
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.ir import SetItem
from numba.core.typed_passes import NopythonRewrites
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])


@register_pass(mutates_CFG=False, analysis_only=False)
class _UnsignedIndices(FunctionPass):  # type: ignore[misc]
    """In a kernel only a constant, as in a[-1], counts from the end. Other indices go unchecked."""

    _name = "textcls_unsigned_indices"

    def __init__(self) -> None:
        FunctionPass.__init__(self)

    def run_pass(self, state: Any) -> bool:
        for node, signature in list(state.calltypes.items()):
            indexes = isinstance(node, SetItem) or getattr(node, "op", None) == "getitem"
            if indexes and isinstance(signature.args[0], types.Array):
                array, index, *value = signature.args
                del state.calltypes[node]
                state.calltypes[node] = signature.replace(
                    args=(array, _make_unsigned(index), *value)
                )
        return True


def _make_unsigned(index: Any) -> Any:
    if isinstance(index, types.BaseTuple):
        return types.BaseTuple.from_types([_make_unsigned(part) for part in index])
    return types.uintp if isinstance(index, types.Integer) else index


class _Compiler(CompilerBase):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        passes = DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(_UnsignedIndices, NopythonRewrites)
        passes.finalize()
        return [passes]


# Kernels allocate nothing, so they need no reference counts (_nrt), which would double both the
# compile time and the cost of a call between them.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "pipeline_class": _Compiler}
_INLINE_OPTIONS = {
    **_OPTIONS,
    "forceinline": True,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}


def compile_kernel(function: Function) -> Function:
    """Compile a function that only Python calls, and cache it on disk where that is possible.

    Numba renews a cache only when the kernel's own file changes: keep its callees in that file.
    """
    try:
        dispatcher = numba.njit(**_OPTIONS, cache=True)(function)
    except (RuntimeError, OSError):  # There is no writable cache directory.
        dispatcher = numba.njit(**_OPTIONS)(function)

    @wraps(function)
    def call_kernel(*arguments: Any) -> Any:
        nonlocal dispatcher
        try:
            return dispatcher(*arguments)
        except OSError:  # From a zip, or on a full disk, the cache fails only on its first use.
            dispatcher = numba.njit(**_OPTIONS)(function)
            return dispatcher(*arguments)

    return cast(Function, call_kernel)


def compile_inline(function: Function) -> Function:
    """Compile a function that only kernels call."""
    return cast(Function, numba.njit(**_INLINE_OPTIONS)(function))


def compile_inline_fastmath(function: Function) -> Function:
    """As `compile_inline`, but sums may be reordered for SIMD, so results vary by processor."""
    return cast(Function, numba.njit(**_INLINE_OPTIONS, fastmath={"reassoc"})(function))


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Explains the delay, once, when one of our kernels is not in the cache."""

    is_shown = False

    def on_start(self, started: Any) -> None:
        module = started.data["dispatcher"].py_func.__module__
        if not self.is_shown and module.startswith(f"{__package__}."):
            self.is_shown = True
            logging.getLogger("textcls").warning(
                "Compiling kernels for this machine, which takes about 15 s. They are "
                "cached, so later runs skip this."
            )

    def on_end(self, _: Any) -> None:
        pass


_NOTICE = _CompileNotice()
event.register("numba:compile", _NOTICE)


def has_compiled() -> bool:
    """Return whether this process has missed the cache."""
    return _NOTICE.is_shown


@intrinsic  # type: ignore[untyped-decorator]
def prefetch_item(_typing: Any, array: Any, index: Any) -> Any:
    """In a kernel, `prefetch(array, index)` starts loading the flat array's item into the cache."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        flags = [cgutils.int32_t(flag) for flag in (0, 3, 1)]  # for reading, keep close, data
        kind = ir.FunctionType(ir.VoidType(), [address.type, *(flag.type for flag in flags)])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, *flags])

    return numba.void(array, index), generate
