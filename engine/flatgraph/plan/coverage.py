"""What the kernels can do. Anything else runs as a NumPy step."""

from flatgraph.ir.types import FLOAT16, FLOAT32, FLOAT64, KINDS, STRING, DType, is_half
from flatgraph.kernels.elementwise import EMITTERS
from flatgraph.ops.elementwise import Instruction, Map
from flatgraph.trace.tensor import TracedNode


def can_compute_in(dtype: DType) -> bool:
    return dtype != STRING and not is_half(dtype)


def has_gemm_kernel(dtype: DType) -> bool:
    return dtype in (FLOAT32, FLOAT64)


def has_map_kernel(node: TracedNode) -> bool:
    if not isinstance(node.op, Map):
        return False
    steps = node.op.instructions
    dtypes = [*(x.dtype for x in node.inputs), *(step.dtype for step in steps)]
    return STRING not in dtypes and all(_can_emit(step, dtypes) for step in steps)


def _can_emit(instruction: Instruction, registers: list[DType]) -> bool:
    function, operands, dtype = instruction
    if function == "cast":  # by way of float32, a double would be rounded twice
        return dtype != FLOAT16 or registers[operands[0]] != FLOAT64
    return KINDS[dtype] == "float" if function == "power" else function in EMITTERS
