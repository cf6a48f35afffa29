"""Named metrics and losses, as sums that merge over batches, windows and clients.

Begin with `metric.py`. A new metric is a file like `rmse.py` and a line in `config.py`. What is no
sum, such as an AUC, is computed from the model's outputs as `streaming.py` describes.
`objective.py` has what training minimises.
"""
