"""What the kernels can do. Anything else runs as a NumPy step."""

from flatgraph.ir.types import FLOAT32, FLOAT64, STRING, DType, is_half
from flatgraph.kernels.elementwise import EMITTERS
from flatgraph.ops.elementwise import Instruction, Map
from flatgraph.trace.tensor import TracedNode


def can_compute_in(dtype: DType) -> bool:
    return dtype != STRING and not is_half(dtype)


def has_gemm_kernel(dtype: DType) -> bool:
    return dtype in (FLOAT32, FLOAT64)


def has_map_kernel(node: TracedNode) -> bool:
    return (
        isinstance(node.op, Map)
        and all(can_compute_in(operand.dtype) for operand in node.inputs)
        and all(map(_can_emit, node.op.instructions))
    )


def _can_emit(instruction: Instruction) -> bool:
    function, _, dtype = instruction
    if function == "power":
        return dtype in (FLOAT32, FLOAT64)
    return can_compute_in(dtype) and (function == "cast" or function in EMITTERS)
