"""Moves the elementwise work after a product into it."""

from dataclasses import replace

from flatgraph.kernels.coverage import has_gemm_kernel, has_map_kernel
from flatgraph.ops.elementwise import Map
from flatgraph.ops.products import Conv, FusedProduct, MatMul
from flatgraph.passes.rewriter import Rewriter
from flatgraph.trace.tensor import Tensor, TracedBlock, TracedNode, apply


def fuse_biases(block: TracedBlock) -> TracedBlock:
    """A bias and constant bounds (ReLU) are applied while the sums are still in registers."""
    return Rewriter(block).run(_fuse_bias_or_floor)


def fuse_epilogues(block: TracedBlock) -> TracedBlock:
    """Any other map runs on each block of the product while that is still in the cache."""
    return Rewriter(block).run(_fuse_epilogue)


def _open_product(
    rewriter: Rewriter, node: TracedNode
) -> tuple[int, TracedNode, FusedProduct] | None:
    """An operand of this map that is a product of the same type, and is read by nothing else."""
    for index, operand in enumerate(node.inputs if has_map_kernel(node) else ()):
        producer = rewriter.sole_producer(operand)
        if producer is None or operand.type != node.outputs[0].type:
            continue
        op = FusedProduct(producer.op) if isinstance(producer.op, MatMul | Conv) else producer.op
        is_open = isinstance(op, FusedProduct) and op.epilogue is None
        if is_open and has_gemm_kernel(operand.dtype) and node.inputs.count(operand) == 1:
            assert isinstance(op, FusedProduct)
            return index, producer, op
    return None


def _fuse_bias_or_floor(rewriter: Rewriter, node: TracedNode) -> Tensor | None:
    found = _open_product(rewriter, node)
    if found is None or not isinstance(node.op, Map) or len(node.inputs) != 2:
        return None
    index, producer, op = found
    functions, other = [step.function for step in node.op.instructions], node.inputs[1 - index]
    if op.ceiling is not None:
        return None
    rewriter.charge(producer, node)
    is_row = other.shape[-1:] == (other.size,) == node.outputs[0].shape[-1:]
    if functions == ["add"] and is_row and not op.has_bias and op.floor is None:
        return apply(replace(op, has_bias=True), *producer.inputs, other)
    if functions in (["maximum"], ["minimum"]) and other.constant is not None and other.size == 1:
        bound = float(other.value().item())
        if bound != bound:  # a NaN must win, which a bound's comparison would not let it
            return None
        if functions == ["minimum"]:
            return apply(replace(op, ceiling=bound), *producer.inputs)
        if op.floor is None:
            return apply(replace(op, floor=bound), *producer.inputs)
    return None


def _fuse_epilogue(rewriter: Rewriter, node: TracedNode) -> Tensor | None:
    found = _open_product(rewriter, node)
    if found is None or not isinstance(node.op, Map):
        return None
    index, producer, op = found
    # The epilogue takes the product as its first operand.
    order = [index, *(i for i in range(len(node.inputs)) if i != index)]
    moved = {old: new for new, old in enumerate(order)}
    instructions = tuple(
        step._replace(operands=tuple(moved.get(i, i) for i in step.operands))
        for step in node.op.instructions
    )
    rewriter.charge(producer, node)
    others = [node.inputs[i] for i in order[1:]]
    return apply(replace(op, epilogue=Map(instructions)), *producer.inputs, *others)
