"""Ops that several formats have, built from the primitives. Nothing here knows of a format."""
