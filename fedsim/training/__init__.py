"""A run: its config, its loop over rounds, and the outputs that the loop feeds.

Begin with `runner.py`, which puts a run together, and then `loop.py`.
"""
