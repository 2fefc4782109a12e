"""Kernels, written as emitters of vector IR. Shapes are data: one kernel serves them all."""
