"""Ordinary Keras models, made into pure functions of their weights and their place in a run.

Begin with `adapter.py`, whose `KerasModel` takes these steps:

1. Build the model (`building`) in a Keras session of its own (`session`), by calling the user's
   function (`arguments`) or copying the user's model (`instances`). Match its `inputs` and
   `outputs` to the task (`matching`). A `Network` (`network`) hides whether it is written in
   Keras 2 (`keras2`) or in Keras 3 (`keras3`), and `versions` tells the two apart.
2. Trace its call and its gradient to a graph (`tracing`). Rewrite that graph's random draws
   (`random_ops`) and one faulty gradient (`strided`). The graph is later copied to wherever the
   model is used (`graphs`). For features, it is traced again with `layer_inputs` looking on.
   The graph also tells which layer is last (`weight_order`). A plain LSTM is traced with fedsim's
   own loop (`fast_lstm`), which `layer_calls` puts in place of the layer's.
3. Run parts of the graph (`probing`) to learn which inputs the model expects (`input_scale`) and
   what it returns for each target (`heads`, `output_range`, `class_scores`, `targets`).
4. Read its loss and metrics (`compiling`), and warn of what else `fit` would use (`ignored`).

Throughout, an argument `flag` is how messages name the model, as in "--model=m.py:build".
"""
