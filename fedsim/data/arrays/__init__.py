"""What the readers of named arrays share, as `tables` is for the readers of tables.

Begin with `conversion`, which turns named arrays into batches, after `roles` has said which is
the label. `input_arrays` joins the inputs, `named_sets` finds splits and clients among arrays,
`file_sets` finds arrays that are a file each, and `pickles` refuses pickled ones.
"""
