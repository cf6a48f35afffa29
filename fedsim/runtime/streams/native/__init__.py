"""Runs most of a graph's operations in one compiled kernel, on the CPU.

TensorFlow spends two microseconds on an operation before any arithmetic, and a small client's
round is a few hundred small operations. The kernel holds no model or algorithm: it interprets
the graph's own operations, and whatever it does not know stays with TensorFlow.
"""
