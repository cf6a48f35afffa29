"""Tables, figures and a page from the runs in a folder. Nothing here imports TensorFlow.

Begin at `document.py`, which puts a report together, or at `loading.py` for `load_results`.

1. `runs` and `run_files` read the folder, and `defaults` adds what a run did not record.
   `searches` reads what its sweeps and tuned grids chose.
2. `settings` finds the hyperparameters that vary, which are the axes. The runs that agree on every
   axis form a setting, and differ only in their seed.
3. `analysis` puts the rest together. `scoring` gives a run its value of one of the `metrics`,
   `ranking` chooses among tuned values, and `arrangement` makes rows, columns and panels of axes.
4. Each module of `sections` makes its tables and figures, with `measures`, `statistics`, `tables`,
   `drawing` and `styles`. `names`, `vocabulary` and `labels` say what everything is called.
5. `paper` writes the experiment section, with `latex` and the `commands` that repeat the runs.
"""
