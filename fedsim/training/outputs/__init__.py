"""What a run writes: results, TensorBoard logs, checkpoints, generations and logs."""
