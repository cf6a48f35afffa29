"""A run: its config, its loop over rounds, and the outputs that the loop feeds.

From the outside in:

    runner.py       Checks the input, loads the corpus and opens the runtime.
    experiment.py   Opens the outputs, and says how the run begins and ends.
    loop.py         Goes from round to round, and shows each to the outputs.
    simulation.py   Makes the next `RunState`: it trains, evaluates if due, and notices divergence.
    trainer.py      Draws a cohort and calls the TFF process on it, whatever the algorithm.
"""
