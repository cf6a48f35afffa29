"""Executes a compiled computation on threads, each of which works through a stream of clients.

Begin with `context.py`, the TFF context. It has `program.py` make TensorFlow functions
(`functions.py`) of the compiler's stages. For each pass over the clients, it binds those functions
to the call's tensors (`client_pass.py`), and `pool.py` runs blocks of clients on threads, a
few to a call (`jobs.py`). Their sums merge in the fixed order of `merging.py`. `native` is the
compiled kernel that speeds up the functions on a CPU.
"""
