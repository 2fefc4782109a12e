"""The positions of the best numbers of each row, in order."""

from dataclasses import dataclass

from flatgraph.ir.types import INT64, DType
from flatgraph.kernels.code import Kernel, KernelCode
from flatgraph.kernels.heap import Heap, Ranking
from flatgraph.kernels.masks import true_lanes


@dataclass(frozen=True)
class TopKKernel(Kernel):
    """The result's row is a heap of the best so far, whose worst a whole vector seldom beats.

    Operands: x, the positions. Parameters: the width of each, which is not 0.
    """

    dtype: DType
    largest: bool

    def emit(self, code: KernelCode) -> None:
        width, k = code.parameters(2)
        for row in code.range(code.region.top, code.region.bottom):
            ranking = Ranking(code.operand(0, self.dtype) + row * width, self.largest)
            found, lanes = code.operand(1, INT64) + row * k, ranking.lanes(code)
            heap = Heap(code, found, ranking, has_best_on_top=False)
            for position in code.range(0, k):
                found[position] = ranking.entry(position)
            heap.arrange(k)
            for start, edge in code.vectors(k, width, lanes):
                keys = ranking.key((ranking.row + start).load(lanes, edge))
                may_enter = keys > ranking.key_of(found[0])
                for lane in true_lanes(code, may_enter if edge is None else may_enter & edge):
                    entry = ranking.entry(start + lane)
                    with code.when(ranking.is_better(entry, found[0])):
                        heap.sink(entry, code.number(0), k)
            for done in code.range(0, k):
                worst = heap.pop(k - done)
                found[k - done - 1] = ranking.position_of(worst)
