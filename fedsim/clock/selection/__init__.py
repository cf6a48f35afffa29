"""The ways to choose a round's clients. `selection.py` has the class that each of them extends."""
