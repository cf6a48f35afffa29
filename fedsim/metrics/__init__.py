"""Named metrics and losses, as sums that merge over batches, windows and clients.

Begin with `metric.py`. A new metric is a file like `rmse.py` and a line in `config.py`.
"""
