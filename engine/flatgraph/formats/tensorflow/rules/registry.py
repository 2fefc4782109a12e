"""TensorFlow's rules."""

from flatgraph.formats.rulebook import Rulebook, TypeCode
from flatgraph.formats.tensorflow.tensors import dtype_of


def is_implied(name: str, value: object) -> bool:
    """Hints begin with `_`. `N` counts the inputs, and `T` and its like give their types.

    A type that a result takes from no input, such as `Tout`, must be a parameter of the rule.
    """
    types = value if isinstance(value, list) and value else [value]
    is_input_type = name[:1].isupper() and all(isinstance(item, TypeCode) for item in types)
    return name.startswith("_") or name == "N" or is_input_type


RULES = Rulebook(dtype_of, is_implied)
op, leave_out = RULES.op, RULES.leave_out
