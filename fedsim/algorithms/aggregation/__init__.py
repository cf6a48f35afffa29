"""What may happen to an update on its way to the server's optimizer, besides the plain mean.

A new aggregator is a file like `krum.py`, and a new attack is a file like `backdoor.py`.
Each takes a line in `../aggregation_config.py`.
"""
