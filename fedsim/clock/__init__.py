"""Simulated time: who is selected, how long each client takes, and whose update arrives when.

Nothing here trains, or imports TensorFlow. Begin at `synchronous.py`, which plans one round.

1. `profiles` says how fast each device is, and `costs` what a round asks of it.
2. `availability` says when it is online.
3. `population` is all that, with each client's `history`, as a `selection` sees it.
4. `synchronous` and `asynchronous` are the two kinds of `schedule`.
"""
