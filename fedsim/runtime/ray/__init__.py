"""Spreads the clients of one run over a Ray cluster. The run's own process is the driver.

`cluster.py` joins the cluster, and `workers.py` keeps a worker on each node. The TFF context is in
`context.py`. For each pass over the clients, `dispatch.py` gives every worker a shard of the blocks
(`shards.py`) in `messages.py`'s form, and the worker runs them in `block_runner.py`.
"""
