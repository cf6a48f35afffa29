"""Runs a cohort at once on an accelerator: each client is a lane of one compiled program.

Only `context.py` needs TensorFlow. All else executes a plan with JAX and NumPy.
"""
