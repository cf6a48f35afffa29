"""The shrinking window, for streams, lanes and users' own loops. It needs no TensorFlow.

`rule` is how a size shrinks and grows back. `scheduler` applies it to a range of items, `crowding`
to the number of clients at once, and `by_client` to each client's examples. `cohort` has the
windows of one pass, and `out_of_memory` says what counts as a failure and what follows one.
"""
