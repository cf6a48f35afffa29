"""Runs most of a graph's operations in one compiled kernel, on the CPU.

TensorFlow spends two microseconds on an operation before any arithmetic, and a small client's
round is a few hundred small operations. The kernel holds no model or algorithm: it interprets
the graph's own operations, and whatever it does not know stays with TensorFlow.

Begin with `fusion.py`.
    fusion      Replaces each run of known operations by one `FedsimFused` node.
    operations  The table of the operations that the kernel knows.
    ranks       Rules out functions whose tensors have too many axes for the kernel.
    assembly    Writes the program that a `FedsimFused` node runs.
    library     Loads the build of the kernel that suits the processor.
    src/        The kernel, in C++. Begin with `kernel.cc`.
"""
