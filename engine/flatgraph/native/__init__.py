"""Loops over bytes, which numba compiles, and the cache of all compiled code.

numba is slow to import, and to load a graph needs none. So a rule imports these when it runs.
"""
