"""The shrinking window, for streams, lanes and users' own loops. It needs no TensorFlow.

A window is the number of examples that are in the model at once. When memory runs out it halves,
and after enough success it grows back.

Begin with `rule.py`, which is how a size shrinks and grows. `scheduler.py` applies the rule to a
range of items, `concurrency.py` to the number of clients at once, and `by_client.py` to each
client's examples. `cohort.py` has the windows of one pass over some clients. `out_of_memory.py`
says what counts as a failure, and how a client is tried again.
"""
