"""Text and code generated from a published model, checked and stored.

Begin with `sampling.py`, which is `fedsim sample`. It gets batches of texts from `writing`, which
draws their tokens with `decoding`. Then `checking` gives each text its verdicts, `store` appends it
to a file, and `summary` reports on them all. `opencl` knows where a kernel starts and ends.
"""
