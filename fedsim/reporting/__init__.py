"""Tables, figures and a page from the runs in a folder. Nothing here imports TensorFlow.

Begin at `document.py`, which puts a report together, or at `loading.py` for `load_results`.

1. `runs` and `run_files` read the folder, and `defaults` adds what a run did not record.
2. `settings` finds the hyperparameters that vary, which are the axes. The runs that agree on every
   axis form a setting, and differ only in their seed.
3. `analysis` scores and ranks the settings, with `metrics` and `statistics`.
4. Each module of `sections` makes its tables and figures, with `tables`, `drawing` and `labels`.
"""
