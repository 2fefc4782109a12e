"""The intermediate representation: blocks of nodes, and the types of their values."""
