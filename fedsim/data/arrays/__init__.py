"""What the readers of named arrays share, as `tables` is for the readers of tables.

Begin with `conversion`, which turns named arrays into batches.
"""
