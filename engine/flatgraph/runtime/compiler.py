"""Kernels to machine code through bare llvmlite, which is several times quicker than numba."""

import threading
from functools import lru_cache
from typing import Any

import llvmlite.binding as llvm

from flatgraph.kernels.code import ENTRY_POINT, Kernel
from flatgraph.kernels.target import Target
from flatgraph.runtime.cache import code_cache

_lock = threading.Lock()


class LoadedKernel:
    """The address is good for as long as this object lives."""

    def __init__(self, object_code: bytes, target: Target) -> None:
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine(target))
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(object_code))
        self._engine.finalize_object()
        self.address: int = self._engine.get_function_address(ENTRY_POINT)


@lru_cache(maxsize=1024)
def load_kernel(kernel: Kernel, target: Target) -> LoadedKernel:
    key = f"{kernel!r} {target!r}"
    with _lock:
        object_code = code_cache().read(key)
        if object_code is None:
            machine = target_machine(target)
            with optimized_module(kernel, target, machine) as module:
                object_code = machine.emit_object(module)
            code_cache().write(key, object_code)
        return LoadedKernel(object_code, target)


def target_machine(target: Target) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=target.cpu, features=target.features, opt=2, jit=True
    )


def optimized_module(kernel: Kernel, target: Target, machine: Any) -> Any:
    module = llvm.parse_assembly(kernel.module(target), llvm.create_context())
    module.data_layout = str(machine.target_data)
    # The emitters have vectorised already, and doing it again only costs time.
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization = options.slp_vectorization = False
    options.loop_unrolling = options.loop_interleaving = False
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)
    return module
