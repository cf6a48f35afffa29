"""Executes TFF computations, as a TFF context.

Begin with `startup.py`, which opens the runtime that a `config.MachineConfig` asks for. Every
runtime is an `interface.Runtime`.

- `compiler` turns a computation into stages and graphs. It runs nothing.
- `streams` executes those stages on threads, each of which trains one client after another.
- `lanes` executes them for a whole cohort at once, on an accelerator.
- `ray` sends the streams' work to other machines.
- `stock.py` is TFF's own runtime, which serves as a check.

They share `clients.py`, for the clients of a call, and `values.py`, for a call's other arguments.
`tensorflow_setup.py` imports and starts TensorFlow.
"""
