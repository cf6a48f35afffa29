"""Data that Python gives as objects, brought into the forms that the readers of files share.

Begin with `parts`, which takes `data` apart into clients. `examples` makes each a table or named
arrays, `frames` cuts a DataFrame into chunks, and `tff_clients` reads TFF's `ClientData`.
"""
