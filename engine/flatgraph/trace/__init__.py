"""From a loaded graph to primitives: tensors, the functions that rules use, and the walk."""
