"""The CPU that kernels are compiled for."""

import os
from dataclasses import dataclass
from functools import cache

import llvmlite.binding as llvm

from flatgraph.ir.types import DType


@dataclass(frozen=True)
class Target:
    triple: str
    cpu: str
    features: str
    vector_bytes: int
    registers: int

    @staticmethod
    def of(triple: str, cpu: str, features: str) -> "Target":
        enabled = features.split(",")
        if "+avx512f" in enabled:
            return Target(triple, cpu, features, 64, 32)
        if "+avx" in enabled:
            return Target(triple, cpu, features, 32, 16)
        has_neon = triple.startswith(("aarch64", "arm64"))
        return Target(triple, cpu, features, 16, 32 if has_neon else 16)

    def lanes(self, dtype: DType) -> int:
        return self.vector_bytes // dtype.itemsize


@cache
def host_target() -> Target:
    """numba's two variables override the host here too, so that all code is for one CPU."""
    cpu = os.environ.get("NUMBA_CPU_NAME") or llvm.get_host_cpu_name()
    features = os.environ.get("NUMBA_CPU_FEATURES")
    if features is None:
        features = "" if cpu.lower() == "generic" else _host_features()
    return Target.of(llvm.get_process_triple(), cpu, features)


def _host_features() -> str:
    try:
        return str(llvm.get_host_cpu_features().flatten())
    except RuntimeError:  # LLVM cannot ask on every system; the CPU's name then implies them
        return ""
