"""Federated algorithms, each built into a TFF process.

Begin with `fedavg.py`, which has what a client and the server do, and then `round.py`, which puts
those into one round. A new algorithm is a file like `fedprox.py` and a line in `config.py`.
"""
