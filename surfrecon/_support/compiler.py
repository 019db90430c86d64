"""numba's compiler, with no effort spent on the wrappers that Python calls.

A wrapper unpacks each array of the arguments, and is often far longer than its loop. Optimising
it lengthens a first run, and saves about a microsecond a call at the most.
"""

from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

_WRAPPER = "wrapper"  # numba's name for the LLVM module that holds one


class _Library(JITCodeLibrary):
    def add_ir_module(self, module: Any) -> None:
        for function in module.functions if module.name == _WRAPPER else ():
            if not function.is_declaration and not function.attributes:
                function.attributes.add("noinline")
                function.attributes.add("optnone")
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        if module.name != _WRAPPER:
            super()._optimize_functions(module)


class QuickCompiler(Compiler):
    """The `pipeline_class` of our loops."""

    def compile_extra(self, function: Any) -> Any:
        self.state.library = _Library(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)
