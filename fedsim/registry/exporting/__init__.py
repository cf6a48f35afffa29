"""`fedsim models export`: a generation as a file or folder that loads without fedsim.

Begin with `writing`. It writes a `keras_file` or a `saved_model`, in one of three forms:

- The raw form takes named columns or texts, and returns labels and probabilities (`raw_layers`).
- The array form takes one array and returns one, with what scaling it can hold (`array_form`).
- The bare form is the network alone.
"""
