"""A trained model's inputs, made from new raw examples without the corpus that it trained on.

Begin with `description`, which says as JSON how a corpus's examples became `x`. From that alone,
`encoder` makes `x` of further examples. It reads them with `new_tables`, `new_arrays` and
`new_images`, which call the code that read the corpus. `new_files` finds the files.
"""
