from dataclasses import replace

import pytest

from flatgraph.kernels.target import host_target
from flatgraph.runtime import planning

SHAPES = {"avx512": (64, 32), "avx2": (32, 16), "neon": (16, 32)}


@pytest.fixture(params=SHAPES)
def every_width(request, monkeypatch):
    """Each CPU's vector width and tile shapes. LLVM splits what the host lacks into what it has."""
    vector_bytes, registers = SHAPES[request.param]
    target = replace(host_target(), vector_bytes=vector_bytes, registers=registers)
    monkeypatch.setattr(planning, "host_target", lambda: target)
