"""What a run writes: results, TensorBoard logs, checkpoints, generations and logs.

The round loop feeds each of them through the interface in `output.py`.
"""
