"""A whole loop over single numbers, with its variables in registers."""

from dataclasses import dataclass

from flatgraph.ir.types import BOOL, DType
from flatgraph.kernels.code import Kernel, KernelCode
from flatgraph.kernels.elementwise import run_instructions
from flatgraph.ops.elementwise import Instruction

TRIPS_AT_ONCE = 10_000  # then the tape gets its turn, to look at the deadline


@dataclass(frozen=True)
class ScalarLoopKernel(Kernel):
    """Operands: the variables, the other inputs, then a flag that says whether trips remain.

    Both instruction lists start from the same registers: the operands, less the flag.
    """

    dtypes: tuple[DType, ...]
    condition: tuple[Instruction, ...]
    predicate: int
    body: tuple[Instruction, ...]
    following: tuple[int, ...]  # the register of each variable's next value

    def emit(self, code: KernelCode) -> None:
        operands = [code.operand(index, dtype) for index, dtype in enumerate(self.dtypes)]
        variables = [code.variable(operand[0]) for operand in operands]
        trips, limit = code.variable(code.number(0)), code.number(TRIPS_AT_ONCE)
        for trip in code.while_below(trips, limit):
            values = [variable.get() for variable in variables]
            for goes_on in code.either(run_instructions(self.condition, values)[self.predicate]):
                if goes_on:
                    registers = run_instructions(self.body, values)
                    for variable, register in zip(variables, self.following, strict=False):
                        variable.set(registers[register])
                trips.set(trip + 1 if goes_on else limit + 1)
        for index in range(len(self.following)):
            operands[index][0] = variables[index].get()
        code.operand(len(operands), BOOL)[0] = trips.get().equals(limit)
