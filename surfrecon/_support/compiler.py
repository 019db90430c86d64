"""numba's compiler, with no effort spent on code that hardly runs, or never does.

The wrapper that Python calls unpacks each array of the arguments, and is often far longer than its
loop. Optimising it lengthens a first run, and saves about a microsecond a call at the most.

A helper has no wrapper, and runs only where it is inlined. numba would still optimise it and turn
it into machine code by itself, and then do both again in each caller.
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


class _HelperLibrary(JITCodeLibrary):
    """Hands a helper's code to its callers, and keeps only its variables for itself."""

    callees: tuple[Any, ...] = ()

    def add_linking_library(self, library: Any) -> None:
        self.callees += (library,) * (library not in self.callees)

    def _optimize_functions(self, module: Any) -> None:
        super()._optimize_functions(module)
        for callee in self.callees:
            module.link_in(callee._get_module_for_linking(), preserve=True)
        # With this linkage a function goes only into a library that calls it, and so not into this.
        for function in module.functions:
            if not function.is_declaration:
                function.linkage = "linkonce_odr"
        self.code = module.clone()

    def _get_module_for_linking(self) -> Any:
        return self.code


class QuickCompiler(Compiler):
    """The `pipeline_class` of our loops."""

    def compile_extra(self, function: Any) -> Any:
        kind = _HelperLibrary if self.state.flags.no_cpython_wrapper else _Library
        self.state.library = kind(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)
