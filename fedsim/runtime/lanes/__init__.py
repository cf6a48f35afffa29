"""Runs a cohort at once on an accelerator: each client is a lane of one compiled program.

The compiler lowers a TFF computation to a plan, which is plain data, and this folder executes the
plan with JAX. Only `context.py` needs TensorFlow. Begin with `executor.py`.

How a round runs:
    devices         Decides whether a run uses lanes, and on which devices.
    context         The TFF context, which turns arguments into arrays and back.
    executor        Runs a plan's steps in order: server steps and client passes.
    client_pass     Runs a cohort block by block, and recovers when memory runs out.
    scheduling      Groups clients of similar size into blocks.
    block_programs  Compiles a client's function under `jax.vmap` for each shape of block.
    device_data     Puts the clients' examples on a device.
    totals          Sums or joins what the clients send.
    machine         The devices, and the options for compiling.

How one client's function becomes JAX:
    interpreter     Applies a function's operations one by one.
    operations      TensorFlow's operations, written in JAX.
    padded          Tensors of a fixed shape whose real lengths differ from lane to lane.
    bounds          Bounds on computed sizes, from which the padding follows.
    loop_values     Padded tensors, and lists of them, as the plain arrays that a loop carries.
"""
