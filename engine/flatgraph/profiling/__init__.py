"""Profiles: the node timings of ordinary runs, beside what each node did."""
