"""The models that a run can train, each behind the interface `fedsim.base.model.Model`.

Begin with `config.py`, which has the table of names and the options, and then `dense.py`, the
simplest model. A new model is a file here and a line in that table, and
`tests/models/test_contract.py` then checks it.

| Where                                         | What                                            |
|-----------------------------------------------|-------------------------------------------------|
| `dense`, `cnn`, `pfllib_cnn`, `bag_of_words`  | Models written in plain TensorFlow.             |
| `language`, `vae`                             | The same, for predicting text.                  |
| `emnist`, `resnet`                            | Models written in Keras.                        |
| `layers`, `initializers`, `random_draws`      | The pieces that they share.                     |
| `features`                                    | How the plain ones give a layer's input.        |
| `cropping`                                    | Random crops and mirroring, for any of them.    |
| `recurrent`                                   | The LSTM, the GRU and the plain RNN.            |
| `pretrained`                                  | Models from the hub, with LoRA adapters.        |
| `keras`                                       | The adapter that runs any Keras model.          |

Importing `config.py` does not import TensorFlow.
"""
