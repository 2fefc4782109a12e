"""From a block and its input shapes to steps and a memory layout."""
