"""Grids and sweeps: many runs from one command, on this machine or on a cluster.

Begin at `grid.py`, which runs every combination of some values, or at `sweep.py`, which searches
ranges with Optuna. A cell is one run of either. `tuning` runs only the best of a grid's cells
with every seed, with `tuning_checks` and `tuning_record`.

- Entering: `config` sorts the options that a command, or a function of `from_python`, is given.
- Planning: `values` parses --axis and --range, `python_values` takes them from Python, and `cells`
  checks each cell. `objects` deals with Python objects among the options. `earlier_runs` finds what
  a grid has run already. `search_space` and `study` are a sweep's ranges and its trials.
- Running: `grid_runner` takes a grid's cells in batches. `pools` hands each cell, as a `request`,
  to a local `worker` (which runs `worker_process`), to `in_process`, to `on_ray` or to
  `on_kubernetes`.
- Showing: `progress`, and `columns` for TensorBoard.
"""
