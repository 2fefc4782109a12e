"""Runs plans: the tape, its threads and arenas, and the cache of compiled code."""
