"""Decorators for the kernel's inner functions, which only other compiled code calls.

numba optimises each function together with all that it calls, and makes machine code of it. In a deep
tree of calls that is the same work many times over. These stay as LLVM's text until their outermost caller is built.
"""

import copy
from typing import Any

from numba import njit
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _LinkedOnly(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _InnerCompiler(Compiler):
    def compile_extra(self, func: Any) -> Any:
        codegen = copy.copy(self.state.targetctx.codegen())
        codegen.set_env = lambda *_: None  # it would write to an address in the machine code
        self.state.library = _LinkedOnly(codegen, func.__qualname__)
        return super().compile_extra(func)


# No reference counting and no Python wrapper: they allocate nothing.
_OPTIONS = {
    "pipeline_class": _InnerCompiler,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
    "error_model": "numpy",
    "fastmath": {"contract"},
    "_nrt": False,
}
compiled: Any = njit(**_OPTIONS)
inlined: Any = njit(forceinline=True, **_OPTIONS)
