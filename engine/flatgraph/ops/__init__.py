"""The primitives, one file a family: attributes, shape and dtype rule, NumPy reference."""
