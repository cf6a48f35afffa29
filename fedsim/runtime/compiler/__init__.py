"""Turns a TFF computation into stages and graphs. It runs nothing.

1. `tracing.py` evaluates the computation symbolically, into the calls and aggregates of
   `dataflow.py`. A call's body is one of TFF's TensorFlow graphs (`graphs.py`, or for a few
   `session_graphs.py`), or a loop over a dataset (`sequences.py`).
2. `stages.py` groups the calls into a server step and a client pass for each aggregation. Streams
   execute these stages.
3. For lanes, `lowering.py` goes on to copy the stages' operations (`flattening.py`) into the plain
   data of `plan.py`, which needs no TensorFlow.

`sessions.py` and `gpu_rewrites.py` edit a graph before it is used. `graph_defs.py` and `nodes.py`
help to read one.
"""
