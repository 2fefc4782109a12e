"""The life of a graph: loaded, warmed, stored, served and forgotten."""
